package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"gperf/internal/testenv"
)

// namesShell runs a script in dir, with a home of its own so that perf's cache
// starts empty, and with the built gperf on PATH.
func namesShell(t *testing.T, dir, script string) testenv.Result {
	t.Helper()
	path := filepath.Dir(testenv.Gperf(t)) + string(os.PathListSeparator) + os.Getenv("PATH")
	env := []string{"PATH=" + path, "PERF_BUILDID_DIR=" + filepath.Join(dir, "cache"), "DEBUGINFOD_URLS=", "CGO_ENABLED=0"}
	return testenv.Cmd{Dir: dir, Env: env}.Run(t, "sh", "-ec", script).OK(t)
}

func namesDir(t *testing.T, name, source string) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(source), 0o644); err != nil {
		t.Fatal(err)
	}
	return dir
}

// The loop ends by CPU time, so a busy machine yields as many samples.
const renamedSource = `#include <time.h>
volatile int sink;
__attribute__((noinline)) void NAME(void) { for (int i = 0; i < 1000000; i++) sink++; }
int main(void) { for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 20;) NAME(); }
`

func TestRebuiltBinaryLendsNoNames(t *testing.T) {
	testenv.PerfEvents(t)
	testenv.Tool(t, "gcc")
	const perf = "perf --buildid-dir $PWD/cache record -q -e cpu-clock:u --no-bpf-event -o perf.data "
	for name, c := range map[string]struct {
		flags, record string
		keepsOld      bool
	}{
		"gperf":                 {"-g", "gperf record ./prog", true},
		"gperf without ID":      {"-Wl,--build-id=none", "gperf record ./prog", true},
		"perf":                  {"-g", perf + "./prog", true},
		"perf with the same ID": {"", perf + "./prog", true},
		"perf without cache":    {"-g", perf + "-N ./prog", false},
		"same ID and no cache":  {"", perf + "-N ./prog", false},
		"perf without ID":       {"-Wl,--build-id=none", perf + "./prog", false},
		"perf -B":               {"-g", perf + "-B ./prog", false},
		"perf pipe":             {"-g", perf + "-o - ./prog > perf.data", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if strings.HasPrefix(c.record, "perf") {
				testenv.Tool(t, "perf")
			}
			dir := namesDir(t, "prog.c", renamedSource)
			build := "gcc -O1 -Wl,--build-id " + c.flags + " prog.c -o prog -DNAME="
			const report = "; gperf report --format folded -o -"
			if before := namesShell(t, dir, build+"old_name; "+c.record+report); !strings.Contains(before.Stdout, "old_name") {
				t.Fatalf("no name before the rebuild: %v", before)
			}
			after := namesShell(t, dir, "until [ prog -nt perf.data ]; do "+build+"new_name; done"+report)
			if strings.Contains(after.Stdout+after.Stderr, "new_name") || strings.Contains(after.Stdout, "old_name") != c.keepsOld {
				t.Errorf("wrong names after the rebuild: %v", after)
			}
			if !c.keepsOld && !strings.Contains(after.Stderr, "--symfs") {
				t.Errorf("no remedy is given: %v", after)
			}
		})
	}
}

// mix is too large for the compiler to inline unless a profile says it is hot.
const guidedSource = `package main

import "syscall"

func mix(x uint64) uint64 {
	for i := uint64(0); i < 40; i++ {
		x = (x^x>>31)*0x9e3779b97f4a7c15 + i
		x = (x^x>>29)*0xbf58476d1ce4e5b9 + i
		x = (x^x>>27)*0x94d049bb133111eb + i
		x = (x^x>>25)*0x9e3779b97f4a7c15 + i
		x = (x^x>>23)*0xbf58476d1ce4e5b9 + i
		x = (x^x>>21)*0x94d049bb133111eb + i
		x = (x^x>>19)*0x9e3779b97f4a7c15 + i
		x = (x^x>>17)*0xbf58476d1ce4e5b9 + i
	}
	return x
}

//go:noinline
func work(x uint64) uint64 {
	if x == 0 {
		return mix(1) // cold
	}
	for range 10000 {
		x = mix(x) // hot
	}
	return x
}

func main() {
	var usage syscall.Rusage
	for x := uint64(1); usage.Utime.Nano() < 2e8; x = work(x) | 1 {
		syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	}
}
`

