//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gperf/internal/testenv"
)

// bpfObject compiles source against gperf's header, to a file called name.o.
func bpfObject(t *testing.T, name, source string, flags ...string) string {
	t.Helper()
	if !strings.Contains(source, "#include") {
		source = "#include <gperf.h>\n" + source
	}
	if !strings.Contains(source, "license") {
		source += "\nchar LICENSE[] SEC(\"license\") = \"GPL\";\n"
	}
	built := testenv.CompileBPF(t, source, append(flags, "-I"+testenv.Source(t, "internal", "bpfcc", "include"))...)
	path := filepath.Join(filepath.Dir(built), name+".o")
	if err := os.Rename(built, path); err != nil {
		t.Fatal(err)
	}
	return path
}

// keepAll returns a program for each section that keeps every event.
func keepAll(sections ...string) string {
	var source strings.Builder
	for i, section := range sections {
		source.WriteString("SEC(" + strconv.Quote(section) + ") int keep" + strconv.Itoa(i) + "(void *ctx) { return 1; }\n")
	}
	return source.String()
}

const perfArray = `struct { __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY); __uint(key_size, 4); __uint(value_size, 4); }`

// probeSubject builds the program that uprobe tests probe.
func probeSubject(t *testing.T, compiler string, flags ...string) string {
	t.Helper()
	source, err := os.ReadFile(testenv.Source(t, "probe", "testdata", "subject.c"))
	if err != nil {
		t.Fatal(err)
	}
	return testenv.Compile(t, compiler, "subject.c", string(source), flags...)
}

// bpfEvents holds, by event, the text of each sample in time order.
type bpfEvents map[string][]string

var (
	scriptEventLine = regexp.MustCompile(`^\s*(\S+): ?(.*)$`)
	probeAddresses  = regexp.MustCompile(`^\([0-9a-f]+( <- [0-9a-f]+)?\) ?`)
)

// readBPFEvents reads a recording. The addresses that start a probe's text are left out.
func readBPFEvents(t *testing.T, recording string) bpfEvents {
	t.Helper()
	events := bpfEvents{}
	for line := range strings.Lines(testenv.Run(t, testenv.Gperf(t), "script", "-i", recording, "-F", "event,trace,bpf-output").OK(t).Stdout) {
		if parts := scriptEventLine.FindStringSubmatch(strings.TrimRight(line, " \n")); parts != nil {
			events[parts[1]] = append(events[parts[1]], probeAddresses.ReplaceAllString(strings.TrimSpace(parts[2]), ""))
		}
	}
	return events
}

func (e bpfEvents) want(t *testing.T, event string, texts ...string) {
	t.Helper()
	if !slices.Equal(e[event], texts) {
		t.Errorf("%s: got %q, want %q", event, e[event], texts)
	}
}

func (e bpfEvents) wantCount(t *testing.T, event string, count int) {
	t.Helper()
	if len(e[event]) != count {
		t.Errorf("%s: got %d samples, want %d", event, len(e[event]), count)
	}
}

// wantMatch checks that the event has count samples that fit a pattern.
func (e bpfEvents) wantMatch(t *testing.T, event, pattern string, count int) {
	t.Helper()
	fits := regexp.MustCompile(pattern).MatchString
	if got := len(slices.DeleteFunc(slices.Clone(e[event]), func(text string) bool { return !fits(text) })); got != count {
		t.Errorf("%s: %d samples fit %q, want %d; the first are %q", event, got, pattern, count, e[event][:min(len(e[event]), 8)])
	}
}

// recordBPF runs gperf record on this machine, and returns the file too.
func recordBPF(t *testing.T, args ...string) (bpfEvents, testenv.Result, string) {
	t.Helper()
	testenv.BPF(t)
	recording := filepath.Join(t.TempDir(), "perf.data")
	result := testenv.Run(t, testenv.Gperf(t), append([]string{"record", "-o", recording}, args...)...).OK(t)
	return readBPFEvents(t, recording), result, recording
}

