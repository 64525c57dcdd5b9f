//go:build linux

package e2e

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gperf/internal/testenv"
)

const (
	guestByteCopy = "dd if=/dev/zero of=/dev/null bs=1 status=none count="
	// noProbesLeft prints what is left of probes, lasting or not.
	noProbesLeft = `cat /sys/kernel/tracing/kprobe_events /sys/kernel/tracing/uprobe_events
		mount -t debugfs none /sys/kernel/debug 2>/dev/null; cat /sys/kernel/debug/kprobes/list`
)

func checkNoProbes(t *testing.T, g *testenv.Guest) {
	t.Helper()
	if left := g.Run(noProbesLeft).OK(t).Stdout; left != "" {
		t.Errorf("probes are left:\n%s", left)
	}
}

func TestBPFHalfOfReads(t *testing.T) {
	object := bpfObject(t, "half", `
		u64 calls;
		SEC("half=ksys_read") int half(void *ctx) { return calls++ & 1; }`)
	testenv.Guests(t, func(t *testing.T, g *testenv.Guest) {
		g.Put(object)
		if result := g.Run("gperf record -e half.o " + guestByteCopy + "1000").OK(t); !strings.HasSuffix(result.Stderr, "500 samples, 0 lost\n") {
			t.Errorf("want 500 samples from %v", result)
		}
		checkNoProbes(t, g)

		perf := func(args string) string {
			result := g.Run("perf " + args).OK(t)
			if result.Stderr != "" {
				t.Errorf("a warning from %v", result)
			}
			return result.Stdout
		}
		if names := strings.Fields(perf("evlist | grep -v ^#")); !slices.Equal(names, []string{"perf_bpf_probe:half"}) {
			t.Errorf("perf evlist gives %q", names)
		}
		if report := perf("report --stdio --no-children -g none"); !strings.Contains(report, "Samples: 500  of event 'perf_bpf_probe:half'") {
			t.Errorf("perf report gives:\n%s", report)
		}
		script := perf("script")
		if count := len(regexp.MustCompile(`perf_bpf_probe:half: \(ffff[0-9a-f]+\)\n`).FindAllString(script, -1)); count != 500 {
			t.Errorf("perf script shows %d samples", count)
		}
		var kernelStack []string
		first, _, _ := strings.Cut(script, "\n\n")
		for _, frame := range regexp.MustCompile(`(\w+)\+0x\w+ \(\[kernel`).FindAllStringSubmatch(first, -1) {
			kernelStack = append(kernelStack, frame[1])
		}
		if len(kernelStack) < 3 || kernelStack[0] != "ksys_read" || !slices.Contains(kernelStack, "do_syscall_64") {
			t.Fatalf("perf's stack is %q", kernelStack)
		}
		recording := g.Get("perf.data")
		profile, _ := reportProfile(t, "-i", recording)
		for _, sample := range profile.Sample {
			for depth, want := range kernelStack {
				if got := sample.Location[depth].Line[0].Function.Name; got != want {
					t.Errorf("frame %d is %s, but perf has %s", depth, got, want)
				}
			}
		}
		output := t.TempDir() + "/half.pb.gz"
		testenv.Run(t, testenv.Gperf(t), "report", "-i", recording, "-o", output).OK(t)
		top := testenv.Run(t, "go", "tool", "pprof", "-top", output).OK(t).Stdout
		if !regexp.MustCompile(`500 +100% +100% +500 +100% +ksys_read`).MatchString(top) || !strings.Contains(top, "do_syscall_64") {
			t.Errorf("pprof gives:\n%s", top)
		}
	})
}

