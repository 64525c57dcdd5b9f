//go:build linux

package main

import (
	"fmt"
	"slices"
)

// A row compares two shell commands, which run in an empty folder with their
// output discarded. $in/NAME is an input and {N} a number that -scale scales.
// The word "timed" wraps a workload, to tell its cost from its recorder's.
type row struct {
	name       string
	ours, peer string
	peerName   string
	goal       string
	// bare is the workload without a recorder, for the slowdown.
	bare string
	// runs, if set, takes the place of -runs.
	runs int
}

const (
	perfScript  = "perf script --no-inline"
	samply      = "samply import --save-only --unstable-presymbolicate"
	calls       = "timed $in/work calls {1000000}"
	tracepoints = "-e syscalls:sys_enter_openat,syscalls:sys_enter_close -o perf.data -- " + calls
	busyBuild   = "timed sh -c 'for i in $(seq $(nproc)); do " + compile + " & done; wait'"
	// bystander runs the calls beside a tracer, %s, of another process.
	bystander = "mkfifo go done; (read x <go; " + calls + "; echo >done) & exec %s -o out -- sh -c 'echo >go; read x <done'"
	// withJITMap puts the map where its process left it, for one command.
	withJITMap = `map=$(basename $in/jit/*.map); ln $in/jit/$map /tmp/ || cp -n $in/jit/$map /tmp/; trap "rm /tmp/$map" EXIT; `
)

// versusScript compares a gperf command with perf script on one input.
func versusScript(name, command, input, goal string) row {
	return row{name: name, ours: "gperf " + command + " -i $in/" + input, peer: perfScript + " -i $in/" + input, peerName: perfScript, goal: goal}
}

var rows = slices.Concat(mainRows, traceRows, formatRows, inputRows, scalingRows)

var mainRows = []row{
	versusScript("main: report, Go build", "report", "go.data", "8x, 400 MiB"),
	{name: "main: report --no-inline, C++ stack copies", ours: "gperf report --no-inline -i $in/cxx.data", peer: samply + " $in/cxx.data", peerName: "samply import", goal: "2x"},
	{name: "main: report, C++ stack copies", ours: "gperf report -i $in/cxx.data", peer: samply + " $in/cxx.data", peerName: "samply import", goal: "1x"},
	{name: "main: report, 100 MB of DWARF", ours: "gperf report -i $in/large.data", peer: "llvm-symbolizer --obj=$in/large <$in/large.addresses", peerName: "llvm-symbolizer", goal: "2x"},
	versusScript("main: script, Go build", "script --no-inline", "go.data", "5x"),
	versusScript("main: script, C++ stack copies", "script --no-inline", "cxx.data", "5x"),
	{name: "main: record true", ours: "gperf record true", peer: "perf record -g true", peerName: "perf record -g", goal: "8x"},
	{name: "main: record a million tracepoint hits", ours: "gperf record --call-graph fp " + tracepoints, peer: "perf record -g " + tracepoints, peerName: "perf record -g", goal: "1x, none lost", bare: calls},
	{name: "main: record a busy build", ours: "gperf record -F 999 -- " + busyBuild, peer: "perf record --call-graph dwarf -F 999 -- " + busyBuild, peerName: "perf record --call-graph dwarf", goal: "no more slowdown", bare: busyBuild, runs: 15},
	{name: "main: trace a million calls", ours: "gperf trace -o out -- " + calls, peer: "perf trace -o out -- " + calls, peerName: "perf trace", goal: "10x, none lost", bare: calls},
	{name: "main: report --stdio with call graphs", ours: "gperf report --stdio --no-inline -g -i $in/go.data", peer: "perf report --stdio --no-inline -i $in/go.data", peerName: "perf report --stdio --no-inline", goal: "20x"},
}

var traceRows = []row{
	{name: "trace: a million calls", ours: "gperf trace -o out -- " + calls, peer: "strace -f -o out " + calls, peerName: "strace -f", bare: calls},
	{name: "trace: summary", ours: "gperf trace -s -o out -- " + calls, peer: "perf trace -s -o out -- " + calls, peerName: "perf trace -s", goal: "1x", bare: calls},
	{name: "trace: a filter that matches nothing", ours: "gperf trace -e mount -o out -- " + calls, peer: "perf trace -e mount -o out -- " + calls, peerName: "perf trace -e", goal: "1x", bare: calls},
	{name: "trace: an untraced process", ours: fmt.Sprintf(bystander, "gperf trace"), peer: fmt.Sprintf(bystander, "perf trace"), peerName: "perf trace", goal: "1x", bare: calls},
}

