package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"gperf/internal/testenv"
)

// napper sleeps 30 times for 20 ms and prints how long that really took, in
// nanoseconds. Then it spins, giving way to others but never blocking. With an
// argument it only hangs.
const napper = `
#include <sched.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
static long now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec * 1000000000L + t.tv_nsec; }
__attribute__((noinline)) long take_naps(void) {
	long start = now();
	for (int i = 0; i < 30; i++) usleep(20000);
	return now() - start;
}
__attribute__((noinline)) void spin(void) { for (volatile long i = 0; i < 50000000; i++) if (i % 1000000 == 0) sched_yield(); }
__attribute__((noinline)) int hang(void) { return pause() + 1; }
int main(int argc, char **argv) {
	if (argc > 1) return hang() + 1;
	printf("%ld\n", take_naps());
	spin();
}`

// valueUnder sums a column over the samples whose stack has all the functions.
func valueUnder(t *testing.T, p *profile.Profile, column string, functions ...string) (sum int64) {
	t.Helper()
	index, err := p.SampleIndexByName(column)
	if err != nil {
		t.Fatal(err)
	}
	for _, sample := range p.Sample {
		missing := slices.Clone(functions)
		for _, location := range sample.Location {
			for _, line := range location.Line {
				missing = slices.DeleteFunc(missing, func(name string) bool { return name == line.Function.Name })
			}
		}
		if len(missing) == 0 {
			sum += sample.Value[index]
		}
	}
	return sum
}

func checkNaps(t *testing.T, recording, column, printed string) *profile.Profile {
	t.Helper()
	p, _ := reportProfile(t, "-i", recording)
	slept, _ := strconv.ParseInt(strings.TrimSpace(printed), 10, 64)
	got := valueUnder(t, p, column, "take_naps", "main")
	t.Logf("%s: %d ns under take_naps, which took %d", column, got, slept)
	// On a busy machine the naps run long, and the blocked time with them.
	if got < 540e6 || got > slept {
		t.Errorf("that is not within 10%%")
	}
	return p
}

func TestOffCPUTimeIsUnderTheFunctionThatSlept(t *testing.T) {
	testenv.Root(t)
	program := testenv.Compile(t, "cc", "napper.c", napper, "-O2", "-fomit-frame-pointer")
	recording := filepath.Join(t.TempDir(), "perf.data")
	run := testenv.Run(t, testenv.Gperf(t), "record", "--off-cpu", "-e", "cpu-clock", "-o", recording, program).OK(t)
	p := checkNaps(t, recording, "offcpu-time", run.Stdout)
	if cpu, blocked := valueUnder(t, p, "cpu-clock", "spin"), valueUnder(t, p, "offcpu-time", "spin", "__sched_yield"); cpu == 0 || blocked != 0 {
		t.Errorf("spin has %d ns of CPU time and %d ns blocked", cpu, blocked)
	}
	script := testenv.Run(t, testenv.Tool(t, "perf"), "script", "-i", recording).OK(t)
	if script.Stderr != "" || !strings.Contains(script.Stdout, "offcpu-time") || !strings.Contains(script.Stdout, "take_naps") {
		t.Errorf("perf does not read the waits cleanly: %s", script.Stderr)
	}
}

func TestOffCPUCountsAThreadThatNeverWakes(t *testing.T) {
	testenv.Root(t)
	hung := testenv.Cmd{}.Start(t, testenv.Compile(t, "cc", "napper.c", napper, "-O2", "-fomit-frame-pointer"), "hang")
	pid := strconv.Itoa(hung.Pid)
	testenv.Eventually(t, "the program hangs", func() bool {
		waitsIn, _ := os.ReadFile("/proc/" + pid + "/wchan")
		return strings.Contains(string(waitsIn), "pause") || strings.Contains(string(waitsIn), "poll")
	})
	recording := filepath.Join(t.TempDir(), "perf.data")
	testenv.Run(t, testenv.Gperf(t), "record", "--off-cpu", "-o", recording, "-p", pid, "--duration", "300ms").OK(t)
	p, _ := reportProfile(t, "-i", recording)
	if got := valueUnder(t, p, "offcpu-time", "hang", "main"); got < 300e6 {
		t.Errorf("hang has %d ns of the 300 ms", got)
	}
}

func TestOffCPUSystemWide(t *testing.T) {
	program := testenv.Compile(t, "cc", "napper.c", napper, "-O2", "-fomit-frame-pointer", "-static")
	testenv.Guests(t, func(t *testing.T, g *testenv.Guest) {
		g.Put(program)
		run := g.Run(`gperf record -a --off-cpu -F 49 -- sh -c './napper; sleep 0.3'`).OK(t)
		p, _ := reportProfile(t, "-i", g.Get("perf.data"))
		// Under emulation a switch is slow, so less of each nap is spent blocked.
		slept, _ := strconv.ParseInt(strings.TrimSpace(run.Stdout), 10, 64)
		if got := valueUnder(t, p, "offcpu-time", "take_naps", "main"); got < 300e6 || got > slept {
			t.Errorf("take_naps has %d ns of its %d", got, slept)
		}
		for _, function := range []string{"do_task_dead", "kthread"} {
			if got := valueUnder(t, p, "offcpu-time", function); got != 0 {
				t.Errorf("%s is not waiting, yet has %d ns", function, got)
			}
		}
	})
}