// numberIn returns the number that a pattern's group finds in text.
func numberIn(t *testing.T, text, pattern string) int {
	t.Helper()
	parts := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if parts == nil {
		t.Fatalf("nothing fits %q in:\n%s", pattern, text)
	}
	number, _ := strconv.Atoi(parts[1])
	return number
}

// byteCopy reads one byte at a time, count times.
func byteCopy(count int) []string {
	return []string{"dd", "if=/dev/zero", "of=/dev/null", "bs=1", "status=none", "count=" + strconv.Itoa(count)}
}

func TestBPFUprobeArguments(t *testing.T) {
	for _, build := range [][]string{{"gcc", "-O2", "-g"}, {"gcc", "-O0", "-gdwarf-4", "-no-pie"}, {"clang", "-O2", "-gdwarf-5"}} {
		t.Run(strings.Join(build, ""), func(t *testing.T) {
			t.Parallel()
			subject := probeSubject(t, build[0], build[1:]...)
			object := bpfObject(t, "arguments", `
				#define AT "exec=`+subject+`;"
				SEC(AT "args=serve delta order->id order->limits->floor")
				int args(void *ctx, int err, long delta, long id, long floor) { return !err && delta == -1 && id == 7 && floor == -2; }
				SEC(AT "fault=serve delta order->limits->floor")
				int fault(void *ctx, int err, long delta, long floor) { return err == 1 && delta == 0 && floor == 0; }
				SEC(AT "fields=serve order->label who=order->owner:string order->price order->limits->level order->limits->steps[2] delta:x8")
				int fields(void *ctx) { return 1; }
				SEC(AT "result=serve%return value=$retval:s64")
				int result(void *ctx, int err, long value) { return value == 150; }
				`+keepAll("exec="+subject+";line=serve:3 total", "exec="+subject+";file=subject.c:32 total",
				"exec="+subject+";copies=tally", "exec="+subject+";glob=ser?e", "uprobe/"+subject+":serve", "uretprobe/"+subject+":announce"))
			events, result, _ := recordBPF(t, "-e", object, subject)
			events.want(t, "perf_bpf_probe:args", "delta=-1 id=7 floor=-2")
			events.want(t, "perf_bpf_probe:fault", "delta=50 floor=0")
			events.wantMatch(t, "perf_bpf_probe:fields", `^label="tea" who="ada" price=100 level=17 steps=12 delta=0x(0|ff|fe)$`, 3)
			events.want(t, "perf_bpf_probe:result", "value=150")
			events.want(t, "perf_bpf_probe:line", "total=100", "total=99", "total=98", "total=150")
			events.want(t, "perf_bpf_probe:file", "total=100", "total=99", "total=98", "total=150")
			events.wantCount(t, "perf_bpf_probe:copies", 5)
			events.wantCount(t, "perf_bpf_probe:glob", 4)
			events.wantCount(t, "perf_bpf_probe:keep4", 4)
			events.wantCount(t, "perf_bpf_probe:keep5", 1)
			if !strings.Contains(result.Stderr, "only the first 3 of its 6 arguments") {
				t.Errorf("no warning of extra arguments in %v", result)
			}
		})
	}
}

func TestBPFMarker(t *testing.T) {
	t.Parallel()
	subject := probeSubject(t, "gcc", "-O2")
	object := bpfObject(t, "marker", `
		#include <linux/types.h>
		#include <stdbool.h>
		#include <linux/bpf.h>
		#include <asm/ptrace.h>
		#include <bpf/usdt.bpf.h>
		SEC("usdt/`+subject+`:shop:sold")
		int BPF_USDT(sold, int change, long price, int constant) { return change == -1 && price == 100 && constant == 9; }`)
	events, _, _ := recordBPF(t, "-e", object, subject)
	events.want(t, "perf_bpf_probe:sold", "arg1=-1 arg2=100 arg3=9")
}

