//go:build linux

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gperf/internal/testenv"
)

// soakTools are the shell functions of TestSoak. Each waits for a state and
// never for a time.
const soakTools = `
	online=/sys/devices/system/cpu/cpu1/online
	storm() ( for i in $(seq $1); do /bin/true & /bin/true & /bin/true; wait; done )
	start() {
		rm -f out
		gperf "$@" -a -o out 2>said & pid=$!
		until [ -e out ]; do kill -0 $pid || { cat said >&2; exit 1; }; sleep 0.05; done
	}
	# A recorder's file grows with every round.
	rounds() {
		for i in $(seq $1); do
			size=$(stat -c %s out)
			while [ $(stat -c %s out) = $size ]; do kill -0 $pid || exit 1; ./subject calls 1; sleep 0.05; done
		done
	}
	# The least of a few looks leaves out files that are open only to be read.
	usage() {
		echo $(for i in 1 2 3; do ls /proc/$pid/fd | wc -l; done | sort -n | head -1) $(ls /proc/$pid/task | wc -l)
	}
	replug() { echo 0 >$online; storm 2; echo 1 >$online; }
	# The subject runs under another name until the file shows that name.
	sampledAgain() {
		cp subject $1
		for try in $(seq 300); do taskset 2 ./$1 calls 1; sleep 0.1; grep -q $1 out && return; done
		echo "CPU 1 is not sampled again" >&2; exit 1
	}
`

// TestSoak records and traces the whole system during a storm of forks, while a
// CPU comes and goes. GPERF_SOAK sets how many times each run does so; above 1
// it also takes both kernels.
func TestSoak(t *testing.T) {
	laps, err := strconv.Atoi(cmp.Or(os.Getenv("GPERF_SOAK"), "1"))
	if err != nil {
		t.Fatalf("GPERF_SOAK is not a number of laps: %v", err)
	}
	object := bpfObject(t, "soak", keepAll("call=__x64_sys_getpgid"))
	subject := subjectProgram(t)
	soak := func(t *testing.T, g *testenv.Guest) {
		g.Put(object)
		g.Write("subject", subject)
		defer g.Run("echo 1 >/sys/devices/system/cpu/cpu1/online")
		before := bpfObjects(t, g)
		for _, run := range []struct{ command, reader string }{
			{"record --call-graph fp -e cpu-clock/freq=20/ -e " + subjectCall, "script -G -F comm,cpu,event"},
			{"record --call-graph none -e soak.o", "script -G -F comm,cpu,event"},
			{"trace -e getpgid", ""},
		} {
			result := g.Run(soakTools + fmt.Sprintf(`
				start %s
				storm 5; rounds 2; usage
				for lap in $(seq %d); do replug; sampledAgain back$lap; storm 5; done
				rounds 2; taskset 2 ./back1 calls 1; cp subject last; taskset 2 ./last calls 7; usage
				kill -INT $pid; wait $pid; status=$?; cat said >&2; exit $status`, run.command, laps)).OK(t)
			wantMessage(t, result, 0, "CPUs [1] went offline and came back")
			var descriptors, threads [2]int
			if _, err := fmt.Sscan(result.Stdout, &descriptors[0], &threads[0], &descriptors[1], &threads[1]); err != nil {
				t.Fatal(err, result)
			}
			t.Logf("%s: descriptors %v, threads %v; %s", run.command, descriptors, threads, result.Stderr)
			// A descriptor holds each new binary, of which a lap has one. Go
			// starts threads as it needs them.
			if descriptors[1] > descriptors[0]+laps+4 || threads[1] > threads[0]+8 {
				t.Errorf("%s: descriptors went %v and threads %v", run.command, descriptors, threads)
			}
			calls := 0
			for line := range strings.Lines(soakOutput(t, g, run.reader)) {
				if strings.Contains(line, "last") && !strings.Contains(line, "cpu-clock") {
					calls++
				}
			}
			if calls != 7 {
				t.Errorf("%s: %d of the 7 calls on the CPU that came back", run.command, calls)
			}
			if run.reader != "" {
				guestPerfScript(t, g, "-i out -G -F comm >/dev/null")
			}

			g.Run(soakTools + "start " + run.command + "\nstorm 2 & rounds 3; kill -KILL $pid; wait").OK(t)
			soakOutput(t, g, run.reader)
			checkNoProbes(t, g)
		}
		// The kernel frees them a moment after their last descriptor.
		testenv.Eventually(t, "the BPF programs and maps are gone", func() bool {
			return !slices.ContainsFunc(bpfObjects(t, g), func(id string) bool { return !slices.Contains(before, id) })
		})
	}
	if laps > 1 {
		testenv.Guests(t, soak)
	} else {
		soak(t, testenv.OneGuest(t, "6.12"))
	}
}

// soakOutput returns a run's file as text, through the reader if it needs one.
func soakOutput(t *testing.T, g *testenv.Guest, reader string) string {
	t.Helper()
	if reader == "" {
		return string(g.Read("out"))
	}
	return testenv.Run(t, testenv.Gperf(t), append(strings.Fields(reader), "-i", g.Get("out"))...).OK(t).Stdout
}

// bpfObjects lists the guest's BPF programs and maps.
func bpfObjects(t *testing.T, g *testenv.Guest) []string {
	t.Helper()
	return strings.Fields(g.Run("./subject list-bpf 1").OK(t).Stdout)
}
