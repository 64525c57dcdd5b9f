package e2e

import (
	"regexp"
	"strings"
	"testing"

	"gperf/internal/testenv"
)

// recordInGuests runs test on both kernels, with ./subject in place.
func recordInGuests(t *testing.T, test func(t *testing.T, g *testenv.Guest)) {
	subject := subjectProgram(t)
	testenv.Guests(t, func(t *testing.T, g *testenv.Guest) {
		g.Write("subject", subject)
		test(t, g)
	})
}

// guestPerfScript runs the guest's perf, which must not warn.
func guestPerfScript(t *testing.T, g *testenv.Guest, args string) string {
	t.Helper()
	result := g.Run("perf script --no-inline " + args).OK(t)
	if result.Stderr != "" && !strings.Contains(result.Stderr, " lost ") {
		t.Errorf("perf warns: %v", result)
	}
	return result.Stdout
}

func TestGuestRecordingStandsAlone(t *testing.T) {
	recordInGuests(t, func(t *testing.T, g *testenv.Guest) {
		g.LoadModule("brd")
		g.Run(`gperf record -e cpu-clock/freq=99/,kmem:mm_page_alloc sh -c './subject burn 300; dd if=subject of=/dev/ram0 bs=4k count=8 conv=fsync'
			blockdev --flushbufs /dev/ram0`).OK(t)
		p := profileOf(t, g.Get("perf.data"))
		wantWholeStacks(t, p)
		if samplesUnder(p, "inlined burn") == 0 || samplesUnder(p, "brd_submit_bio") == 0 {
			t.Errorf("the inline frame or the module's function is missing:\n%v", p)
		}
		for _, location := range p.Location {
			if m := location.Mapping; m != nil && len(location.Line) == 0 && (strings.HasSuffix(m.File, "subject") || m.File == "[kernel.kallsyms]") {
				t.Errorf("%#x in %s has no name", location.Address, m.File)
			}
		}
		if script := guestPerfScript(t, g, "-F ip,sym"); !strings.Contains(script, "brd_submit_bio") {
			t.Error("perf does not name the module's function")
		}
	})
}

// These kernels record the inode under an overlay, which stat does not show for
// a file that was copied up.
func TestGuestRecordNamesAFileOnOverlayfs(t *testing.T) {
	recordInGuests(t, func(t *testing.T, g *testenv.Guest) {
		g.LoadModule("overlay")
		g.Run(`mkdir layers merged; mount -t tmpfs none layers; mkdir layers/lower layers/upper layers/work; touch layers/lower/program
			mount -t overlay -o lowerdir=layers/lower,upperdir=layers/upper,workdir=layers/work none merged
			cat subject >merged/program; chmod +x merged/program
			gperf record -F 99 merged/program burn 300; umount merged layers`).OK(t)
		wantWholeStacks(t, profileOf(t, g.Get("perf.data")))
	})
}

func TestGuestRecordNamesBPFPrograms(t *testing.T) {
	const record = "gperf record -F 99 --call-graph fp "
	recordInGuests(t, func(t *testing.T, g *testenv.Guest) {
		// With /proc/kcore, perf files code that appears later under the kernel.
		g.Run("grep -w _text /proc/kallsyms -m1 >kallsyms").OK(t)
		for when, script := range map[string]string{
			"during": record + "./subject load-bpf 1 run-bpf 400",
			"before": "rm -f perf.data; ./subject load-bpf 1 say ready await perf.data run-bpf 400 >said &\n" +
				"until grep -q ready said; do sleep 0.1; done; " + record + "-p $!",
		} {
			g.Run(script).OK(t)
			name := regexp.MustCompile(`bpf_prog_[0-9a-f]{16}_multiplier`).FindString(guestPerfScript(t, g, "--kallsyms kallsyms -G -F ip,sym"))
			if name == "" || samplesUnder(profileOf(t, g.Get("perf.data")), name) == 0 {
				t.Errorf("loaded %s the run: perf calls the program %q, and gperf does not", when, name)
			}
			if header := g.Run("perf report --header-only -I").OK(t).Stdout; !strings.Contains(header, "bpf_prog_info") {
				t.Errorf("loaded %s the run: the header lacks the program:\n%s", when, header)
			}
		}
	})
}