var formatRows = []row{
	versusScript("format: folded", "report -o out.folded", "go.data", "1x"),
	versusScript("format: SVG", "report -o out.svg", "go.data", "1x"),
	versusScript("format: HTML", "report -o out.html", "go.data", "1x"),
	versusScript("format: script --json", "script --no-inline --json", "go.data", "1x"),
	{name: "format: flat table", ours: "gperf report --stdio --no-inline --no-children -g none -i $in/go.data", peer: "perf report --stdio --no-inline --no-children -g none -i $in/go.data", peerName: "perf report -g none", goal: "1x"},
	{name: "format: diff", ours: "gperf diff --stdio $in/go-tenth.data $in/go.data", peer: "perf diff $in/go-tenth.data $in/go.data", peerName: "perf diff", goal: "1x"},
	{name: "format: diff with flame graphs", ours: "gperf diff $in/go-tenth.data $in/go.data", peer: "perf diff $in/go-tenth.data $in/go.data", peerName: "perf diff, which has none"},
	{name: "format: evlist", ours: "gperf evlist -i $in/go.data", peer: "perf evlist -i $in/go.data", peerName: "perf evlist", goal: "1x"},
	{name: "format: list", ours: "gperf list", peer: "perf list", peerName: "perf list", goal: "1x"},
	{name: "format: decoding with the library", ours: "bench decode $in/go.data", peer: "perf report --stats -i $in/go.data", peerName: "perf report --stats", goal: "1x"},
	{name: "format: go tool pprof -top of our profile", ours: "go tool pprof -top $in/go.pb.gz"},
	{name: "format: report --labels none, then go tool pprof -top", ours: "gperf report --labels none -i $in/go.data && go tool pprof -top go.pb.gz", runs: 1},
}

var inputRows = []row{
	versusScript("input: tiny", "report", "tiny.data", "1x, 50 ms"),
	versusScript("input: zstd", "report", "go-zstd.data", "1x"),
	{name: "input: pipe", ours: "cat $in/go-pipe.data | gperf report -i - -o out.pb.gz", peer: "cat $in/go-pipe.data | " + perfScript + " -i -", peerName: perfScript, goal: "1x"},
	versusScript("input: many events", "report", "events.data", "1x"),
	versusScript("input: many events as text", "script --no-inline", "events.data", "1x"),
	versusScript("input: 10,000 processes", "report", "processes.data", "1x"),
	versusScript("input: 1,000 threads", "report", "threads.data", "1x"),
	versusScript("input: 50,000 mappings", "report", "mappings.data", "1x"),
	{name: "input: a million JIT symbols", ours: withJITMap + "gperf report -i $in/jit/perf.data", peer: withJITMap + perfScript + " -i $in/jit/perf.data", peerName: perfScript, goal: "1x"},
	versusScript("input: distinct stacks of 120 frames", "report", "deep.data", "1x"),
	{name: "input: stack copies of 1,500 frames", ours: "gperf report -i $in/deeper.data", peer: perfScript + " --max-stack 2000 -i $in/deeper.data", peerName: perfScript, goal: "1x"},
	{name: "input: merging 100 files", ours: "gperf report -o out.pb.gz $(printf -- '-i %s ' $in/pieces/*)", peer: "for f in $in/pieces/*; do " + perfScript + " -i $f; done", peerName: perfScript + ", each", goal: "1x"},
	{name: "input: record -e prog.o true", ours: "gperf record -e $src/examples/large_reads.o true", peer: "perf record -g -e syscalls:sys_enter_read true", peerName: "perf record -e TRACEPOINT", goal: "1x"},
}

// In these rows gperf is its own peer.
var scalingRows = []row{
	{name: "scaling: report on two cores", ours: "taskset -c 0,1 gperf report -i $in/go.data", peer: "taskset -c 0 gperf report -i $in/go.data", peerName: "one core"},
	{name: "scaling: script on two cores", ours: "taskset -c 0,1 gperf script --no-inline -i $in/go.data", peer: "taskset -c 0 gperf script --no-inline -i $in/go.data", peerName: "one core"},
	{name: "scaling: unwinding on two cores", ours: "taskset -c 0,1 gperf report -i $in/cxx.data", peer: "taskset -c 0 gperf report -i $in/cxx.data", peerName: "one core"},
	{name: "scaling: a tenth of the samples", ours: "gperf report -i $in/go-tenth.data", peer: "gperf report -i $in/go.data", peerName: "all of them", goal: "at most 10x"},
	{name: "scaling: the same stacks, a tenth as often", ours: "gperf report -i $in/go-tenth.data", peer: "gperf report -i $in/go-repeated.data", peerName: "ten times as often", goal: "the same peak"},
	{name: "scaling: recording a tenth as long", ours: "gperf record -- timed " + compile + " -fsyntax-only", peer: "gperf record -- timed sh -c 'for i in $(seq {10}); do " + compile + " -fsyntax-only; done'", peerName: "ten times as long", goal: "the same peak", runs: 1},
}
