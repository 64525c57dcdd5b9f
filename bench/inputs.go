//go:build linux

package main

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

const (
	perfRecord = "perf record -q -e cpu-clock -m 4096 "
	// compile keeps one core busy for some seconds.
	compile = "g++ -std=c++17 -O0 -c $src/bench/testdata/templates.cc -o /dev/null"
)

// recipes are the scripts that make each input. One runs in an empty folder
// and leaves a file or folder named out. It may use other inputs as $in/NAME.
var recipes = map[string]string{
	"work": "gcc -O1 -g -fno-omit-frame-pointer -pthread $src/bench/testdata/work.c -o out",

	// About 1.5 million frame-pointer samples. The time limit ends the build
	// early only at a small scale.
	"go.data":          "GOCACHE=$PWD/cache GOTMPDIR=$PWD GOFLAGS= " + perfRecord + "-g -F 20000 -o out -- sh -c 'timeout {300} go build -a std; true'",
	"go-tenth.data":    "bench rewrite tenth $in/go.data out",
	"go-repeated.data": "bench rewrite repeated $in/go.data out",
	"go-zstd.data":     "bench rewrite zstd $in/go.data out",
	"go-pipe.data":     "bench rewrite pipe $in/go.data out",
	"go.pb.gz":         "gperf report -i $in/go.data -o out.pb.gz && mv out.pb.gz out && go tool pprof -top out",

	// 470 MB of stack copies from both C++ compilers.
	"cxx.data": perfRecord + `--call-graph dwarf -F 4000 -o out -- sh -c '
		while :; do for cxx in g++ clang++; do $cxx -std=c++17 -O2 -c $src/bench/testdata/templates.cc -o /dev/null; done; done &
		while [ $(stat -c %s out) -lt {470000}000 ]; do sleep 0.05; done
		kill $!'`,

	// Copies of one unit, each with its own code and debug information.
	"large": `g++ -std=c++17 -O2 -g -fno-omit-frame-pointer -fno-gnu-unique -fno-pie -c $src/bench/testdata/templates.cc -o unit.o
		ld -r --force-group-allocation unit.o -o merged.o
		objcopy --keep-global-symbol=none merged.o
		echo 'int main() {}' >main.cc
		g++ -no-pie main.cc merged.o -o one
		each=$(size -A one | awk '/^.debug_/ && $1 != ".debug_str" { sum += $2 } END { print sum }')
		g++ -no-pie main.cc $(yes merged.o | head -n $(({110}000000 / each + 1))) -o out`,
	"large.data":      perfRecord + "-g -F 20000 -o out -- $in/large",
	"large.addresses": "gperf report --no-inline -i $in/large.data -o large.pb.gz && bench addresses large.pb.gz $in/large >out",

	"tiny.data": perfRecord + "-g -F 4000 -o out -- $in/work deep 400",
	"pieces":    "mkdir out; for i in $(seq {100}); do " + perfRecord + "-N -B --no-bpf-event -g -F 20000 -o out/$i.data -- $in/work deep 1000; done",
	"events.data": "perf record -q -m 4096 -e 'sched:*,kmem:*,signal:*,task:*' -g -o out -- " +
		"sh -c 'for i in $(seq {500}); do /bin/true; done'",
	"processes.data": perfRecord + "-g -F 10000 -o out -- sh -c 'for i in $(seq {10000}); do /bin/true; done'",
	"threads.data":   perfRecord + "-g -F 20000 -o out -- $in/work threads {1000}",
	"mappings.data":  perfRecord + "-g -F 20000 -o out -- $in/work mappings {50000}",
	"deep.data":      perfRecord + "-g -F 20000 -o out -- $in/work deep {50000}",
	"deeper.data":    perfRecord + "--call-graph dwarf,65528 -F 1000 -o out -- $in/work deeper {20000}",
	"jit":            "mkdir out; mv $(" + perfRecord + "-g -F 20000 -o out/perf.data -- $in/work jit {1000000}) out/",
}

// makeInputs makes the inputs that a command names, unless they exist.
func (b *bench) makeInputs(command string) error {
	for _, match := range regexp.MustCompile(`\$in/([\w.-]+)`).FindAllStringSubmatch(command, -1) {
		name, path := match[1], filepath.Join(b.inputs, match[1])
		if _, err := os.Stat(path); err == nil {
			continue
		}
		if err := b.makeInputs(recipes[name]); err != nil {
			return err
		}
		log.Print("making ", path)
		_, err := b.run(recipes[name]+"\nmv out $in/"+name, 30*time.Minute)
		if _, statErr := os.Stat(path); err != nil || statErr != nil {
			return fmt.Errorf("making %s: %w", name, cmp.Or(err, statErr))
		}
	}
	return nil
}
