package e2e

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"gperf/internal/testenv"
)

const framesRust = `fn main() {
	let mut seen = std::collections::BTreeMap::new();
	for i in 0..400_000u64 { seen.insert(format!("{}", i * 7919 % 100_003), i); }
	println!("{}", seen.len());
}`

// perf unwinds with libunwind, so it is an independent witness, though not an
// infallible one: it now and then skips a frame or makes one up.
func TestFramesAgreeWithPerf(t *testing.T) {
	testenv.PerfEvents(t)
	perf := testenv.Tool(t, "perf")
	goroot := strings.TrimSpace(testenv.Run(t, "go", "env", "GOROOT").OK(t).Stdout)
	compile := []string{"-std=c++17", "-fsyntax-only", "-x", "c++", "-include", "regex", "/dev/null"}
	const slack = 20 // a few of perf's own mistakes must not decide a small sample
	var found, agreed int
	for name, args := range map[string][]string{
		"clang++": compile,
		"g++":     compile,
		"python3": {"-c", "import json\nfor _ in range(100): json.loads(json.dumps([{'n': str(n)} for n in range(2000)]))"},
		"node":    {"-e", "for (let i = 0; i < 100; i++) JSON.parse(JSON.stringify(Array.from({length: 5000}, (_, n) => ({n}))))"},
		"rustc":   nil,
		"gofmt":   {"-l", filepath.Join(goroot, "src/go/types")},
	} {
		t.Run(name, func(t *testing.T) {
			program := testenv.Tool(t, name)
			if name == "rustc" {
				program = testenv.Compile(t, name, "main.rs", framesRust, "-O")
			}
			in := testenv.Cmd{Dir: t.TempDir()}
			record := []string{"record", "-o", "perf.data", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-F", "500", "--call-graph", "dwarf,16384", "--", program}
			in.Run(t, perf, append(record, args...)...).OK(t)
			script := []string{"script", "-i", "perf.data", "--no-inline", "--ns", "-F", "tid,time,ip,dso"}
			theirs, ours := frameAddresses(in.Run(t, perf, script...).OK(t).Stdout), frameAddresses(in.Run(t, testenv.Gperf(t), script...).OK(t).Stdout)
			var total, same int
			for sample, want := range theirs {
				total += len(want)
				for i, got := range ours[sample] {
					// In generated code perf steps a return address back and gperf does not.
					if i == len(want) || got-want[i] > 1 {
						break
					}
					same++
				}
			}
			t.Logf("%d of perf's %d frames in %d samples", same, total, len(theirs))
			if total == 0 || len(ours) != len(theirs) || same < total*9/10-slack {
				t.Errorf("too few; gperf has %d samples", len(ours))
			}
			found, agreed = found+total, agreed+same
		})
	}
	if agreed < found*99/100-slack {
		t.Errorf("gperf agrees with %d of perf's %d frames", agreed, found)
	}
}

// frameAddresses parses script's text, and keys each stack by thread and time.
func frameAddresses(text string) map[string][]uint64 {
	stacks := map[string][]uint64{}
	var sample string
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) > 0 && line[0] != '\t' {
			sample = strings.Join(fields, " ")
			stacks[sample] = nil
		} else if len(fields) > 0 && fields[0] != "ffffffffffffffff" { // perf's mark of a cut stack
			address, _ := strconv.ParseUint(fields[0], 16, 64)
			stacks[sample] = append(stacks[sample], address)
		}
	}
	return stacks
}
