package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gperf/internal/testenv"
)

func TestTraceDecodesArgumentsOnStockKernels(t *testing.T) {
	program := compileShowcase(t)
	testenv.Guests(t, func(t *testing.T, g *testenv.Guest) {
		g.Put(program)
		checkShowcase(t, g.Run(`gperf trace ./showcase "two words" ""`))
	})
}

func TestTraceDecodesArgumentsOnARM64(t *testing.T) {
	program := testenv.CompileARM64(t, "showcase.c", showcase, "-w", "-static")
	g := testenv.OneGuest(t, testenv.ARM64)
	g.Put(program)
	checkShowcase(t, g.Run(`gperf trace ./showcase "two words" ""`))
}

func TestTraceOfAnIdleSystemStaysQuiet(t *testing.T) {
	testenv.Guests(t, func(t *testing.T, g *testenv.Guest) {
		for _, prefix := range []string{"", "unshare -pf --mount-proc"} {
			g.Run(prefix + ` gperf trace -a --json -e all,syscalls:sys_enter_write sleep 1 | cat | cat >trace`).OK(t)
			byComm := map[string]int{}
			for _, line := range traceLines(t, string(g.Read("trace"))) {
				byComm[line.Comm]++
			}
			t.Logf("%q: lines by command: %v", prefix, byComm)
			if byComm["sleep"] == 0 || byComm["cat"]+byComm["gperf"] > 0 {
				t.Errorf("want sleep, and neither gperf nor what carries its output")
			}
		}
	})
}

func TestTraceNarrowsTheSystem(t *testing.T) {
	testenv.Guests(t, func(t *testing.T, g *testenv.Guest) {
		g.Write("calls", []byte(`cgroup=/sys/fs/cgroup/traced
			taskset 1 rmdir on-cpu-0; taskset 2 rmdir on-cpu-1
			taskset 1 sh -c "echo 0 >$cgroup/inner/cgroup.procs; rmdir in-cgroup"; true`))
		g.Run(`mkdir -p /sys/fs/cgroup/traced/inner`).OK(t)
		defer g.Run(`rmdir /sys/fs/cgroup/traced/inner /sys/fs/cgroup/traced`)
		for flags, want := range map[string]string{"-a": "on-cpu-0 on-cpu-1 in-cgroup", "-C 1": "on-cpu-1", "-G traced": "in-cgroup"} {
			var paths []string
			for _, call := range traceCalls(t, g.Run("gperf trace --json -e rmdir "+flags+" sh calls").OK(t).Stdout) {
				paths = append(paths, call.Args["pathname"].(string))
			}
			if got := strings.Join(paths, " "); got != want {
				t.Errorf("%s shows %q, want %q", flags, got, want)
			}
		}
		run := g.Run(`mkfifo go; (read x <go; echo hidden >&2; echo >go) & gperf trace -a -e write --filter-pids $! sh -c 'echo shown >go; read x <go'`).OK(t)
		if strings.Contains(run.Stdout, "hidden") || !strings.Contains(run.Stdout, "shown") {
			t.Errorf("--filter-pids: %v", run)
		}
	})
}

// contenders has threads fight over one file, with payloads that name their
// call. Two more read a terminal, whose lock the first holds while it sleeps.
const contenders = `
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
static int file;
static void *work(void *id) {
	static __thread char text[16384];
	for (int i = 0; i < 500; i++) {
		int n = sprintf(text, "/absent/%ld/%d/", (long)id, i);
		memset(text + n, 'a' + (long)id, 200), text[n + 200] = 0;
		open(text, O_RDONLY);
		pwrite(file, text, sizeof text, (long)id * 1000 + i);
	}
	return 0;
}
static void *wait_for_input(void *terminal) { return (void *)read((long)terminal, &(char){0}, 1); }
int main(void) {
	pthread_t threads[4];
	long terminal = open("/dev/ptmx", O_RDWR | O_NOCTTY);
	if (terminal < 0) return 1;
	for (int i = 0; i < 2; i++) pthread_create(&threads[i], 0, wait_for_input, (void *)terminal);
	file = creat("payloads", 0600);
	for (long i = 0; i < 4; i++) pthread_create(&threads[i], 0, work, (void *)i);
	for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
}`

func TestTracePayloadsSurviveNestedEvents(t *testing.T) {
	program := testenv.Compile(t, "cc", "contenders.c", contenders, "-w", "-static", "-pthread")
	testenv.Guests(t, func(t *testing.T, g *testenv.Guest) {
		g.Put(program)
		run := g.Run(`gperf trace --json -o trace --string-limit 200 -e 'read,openat,pwrite64,lock:*,irq_vectors:local_timer_entry' ./contenders`).OK(t)
		lines := traceLines(t, string(g.Read("trace")))
		byThread, nested := map[int][]traceLine{}, map[string]int{}
		for _, line := range lines {
			if line.Type == "syscall" && line.TID != line.PID {
				byThread[line.TID] = append(byThread[line.TID], line)
			}
		}
		for _, line := range lines {
			if line.Type == "event" && slices.ContainsFunc(byThread[line.TID], func(call traceLine) bool {
				return call.Start < line.Time && line.Time < call.Start+call.Duration
			}) {
				nested[strings.Split(line.Name, ":")[0]]++
			}
		}
		t.Logf("events inside traced calls: %v; %s", nested, run.Stderr)
		if len(byThread) != 6 || nested["lock"] == 0 || nested["irq_vectors"] == 0 {
			t.Fatalf("%d threads, or no event came inside a call", len(byThread))
		}
		for _, calls := range byThread {
			if calls[0].Name == "read" {
				continue
			}
			if len(calls) != 1000 {
				t.Fatalf("a thread has %d calls", len(calls))
			}
			id := int(calls[1].Args["pos"].(float64)) / 1000
			for i := range 500 {
				open, write := calls[2*i].Args, calls[2*i+1].Args
				want := fmt.Sprintf("/absent/%d/%d/%s", id, i, strings.Repeat(string(rune('a'+id)), 200))
				if open["filename"] != want || write["buf"] != want[:200] || write["fd"].(map[string]any)["path"] != "/work/payloads" {
					t.Fatalf("want %s in %v and %v", want, open, write)
				}
			}
		}
	})
}