func TestStrippedGoProfileGuidesTheCompiler(t *testing.T) {
	testenv.PerfEvents(t)
	testenv.Tool(t, "go")
	dir := namesDir(t, "main.go", guidedSource)
	namesShell(t, dir, "go build -ldflags='-s -w' -o prog main.go; gperf record ./prog; gperf report")

	// go build -pgo would hand the profile to every package of the standard
	// library, for minutes; this hands it to the compiler for main alone.
	compile := "go build -o guided -gcflags='-m -pgoprofile=" + filepath.Join(dir, "edges") + "' main.go"
	output := namesShell(t, dir, "go tool preprofile -i perf.pb.gz -o edges; "+compile).Stderr
	hotLine := 1 + strings.Count(guidedSource[:strings.Index(guidedSource, "// hot")], "\n")
	inlined := regexp.MustCompile(`main.go:(\d+):\d+: inlining call to mix`).FindAllStringSubmatch(output, -1)
	if len(inlined) != 1 || inlined[0][1] != strconv.Itoa(hotLine) {
		t.Errorf("the hot call, and only it, should be inlined:\n%s", output)
	}
}

// The guest's kernel is placed at random, and its symbols are not on this machine.
func TestKernelAndModuleNames(t *testing.T) {
	testenv.Guests(t, func(t *testing.T, g *testenv.Guest) {
		g.LoadModule("brd")
		g.Run(`set -e
			work="dd if=/dev/ram0 of=/dev/null bs=4k count=4000 iflag=direct"
			perf record -q -N --no-bpf-event -e cpu-clock -g -o perf.data $work
			gperf report -i perf.data -o inside.pb.gz
			gperf record --call-graph fp -o own.data $work
			cat /proc/kallsyms > kallsyms`).OK(t)
		kernelNames := func(p *profile.Profile) (named map[string]int64, inModule bool) {
			named = map[string]int64{}
			for _, s := range p.Sample {
				for _, l := range s.Location {
					if len(l.Line) > 0 && l.Mapping != nil && l.Address >= 1<<63 {
						named[l.Line[0].Function.Name] += s.Value[0]
						inModule = inModule || strings.Contains(l.Mapping.File, "brd") && l.Line[0].Function.Name == "brd_submit_bio"
					}
				}
			}
			return named, inModule
		}
		inside, err := profile.ParseData(g.Read("inside.pb.gz"))
		if err != nil {
			t.Fatal(err)
		}
		want, inModule := kernelNames(inside)
		if !inModule || want["vfs_read"] == 0 {
			t.Fatalf("in the guest, the kernel's frames are %v", want)
		}
		recording := g.Get("perf.data")
		outside, _ := reportProfile(t, "-i", recording, "--kallsyms", g.Get("kallsyms"))
		if got, _ := kernelNames(outside); !maps.Equal(got, want) {
			t.Errorf("with --kallsyms, the kernel's frames are %v, want %v", got, want)
		}
		bare, result := reportProfile(t, "-i", recording)
		if got, _ := kernelNames(bare); len(got) > 0 || !strings.Contains(result.Stderr, "--kallsyms") {
			t.Errorf("another kernel lent the names %v: %s", got, result.Stderr)
		}
		own, _ := reportProfile(t, "-i", g.Get("own.data"))
		if got, inModule := kernelNames(own); !inModule || got["vfs_read"] == 0 {
			t.Errorf("the recording carries only the names %v", got)
		}
	})
}