func TestGuestRecordNeverFeedsItself(t *testing.T) {
	recordInGuests(t, func(t *testing.T, g *testenv.Guest) {
		result := g.Run(`echo $$; exec gperf record -a -e 'syscalls:sys_enter_*write*,sched:sched_switch,lock:*,` + subjectCall + `' \
			./subject calls 500 say hello sleep 300`).OK(t)
		own := strings.Fields(result.Stdout)[0]
		calls := 0
		for line := range strings.Lines(guestPerfScript(t, g, "-G -F trace:pid,event,trace")) {
			switch fields := strings.Fields(line); {
			case fields[0] == own:
				t.Fatalf("gperf recorded itself: %s", line)
			case fields[1] == subjectCall+":" && regexp.MustCompile(`pid: 0x0000000[01]$`).MatchString(strings.TrimSpace(line)):
				calls++
			case fields[1] == "lock:contention_begin:" && !regexp.MustCompile(`0xff\w+ \(flags=[A-Z|]*\)`).MatchString(line):
				t.Errorf("a damaged lock event: %s", line)
			}
		}
		if _, lost := recordSummary(t, result); calls != 500 || lost != 0 {
			t.Errorf("%d of 500 calls are intact, and %d samples lost", calls, lost)
		}
	})
}

func TestGuestRecordTargets(t *testing.T) {
	const record = "gperf record -e " + subjectCall
	recordInGuests(t, func(t *testing.T, g *testenv.Guest) {
		defer g.Run("rmdir /sys/fs/cgroup/recorded")
		for _, script := range []string{
			record + " -C 1 sh -c 'taskset 1 ./subject calls 5; taskset 2 ./subject calls 20'",
			"echo +pids >/sys/fs/cgroup/cgroup.subtree_control; mkdir /sys/fs/cgroup/recorded\n" + record + " -G recorded sh -c '" +
				"./subject calls 5; echo $$ >/sys/fs/cgroup/recorded/cgroup.procs; ./subject calls 20'",
			"rm perf.data; ./subject await perf.data calls 5 & su nobody -c 'exec ./subject say ready await perf.data calls 20' >said &\n" +
				"until grep -q ready said; do sleep 0.1; done; " + record + " -u nobody",
		} {
			result := g.Run(script).OK(t)
			if got := guestPerfScript(t, g, "-G -F comm,ip,sym"); len(regexp.MustCompile(`subject +\w+ syscall\n`).FindAllString(got, -1)) != 20 || strings.Count(got, "\n") != 20 {
				t.Errorf("want 20 named calls from %v\ngot %s", result, got)
			}
		}
	})
}

func TestGuestRecordAsOrdinaryUser(t *testing.T) {
	recordInGuests(t, func(t *testing.T, g *testenv.Guest) {
		asNobody := func(command string) testenv.Result { return g.Run("su nobody -c '" + command + "'") }
		wantMessage(t, asNobody("gperf record true"), 1, "perf_event_paranoid is 3", "sysctl kernel.perf_event_paranoid=2")
		g.Run("sysctl kernel.perf_event_paranoid=2").OK(t)
		wantMessage(t, asNobody("gperf record -a true"), 1, "sysctl kernel.perf_event_paranoid=0", "CAP_PERFMON")
		wantMessage(t, asNobody("gperf record -e cpu-clock:k true"), 1, "sysctl kernel.perf_event_paranoid=1")
		wantMessage(t, asNobody("gperf record -p 1"), 1, "process 1 belongs to another user")
		wantMessage(t, asNobody("gperf record -e sched:sched_switch true"), 1, "tracepoints need root")
		// Without any allowance of its own, the rings shrink to the sysctl's.
		wantMessage(t, asNobody("ulimit -l 0; gperf record -F 99 ./subject burn 400"), 0, "user space only")
		wantWholeStacks(t, profileOf(t, g.Get("perf.data")))
		if script := guestPerfScript(t, g, "-f -F event,ip,sym"); !strings.Contains(script, "cpu-clock:u") || !strings.Contains(script, "main") {
			t.Errorf("perf shows %s", script)
		}
	})
}