func TestBPFKernelSections(t *testing.T) {
	subject := probeSubject(t, "gcc", "-O2", "-g")
	perfStyle := bpfObject(t, "perf", `
		SEC("args=vfs_read count file->f_flags:x32 name=file->f_path.dentry->d_name.name:string")
		int args(void *ctx, int err, long count) { return !err && count == 1; }
		SEC("regs=ksys_read size=%dx:u16 $arg1") int regs(void *ctx, int err, long size, long fd) { return size == 1 && fd == 0; }
		SEC("perf_bpf_probe:back=ksys_read%return $retval:s64") int back(void *ctx, int err, long result) { return result == 1; }
		SEC("all=ksys_write $params") int all(void *ctx, int err, long fd, long buf, long count) { return count == 1; }
		SEC("note;force=no;inlines=no;maps=ksys_write") int prefixed(struct pt_regs *ctx) { return PT_REGS_PARM3(ctx) == 1; }
		SEC("glob=vfs_[rw][er][ai][dt]*") int glob(struct pt_regs *ctx) { return PT_REGS_PARM3(ctx) == 1; }
		`+keepAll("version=sys_sync", "module=brd;disk=brd_submit_bio bio->bi_iter.bi_size", "sched:sched_process_exe?"))
	libbpfStyle := bpfObject(t, "libbpf", `
		#include <linux/types.h>
		#include <linux/bpf.h>
		#define __VMLINUX_H__
		struct pt_regs { unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, flags, sp, ss; };
		#include <bpf/bpf_helpers.h>
		#include <bpf/bpf_tracing.h>
		#include <bpf/bpf_core_read.h>
		struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 65536); } ring SEC(".maps");
		`+perfArray+` out SEC(".maps");
		SEC("kprobe/ksys_write") int BPF_KPROBE(entry, int fd, void *buf, long count) { return count == 1; }
		SEC("kretprobe/ksys_write") int BPF_KRETPROBE(leave, long result) { return result == 1; }
		SEC("ksyscall/write") int BPF_KSYSCALL(call, int fd, void *buf, long count) { return count == 1; }
		SEC("kretsyscall/sync") int synced(void *ctx) { return 1; }
		SEC("tracepoint/syscalls/sys_enter_sync") int long_form(void *ctx) { return 1; }
		SEC("tp/syscalls/sys_exit_sync") int short_form(void *ctx) { return 1; }
		SEC("uprobe//work/subject:serve") int served(void *ctx) { return 1; }
		SEC("uretprobe/./subject:serve") int BPF_KRETPROBE(total, long result) { return result == 150; }
		SEC("usdt/./subject:shop:sold") int sold(void *ctx) { return 1; }
		#define SAY(text) { char said[] = text; bpf_perf_event_output(ctx, &out, BPF_F_CURRENT_CPU, said, sizeof(said)); }
		SEC("raw_tp/sys_enter") int raw(__u64 *ctx) { if (ctx[1] == 162) SAY("raw tracepoint"); return 0; }
		SEC("tp_btf/sys_enter") int typed(__u64 *ctx) { if (ctx[1] == 162) SAY("typed tracepoint"); return 0; }
		SEC("fentry/ksys_sync") int before(void *ctx) { char said[] = "function entry"; bpf_ringbuf_output(&ring, said, sizeof(said), 0); return 0; }
		SEC("fexit/ksys_sync") int after(void *ctx) {
			char *said = bpf_ringbuf_reserve(&ring, 14, 0);
			if (said) { __builtin_memcpy(said, "function exit", 14); bpf_ringbuf_submit(said, 0); }
			return 0;
		}`)
	testenv.Guests(t, func(t *testing.T, g *testenv.Guest) {
		// The instruction after the tracing hook; 6.12 starts with an endbr64.
		offset := bpfObject(t, "offset", keepAll("offset=ksys_sync+"+map[string]string{"6.1": "5", "6.12": "9"}[g.Kernel]))
		g.Put(perfStyle, offset, libbpfStyle, subject, testenv.Source(t, "examples", "large_allocations.o"))
		g.LoadModule("brd")
		g.Run(`gperf record -e perf.o -e offset.o -e libbpf.o -e large_allocations.o sh -c '` + guestByteCopy + `5; /bin/sync; ./subject 1000 2000000
			dd if=/dev/ram0 of=/dev/null bs=8192 count=1 iflag=direct status=none'`).OK(t)
		recording := g.Get("perf.data")
		events := readBPFEvents(t, recording)
		events.wantMatch(t, "perf_bpf_probe:args", `^count=1 f_flags=0x8000 name="zero"$`, 5)
		events.wantMatch(t, "perf_bpf_probe:regs", `^size=1 arg2=0x0$`, 5)
		events.wantMatch(t, "perf_bpf_probe:back", `^arg1=1$`, 5)
		events.wantMatch(t, "perf_bpf_probe:all", `^fd=1 buf=0x\w+ count=1$`, 5)
		events.wantMatch(t, "perf_bpf_probe:disk", `^bi_size=8192$`, 1)
		events.wantMatch(t, "sched:sched_process_exec", `^filename=./subject pid=\d+ old_pid=\d+$`, 1)
		events.want(t, "perf_bpf_probe:sold", "arg1=-3 arg2=100 arg3=9")
		events.want(t, "perf_bpf_probe:large_malloc", "bytes=2000000")
		for name, count := range map[string]int{"maps": 5, "glob": 10, "version": 1, "offset": 1, "entry": 5, "leave": 5, "call": 5, "synced": 1, "served": 4, "total": 1} {
			events.wantCount(t, "perf_bpf_probe:"+name, count)
		}
		events.wantCount(t, "syscalls:sys_enter_sync", 1)
		events.wantCount(t, "syscalls:sys_exit_sync", 1)
		events.wantMatch(t, "out", `^"(raw|typed) tracepoint"`, 2)
		events.wantMatch(t, "ring", `^"function (entry|exit)"`, 2)
		script := g.Run("perf script -G").OK(t)
		for _, pattern := range []string{`count=1 f_flags=0x8000 name="zero"`, `back: \(ffff\w+ <- ffff\w+\) arg1=1`, `arg1=-3 arg2=100`, `sync +\d+ .* ring:`, `filename=./subject`} {
			if !regexp.MustCompile(pattern).MatchString(script.Stdout) || script.Stderr != "" {
				t.Errorf("want %q and no warning from %v", pattern, script)
			}
		}
		checkNoProbes(t, g)
	})
}