func TestBPFMapsAndTerms(t *testing.T) {
	t.Parallel()
	object := bpfObject(t, "terms", `
		struct old { u32 type, key, value, entries, flags, inner, node; };
		struct old SEC("maps") seven = { BPF_MAP_TYPE_ARRAY, 4, 2, 8 };
		struct { __uint(type, BPF_MAP_TYPE_ARRAY); __uint(max_entries, 8); __type(key, u32); __type(value, u64); } modern SEC(".maps");
		`+perfArray+` chosen SEC(".maps"), __bpf_stdout__ SEC(".maps");
		const volatile int limit = 1;
		enum { SLOW, FAST } mode;
		bool flag;
		char word[16] = "unset";
		struct task_struct { int tgid; } __relocatable;
		static u64 at(void *map, u32 index, int size) {
			void *value = bpf_map_lookup_elem(map, &index);
			return !value ? -1 : size == 2 ? *(u16 *)value : *(u64 *)value;
		}
		SEC("syscalls:sys_enter_exit_group") int check(void *ctx) {
			char text[] = "standard output";
			bpf_perf_event_output(ctx, &chosen, BPF_F_CURRENT_CPU, word, sizeof(word));
			bpf_perf_event_output(ctx, &__bpf_stdout__, BPF_F_CURRENT_CPU, text, sizeof(text));
			return at(&seven, 0, 2) == 9 && at(&seven, 7, 2) == 9 && at(&modern, 0, 8) == 1ULL << 40 && at(&modern, 2, 8) == 0 &&
				at(&modern, 3, 8) == 1ULL << 40 && at(&modern, 5, 8) == 1ULL << 40 && at(&modern, 6, 8) == 0 &&
				limit == -5 && mode == FAST && flag && bpf_get_current_task_btf()->tgid == bpf_get_current_pid_tgid() >> 32;
		}`)
	terms := "/map:seven.value[all]=0x10009,map:modern.value[0,3...5]=0x10000000000,map:chosen.event=mine," +
		"var:limit=-5,var:mode=FAST,var:flag=yes,var:word='a/b, c',call-graph=no/"
	// The shell's child has to be covered too.
	events, result, _ := recordBPF(t, "-e", "bpf-output/no-inherit,name=mine/", "-e", object+terms, "sh", "-c", "/bin/true; exit 0")
	events.wantCount(t, "syscalls:sys_enter_exit_group", 2)
	events.wantMatch(t, "mine", `^"a/b, c"`, 2)
	events.wantMatch(t, "__bpf_stdout__", `^"standard output"`, 2)
	if !strings.Contains(result.Stderr, "0x10009 is cut") {
		t.Errorf("no warning of the cut value in %v", result)
	}
}

// An object of the oldest kind: no BTF, no licence, four words for a map, and
// a version that is not this kernel's.
func TestBPFOldObject(t *testing.T) {
	t.Parallel()
	object := bpfObject(t, "old", `
		/* It has no license. */
		struct { u32 type, key, value, entries; } first SEC("maps") = { 2, 4, 4, 1 }, second SEC("maps") = { 2, 4, 4, 1 };
		int version_code SEC("version") = 0x40100;
		static __noinline int add(int *a, int *b) { return a && b ? *a + *b : 0; }
		SEC("syscalls:sys_enter_read") int sum(struct sys_enter_ctx *ctx) {
			int key = 0;
			return ctx->args[2] == add(bpf_map_lookup_elem(&first, &key), bpf_map_lookup_elem(&second, &key));
		}`, "-g0")
	events, _, _ := recordBPF(t, append([]string{"-e", object + "/map:first.value=3,map:second.value=-2/"}, byteCopy(20)...)...)
	events.wantCount(t, "syscalls:sys_enter_read", 20)
}