func TestGuestRecordMountsTracefs(t *testing.T) {
	recordInGuests(t, func(t *testing.T, g *testenv.Guest) {
		result := g.Run("unshare -m sh -c 'umount /sys/kernel/tracing && gperf record -e " + subjectCall + " ./subject calls 3'").OK(t)
		if samples, _ := recordSummary(t, result); samples != 3 {
			t.Error(result)
		}
	})
}

func TestGuestRecordReportsThrottling(t *testing.T) {
	recordInGuests(t, func(t *testing.T, g *testenv.Guest) {
		g.Run("sysctl kernel.perf_event_max_sample_rate=100").OK(t)
		wantMessage(t, g.Run("gperf record --call-graph none -e cpu-clock,task-clock/period=100000/ ./subject burn 200"), 0,
			"sampled at 100 Hz", "the kernel throttled sampling")
	})
}

func TestGuestRecordReportsKprobeMisses(t *testing.T) {
	recordInGuests(t, func(t *testing.T, g *testenv.Guest) {
		defer g.Run("echo >/sys/kernel/tracing/kprobe_events")
		// The second probe is in the code that records a hit of the first. Both
		// lie past the entry hook, whose size depends on the kernel.
		result := g.Run(`cd /sys/kernel/tracing
			for probe in 'p:nested/outer __x64_sys_getpgid' 'p:nested/inner perf_output_sample'; do
				echo "$probe+9" >>kprobe_events || echo "$probe+5" >>kprobe_events
			done 2>/dev/null
			cd /work; gperf record -e nested:outer -e nested:inner ./subject calls 7`)
		wantMessage(t, result, 0, "nested:inner: the kernel skipped", "7 samples")
	})
}

func TestGuestRecordNamesItsOwnBPFProgram(t *testing.T) {
	object := testenv.CompileBPF(t, `
		static __attribute__((noinline)) long a_helper_with_a_long_name(long n) {
			volatile long sum = n;
			for (int i = 0; i < 5000; i++) sum *= 3;
			return sum;
		}
		__attribute__((section("syscalls:sys_enter_getpgid"))) int slow(long *args) { return a_helper_with_a_long_name(args[2]) == 5; }
		__attribute__((section("license"))) char terms[] = "Dual MIT/GPL";`)
	recordInGuests(t, func(t *testing.T, g *testenv.Guest) {
		g.Put(object)
		g.Run("gperf record --call-graph fp -e prog.o -e cpu-clock/freq=200/ ./subject calls 10000").OK(t)
		name := regexp.MustCompile(`bpf_prog_[0-9a-f]{16}_a_helper_with_a_long_name`).FindString(guestPerfScript(t, g, "-G -F ip,sym"))
		if name == "" || samplesUnder(profileOf(t, g.Get("perf.data")), name) == 0 {
			t.Errorf("perf calls the function %q, and gperf does not", name)
		}
	})
}

func TestGuestRecordReportsHotplug(t *testing.T) {
	const online = "/sys/devices/system/cpu/cpu1/online"
	recordInGuests(t, func(t *testing.T, g *testenv.Guest) {
		wantMessage(t, g.Run("gperf record -a -e cpu-clock:u -F 10 sh -c 'echo 0 >"+online+"'; echo 1 >"+online), 0, "CPUs [1] went offline or came online")
		if result := g.Run("gperf record -a -e cpu-clock:u -F 10 true").OK(t); strings.Contains(result.Stderr, "offline") {
			t.Error(result)
		}
	})
}