// The programs are perf's own, under the GPL, so they are compiled where Debian puts them.
func TestBPFPerfExamples(t *testing.T) {
	var objects []string
	for _, name := range []string{"5sec", "etcsnoop", "hello"} {
		source, err := os.ReadFile("/usr/share/doc/linux-perf/examples/bpf/" + name + ".c")
		if err != nil {
			testenv.Missing(t, "Debian's linux-perf has not installed its examples: %v", err)
		}
		objects = append(objects, bpfObject(t, name, string(source), "-D__NR_CPUS__=1"))
	}
	testenv.Guests(t, func(t *testing.T, g *testenv.Guest) {
		g.Put(objects...)
		g.Run(`gperf record -e 5sec.o -e etcsnoop.o -e hello.o sh -c '/bin/sleep 5 & /bin/sleep 4.9 & /bin/sleep 0.1
			/bin/cat /etc/passwd /proc/version; sh -c "/bin/cat /etc/absent"; wait'`).OK(t)
		events := readBPFEvents(t, g.Get("perf.data"))
		events.want(t, "perf_bpf_probe:hrtimer_nanosleep", "rqtp=5000000000")
		events.wantMatch(t, "__augmented_syscalls__", `"/etc/passwd"`, 1)
		events.wantMatch(t, "__augmented_syscalls__", `"/etc/absent"`, 1)
		events.wantMatch(t, "__augmented_syscalls__", `/proc`, 0)
		if said := events["__bpf_stdout__"]; len(said) < 3 || !strings.Contains(said[0], "Hello, world") {
			t.Errorf("hello.c said %q", said)
		}
	})
}

func TestBPFFullRing(t *testing.T) {
	const calls = 3000
	always := bpfObject(t, "always", `
		SEC("nospace=ksys_write") int nospace(void *ctx) { return -28; }
		SEC("even=ksys_write") int even(void *ctx) { return 2; }
		SEC("wide=ksys_write") long wide(void *ctx) { return 1L << 32; }`)
	rich := bpfObject(t, "rich", perfArray+` rich SEC(".maps");
		char payload[3000] = "rich";
		SEC("syscalls:sys_enter_write") int write(void *ctx) {
			return bpf_perf_event_output(ctx, &rich, BPF_F_CURRENT_CPU, payload, sizeof(payload));
		}`)
	testenv.Guests(t, func(t *testing.T, g *testenv.Guest) {
		g.Put(always, rich)
		g.Run("gperf record -e always.o " + guestByteCopy + "100").OK(t)
		events := readBPFEvents(t, g.Get("perf.data"))
		for _, name := range []string{"nospace", "even", "wide"} {
			events.wantCount(t, "perf_bpf_probe:"+name, 100)
		}

		// The workload stops gperf, so that the rings are sure to fill.
		summary := g.Run("gperf record -m 1 -e rich.o sh -c 'kill -STOP $PPID; " + guestByteCopy + "3000; kill -CONT $PPID'").OK(t).Stderr
		events = readBPFEvents(t, g.Get("perf.data"))
		kept, plain := len(events["rich"]), len(events["syscalls:sys_enter_write"])
		fallbacks, lost := numberIn(t, summary, `(\d+) fallback`), numberIn(t, summary, `(\d+) lost`)
		if kept == 0 || plain == 0 || kept+plain+lost != calls || kept+fallbacks != calls {
			t.Errorf("%d rich, %d plain, %d lost and %d fallbacks do not account for %d calls", kept, plain, lost, fallbacks, calls)
		}
		t.Logf("%d rich + %d plain + %d lost", kept, plain, lost)
	})
}