func TestBPFTailCallsAndPeriod(t *testing.T) {
	t.Parallel()
	object := bpfObject(t, "tail", `
		SEC("!syscalls:sys_enter_read") int one_byte(struct sys_enter_ctx *ctx) { return ctx->args[2] == 1 ? 2 : 0; }
		SEC("tp") int to_null(struct sys_enter_ctx *ctx) { return ctx->args[2] == 1; }
		struct {
			__uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 2); __uint(key_size, 4); __array(values, int(void *));
		} next SEC(".maps") = { .values = { [1] = (void *)&to_null } };
		SEC("syscalls:sys_enter_read") int reads(void *ctx) { bpf_tail_call(ctx, &next, 0); return 0; }
		SEC("tp/syscalls/sys_enter_write") int writes(void *ctx) { bpf_tail_call(ctx, &next, 1); return 0; }
		SEC("?tp/syscalls/sys_enter_close") int unloaded(long *ctx) { return *(long *)ctx[1]; }`)
	events, _, recording := recordBPF(t, append([]string{"-c", "10", "-e", object + "/map:next.value[0]=one_byte/"}, byteCopy(200)...)...)
	events.wantCount(t, "syscalls:sys_enter_read", 20)
	events.wantCount(t, "syscalls:sys_enter_write", 20)
	if profile, _ := reportProfile(t, "-i", recording); !slices.Equal(columnTotals(profile), []int64{20, 200, 20, 200}) {
		t.Errorf("samples and periods are %v, want 20 and 200 for each event", columnTotals(profile))
	}
}

// A program may use the whole of BPF's stack, as it may under other loaders.
func TestBPFNoInheritTerm(t *testing.T) {
	t.Parallel()
	object := bpfObject(t, "prog", keepAll("syscalls:sys_enter_write"))
	events, _, _ := recordBPF(t, "-e", object+"/name=all/", "-e", object+"/name=own,no-inherit/", "sh", "-c", strings.Join(byteCopy(5), " ")+"; echo")
	events.wantCount(t, "all", 6)
	events.wantCount(t, "own", 1)
}

func TestBPFFullStack(t *testing.T) {
	t.Parallel()
	subject := probeSubject(t, "gcc", "-O2", "-g")
	object := bpfObject(t, "stack", perfArray+` out SEC(".maps");
		#define FILL char text[504]; bpf_get_current_comm(text, sizeof(text)); bpf_perf_event_output(ctx, &out, BPF_F_CURRENT_CPU, text, sizeof(text));
		SEC("exec=`+subject+`;big=serve order->price delta") int big(void *ctx, int err, long price, long delta) { FILL return price + delta == 150; }
		SEC("syscalls:sys_enter_exit_group") int last(void *ctx) { FILL return 1; }
		SEC("raw_tp/sched_process_exit") int raw(void *ctx) { FILL return 0; }`)
	events, _, _ := recordBPF(t, "-e", object, subject)
	events.want(t, "perf_bpf_probe:big", "price=100 delta=50")
	events.wantCount(t, "syscalls:sys_enter_exit_group", 1)
	if len(events["out"]) < 5 {
		t.Errorf("got %d outputs, want one for each of 4 calls and for the exit", len(events["out"]))
	}
}

func TestBPFRingBufferLoss(t *testing.T) {
	t.Parallel()
	const calls = 5000
	source := `struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 65536); } ring SEC(".maps");
		char text[2000] = "payload";
		#define OUTPUT bpf_ringbuf_output(&ring, text, sizeof(text), BPF_RB_NO_WAKEUP)
		#define RESERVE(size) ({ char *p = bpf_ringbuf_reserve(&ring, size, 0); if (p) bpf_ringbuf_submit(p, BPF_RB_NO_WAKEUP); 0; })
		SEC("syscalls:sys_enter_write") int writes(struct sys_enter_ctx *ctx) { return RESULT; }`
	// The last has two sizes, and so no stamps.
	for _, returned := range []string{"OUTPUT", "(OUTPUT, 0)", "RESERVE(900)", "ctx->args[0] ? RESERVE(900) : RESERVE(8) + OUTPUT"} {
		events, result, _ := recordBPF(t, append([]string{"-e", bpfObject(t, "ring", source, "-DRESULT="+returned)}, byteCopy(calls)...)...)
		rich, plain, lost := len(events["ring"]), len(events["syscalls:sys_enter_write"]), numberIn(t, result.Stderr, `(\d+) lost`)
		if rich == 0 || rich+plain+lost != calls || returned != "OUTPUT" && plain != 0 {
			t.Errorf("returning %s: %d rich + %d plain + %d lost is not %d", returned, rich, plain, lost, calls)
		}
	}
}

func TestBPFSampleFilters(t *testing.T) {
	t.Parallel()
	const touches = 300
	subject := testenv.Compile(t, "gcc", "faults.c", `
		#include <sys/mman.h>
		int main(void) {
			char *area = mmap((void *)0x7000000000, 300 << 16, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
			madvise(area, 300 << 16, MADV_NOHUGEPAGE);
			for (int i = 0; i < 300; i++) area[i << 16] = 1;
		}`)
	inArea := "addr >= 0x7000000000, addr < 0x7010000000"
	even := bpfObject(t, "even", `SEC("perf_event") int even(struct bpf_perf_event_data *ctx) { return ctx->addr >> 16 & 1 ? 0 : 2; }`)
	for _, c := range []struct {
		args []string
		want int
	}{
		{[]string{"--filter", inArea + ", period == 1, uid == 0, pid > 0, tid != 0, ip > 0, cpu < 99999, time > 0"}, touches},
		{[]string{"--filter", "addr == 0x7000000000 || addr == 0x7000010000 || gid > 0"}, 2},
		{[]string{"--filter", "period > 1000"}, 0},
		{[]string{"--filter", inArea, "--filter", "addr & 0x30000, mem_op == na"}, touches * 3 / 4},
		{[]string{"--filter", inArea, "-e", even}, touches / 2},
	} {
		events, _, _ := recordBPF(t, slices.Concat([]string{"--call-graph", "none", "-c", "1", "-e", "page-faults"}, c.args, []string{"sh", "-c", subject + "; exit"})...)
		if got := len(events["page-faults"]); got != c.want {
			t.Errorf("%q: got %d samples, want %d", c.args, got, c.want)
		}
	}
}

func TestBPFCompilesC(t *testing.T) {
	t.Parallel()
	clang := testenv.Tool(t, "clang")
	source := saveFile(t, t.TempDir(), "my prog, née x.c", []byte(`#include <gperf.h>
		SEC("syscalls:sys_enter_read") int sized(struct sys_enter_ctx *ctx) { return ctx->args[2] == A - B && __NR_CPUS__ > 0 && LINUX_VERSION_CODE > 0; }`))
	events, _, _ := recordBPF(t, append([]string{"--clang-path", clang, "-e", source, "--clang-opt", "-DA=3 -D B=2"}, byteCopy(7)...)...)
	events.wantCount(t, "syscalls:sys_enter_read", 7)
}