// startRecording defines a shell function that starts gperf record in the
// background on a workload, which waits for a line on the pipe NAME.go and
// then runs its command. It returns once the workload runs.
const startRecording = `start() {
	name=$1 command=$2; shift 2
	mkfifo $name.up $name.go
	gperf record -o $name.data "$@" sh -c ": >$name.up; read line <$name.go; $command" 2>$name.err &
	cat $name.up
}
`

func TestBPFGoodNeighbour(t *testing.T) {
	subject := probeSubject(t, "gcc", "-O2", "-static")
	object := bpfObject(t, "prog", `
		SEC("syscalls:sys_enter_write") int drop(void *ctx) { return 0; }
		SEC("same=ksys_write") int same(struct pt_regs *ctx) { return PT_REGS_PARM3(ctx) == 1; }
		`+keepAll("exec=./subject;served=serve", "back=ksys_sync%return"))
	testenv.Guests(t, func(t *testing.T, g *testenv.Guest) {
		g.Put(object, subject)
		// The first run covers every task, the second only its own.
		result := g.Run(startRecording + `
			start all "" -a -e prog.o
			start own "` + guestByteCopy + `30" -e prog.o -e 'kprobe:ksys_write count' --filter 'count == 1'
			perf stat -x, -e syscalls:sys_enter_write ` + guestByteCopy + `200
			echo >own.go; wait $!; echo >all.go; wait`).OK(t)
		if counted := numberIn(t, result.Stderr, `(\d+),,syscalls:sys_enter_write`); counted != 200 {
			t.Errorf("perf stat counted %d of 200 hits", counted)
		}
		own, all := readBPFEvents(t, g.Get("own.data")), readBPFEvents(t, g.Get("all.data"))
		own.wantCount(t, "perf_bpf_probe:same", 30)
		own.wantMatch(t, "kprobe:ksys_write", "^count=1$", 30)
		all.wantCount(t, "syscalls:sys_enter_write", 0)
		if count := len(all["perf_bpf_probe:same"]); count < 230 {
			t.Errorf("the system-wide run kept %d of at least 230 writes", count)
		}
		checkNoProbes(t, g)

		g.Run(startRecording + `
			start killed "" -e prog.o -e kretprobe:ksys_read -e uprobe:./subject:serve
			test -n "$(` + noProbesLeft + `)" || exit 1
			kill -9 $!; wait
			for try in $(seq 600); do test -z "$(` + noProbesLeft + `)" && break; sleep 0.1; done`).OK(t)
		checkNoProbes(t, g)
	})
}

func TestBPFFramesAreNamed(t *testing.T) {
	object := bpfObject(t, "spin", `
		volatile u64 sink;
		static long turn(u64 i, void *unused) { for (int j = 0; j < 50; j++) sink += j; return 0; }
		SEC("syscalls:sys_enter_write") int spinner(void *ctx) { bpf_loop(20000, turn, 0, 0); return 0; }`)
	testenv.Guests(t, func(t *testing.T, g *testenv.Guest) {
		g.Put(object)
		g.Run("gperf record -e cpu-clock --call-graph fp -e spin.o " + guestByteCopy + "100").OK(t)
		name := regexp.MustCompile(`bpf_prog_[0-9a-f]{16}_(spinner|turn)\b`)
		for _, tool := range []string{"perf", "gperf"} {
			if script := g.Run(tool + " script -F ip,sym").OK(t).Stdout; !name.MatchString(script) {
				t.Errorf("%s names no frame after the program:\n%.2000s", tool, script)
			}
		}
	})
}

func TestLastingProbes(t *testing.T) {
	subject := probeSubject(t, "gcc", "-O2", "-g", "-static")
	object, forced := bpfObject(t, "taken", keepAll("taken=ksys_sync")), bpfObject(t, "forced", keepAll("force=yes;taken=ksys_sync"))
	// The first probe is created before the second is refused.
	halfway := bpfObject(t, "halfway", keepAll("good=ksys_read", "bad=ksys_read+1"))
	testenv.Guests(t, func(t *testing.T, g *testenv.Guest) {
		g.Put(subject, object, forced, halfway)
		t.Cleanup(func() { g.Run("echo >/sys/kernel/tracing/kprobe_events; echo >/sys/kernel/tracing/uprobe_events") })
		fails := func(script string, wants ...string) {
			t.Helper()
			result := g.Run(script)
			for _, want := range wants {
				if result.Status != 1 || !strings.Contains(result.Stderr, want) {
					t.Errorf("want status 1 and %q from %v", want, result)
				}
			}
		}
		fails("gperf record -e halfway.o true", `section "bad=ksys_read+1"`, "inside an instruction")
		fails("gperf probe -a ksys_read -a ksys_write+1", "inside an instruction")
		checkNoProbes(t, g)

		listed := g.Run(`set -e
			gperf probe -a 'ksys_write count' -a 'ksys_write%return $retval:s32' -a perf_bpf_probe:taken=ksys_sync
			mv subject 'my subject'
			gperf probe -x './my subject' serve delta 'order->label' 'order->limits->level'
			gperf probe --list`).OK(t).Stdout
		for _, want := range []string{"probe:ksys_write ", "probe:ksys_write__return", "perf_bpf_probe:taken", "probe_my_subject:serve"} {
			if !strings.Contains(listed, want) {
				t.Errorf("no %q in:\n%s", want, listed)
			}
		}
		fails("gperf record -e taken.o true", "the probe exists", "gperf probe --del perf_bpf_probe:taken", "force=yes")
		fails("gperf probe ksys_write", "the probe exists", "--force")
		g.Run(`gperf record -e forced.o -e 'probe:*' -e 'probe_my*:*' sh -c '` + guestByteCopy + `3; /bin/sync; "./my subject"'`).OK(t)
		events := readBPFEvents(t, g.Get("perf.data"))
		events.wantCount(t, "perf_bpf_probe:taken", 1)
		events.wantMatch(t, "probe:ksys_write", "^count=1$", 3)
		events.wantMatch(t, "probe:ksys_write__return", "^arg1=1$", 3)
		events.wantMatch(t, "probe_my_subject:serve", `^delta=-2 label="tea" level=17$`, 1)

		fails("su nobody -c 'gperf probe --del taken'", "no permission", "root")
		g.Run("gperf probe --del taken --del 'probe*:*'").OK(t)
		checkNoProbes(t, g)
	})
}

func TestBPFOnARM64(t *testing.T) {
	g := testenv.OneGuest(t, testenv.ARM64)
	source, err := os.ReadFile(testenv.Source(t, "probe", "testdata", "subject.c"))
	if err != nil {
		t.Fatal(err)
	}
	g.Put(testenv.CompileARM64(t, "subject.c", string(source), "-O2", "-g", "-static"), bpfObject(t, "prog", `
		SEC("write=ksys_write fd count") int write(void *ctx, int err, long fd, long count) { return count == 1; }
		SEC("back=ksys_write%return $retval:s64") int back(void *ctx, int err, long result) { return result == 1; }
		`+keepAll("exec=./subject;line=serve:3 total order->limits->floor", "usdt/./subject:shop:sold")))
	g.Run("gperf record -e prog.o -e page-faults/period=1/ --filter 'period == 2 || addr == 1' sh -c '" + guestByteCopy + "2; ./subject'").OK(t)
	events := readBPFEvents(t, g.Get("perf.data"))
	events.want(t, "perf_bpf_probe:write", "fd=1 count=1", "fd=1 count=1")
	events.want(t, "perf_bpf_probe:back", "arg1=1", "arg1=1")
	events.want(t, "perf_bpf_probe:line", "total=100 floor=-2", "total=99 floor=-2", "total=98 floor=-2", "total=150 floor=0")
	events.want(t, "perf_bpf_probe:keep1", "arg1=-1 arg2=100 arg3=9")
	events.wantCount(t, "page-faults", 0)
}

// Fourteen shells wait at once, which is more than the kernel follows by default.
func TestBPFManyPendingReturns(t *testing.T) {
	object := bpfObject(t, "prog", keepAll("back=kernel_wait4%return"))
	g := testenv.OneGuest(t, "6.1")
	g.Put(object)
	// This probe is what a run leaves if it dies together with its guard.
	g.Run(`echo 'p:gperf_4194000_ab/p0 ksys_sync' >>/sys/kernel/tracing/kprobe_events
		gperf record -e prog.o -e kretprobe:kernel_wait4 sh -c 'nest() { test $1 = 0 && sleep 1 || (nest $(($1 - 1)); :); :; }; nest 14'`).OK(t)
	events := readBPFEvents(t, g.Get("perf.data"))
	if all, kept := len(events["kprobe:kernel_wait4__return"]), len(events["perf_bpf_probe:back"]); all < 14 || kept != all {
		t.Errorf("the program saw %d of %d returns", kept, all)
	}
	checkNoProbes(t, g)
}

func TestBPFTooManyPrograms(t *testing.T) {
	g := testenv.OneGuest(t, "6.1")
	g.Put(bpfObject(t, "prog", keepAll(slices.Repeat([]string{"syscalls:sys_enter_sync"}, 65)...)))
	wantRefusal(t, g.Run("gperf record -e prog.o true"), "as many programs as the kernel allows")
}