func TestBPFDryRunNeedsNoPrivilege(t *testing.T) {
	t.Parallel()
	subject := probeSubject(t, "gcc", "-O2", "-g")
	object := bpfObject(t, "plan", perfArray+` out SEC(".maps");`+keepAll("reads=ksys_read count", "exec="+subject+";served=serve", "sched:sched_switch"))
	testenv.BPF(t) // for the kernel's BTF
	dir := testenv.PublicDir(t)
	result := testenv.Cmd{Dir: dir, Nobody: true}.Run(t, testenv.Gperf(t), "record", "--dry-run", "-e", object, "-e", "kprobe:vfs_write", "touch", "ran").OK(t)
	for _, want := range []string{"event perf_bpf_probe:reads", "site ksys_read count=%", "site serve in " + subject, "event sched:sched_switch",
		"map out: PerfEventArray", "event out (bpf-output)", "event kprobe:vfs_write"} {
		if !strings.Contains(result.Stdout, want) {
			t.Errorf("no %q in %v", want, result)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("a dry run left %v", left)
	}
}

func TestBPFExamples(t *testing.T) {
	t.Parallel()
	example := func(name string) string { return testenv.Source(t, "examples", name+".o") }
	// Each threshold is far above any delay, or far below the one that is made.
	const never = "/var:min_us=3000000000/"
	events, _, _ := recordBPF(t, "-e", example("slow_reads"), "dd", "if=/dev/urandom", "of=/dev/null", "bs=32M", "count=1")
	events.wantCount(t, "syscalls:sys_enter_read", 0)
	if !slices.Contains(events["syscalls:sys_exit_read"], "0x2000000") {
		t.Errorf("the slow read is not among %q", events)
	}
	events, _, _ = recordBPF(t, "-e", example("slow_reads")+never, "-e", example("syscall_latency")+never, "cat", "/etc/passwd")
	if len(events) > 0 {
		t.Errorf("fast calls were kept: %q", events)
	}
	events, _, _ = recordBPF(t, "-e", example("syscall_latency"), "sleep", "0.05")
	events.wantMatch(t, "raw_syscalls:sys_exit", `^NR (230|115) = 0$`, 1)

	dir := t.TempDir()
	inside := saveFile(t, dir, "inside", nil)
	events, _, _ = recordBPF(t, "-e", example("opened_files")+"/var:prefix='"+dir[:min(len(dir), 63)]+"'/", "sh", "-c", "cat /etc/passwd "+inside+"; exit")
	events.wantMatch(t, "paths", regexp.QuoteMeta(`"`+inside+`"`), 1)
	events.wantCount(t, "paths", 1)

	events, _, _ = recordBPF(t, "-e", example("large_reads"), "dd", "if=/dev/zero", "of=/dev/null", "bs=4097", "count=9")
	events.wantMatch(t, "syscalls:sys_enter_read", `count: 0x00001001`, 9)

	_, _, recording := recordBPF(t, "-e", example("named_threads")+"/var:name=md5/", "sh", "-c", "head -c 50000000 /dev/zero | md5sum")
	names := strings.Fields(testenv.Run(t, testenv.Gperf(t), "script", "-i", recording, "-F", "comm").OK(t).Stdout)
	if !slices.Equal(slices.Compact(names), []string{"md5sum"}) {
		t.Errorf("want samples of md5sum only, got %q", slices.Compact(names))
	}
}

func TestBPFExamplesAreCurrent(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "clang")
	sources, _ := filepath.Glob(testenv.Source(t, "examples", "*.c"))
	if len(sources) < 5 {
		t.Fatalf("found only %q", sources)
	}
	for _, source := range sources {
		object := strings.TrimSuffix(source, ".c") + ".o"
		plan := func(path string) string {
			return strings.ReplaceAll(testenv.Run(t, testenv.Gperf(t), "record", "--dry-run", "-e", path).OK(t).Stdout, path, "")
		}
		if plan(source) != plan(object) {
			t.Errorf("%s is not built from its source:\n%s\n%s", object, plan(object), plan(source))
		}
	}
}

// In a container, BPF's pids are not those of the recording.
func TestBPFInPIDNamespace(t *testing.T) {
	t.Parallel()
	testenv.BPF(t)
	object := bpfObject(t, "ring", `struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 65536); } ring SEC(".maps");
		SEC("syscalls:sys_enter_write") int writes(void *ctx) { u32 word = 0; bpf_ringbuf_output(&ring, &word, sizeof(word), 0); return 1; }`)
	recording := filepath.Join(t.TempDir(), "perf.data")
	pid := testenv.Run(t, testenv.Tool(t, "unshare"), "--pid", "--fork", "--mount-proc", testenv.Gperf(t), "record", "-o", recording, "-e", object, "sh", "-c", "echo $$").OK(t).Stdout
	got := strings.Fields(testenv.Run(t, testenv.Gperf(t), "script", "-i", recording, "-F", "comm,pid").OK(t).Stdout)
	if want := strings.Fields(strings.Repeat("sh "+pid, 2)); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
