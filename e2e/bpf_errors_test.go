//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"gperf/internal/testenv"
)

// wantRefusal checks that a run failed with a message that holds each of wants.
func wantRefusal(t *testing.T, result testenv.Result, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if result.Status == 0 || result.Status > 2 || !strings.Contains(result.Stderr, want) {
			t.Errorf("want a failure that says %q from %v", want, result)
		}
	}
}

// refusedRecording runs gperf record, which must fail and leave nothing.
func refusedRecording(t *testing.T, how testenv.Cmd, args []string, wants ...string) testenv.Result {
	t.Helper()
	how.Dir = testenv.PublicDir(t)
	result := how.Run(t, testenv.Gperf(t), append(append([]string{"record"}, args...), "touch", "ran")...)
	wantRefusal(t, result, wants...)
	if left, _ := os.ReadDir(how.Dir); len(left) > 0 {
		t.Errorf("%v left %v", result, left)
	}
	return result
}

func TestBPFErrorsInFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	whole, err := os.ReadFile(testenv.Source(t, "examples", "slow_reads.o"))
	if err != nil {
		t.Fatal(err)
	}
	native, err := os.ReadFile(testenv.GoProgram(t, "examples/demo"))
	if err != nil {
		t.Fatal(err)
	}
	for path, wants := range map[string][]string{
		filepath.Join(dir, "absent.o"):              {"absent.o: no such file"},
		saveFile(t, dir, "text.o", []byte("int")):   {"not a BPF object: it is not an ELF file", "clang -target bpf"},
		saveFile(t, dir, "empty.o", nil):            {"not a BPF object"},
		saveFile(t, dir, "native.o", native):        {"not a BPF object: it holds code for"},
		saveFile(t, dir, "cut.o", whole[:1000]):     {"cannot read the BPF object", "build it again"},
		saveFile(t, dir, "uncompiled.c", []byte{1}): {"install clang", "--clang-path"},
	} {
		refusedRecording(t, testenv.Cmd{Env: []string{"PATH=" + dir}}, []string{"-e", path}, wants...)
	}
	testenv.Tool(t, "clang")
	refusedRecording(t, testenv.Cmd{}, []string{"-e", saveFile(t, dir, "wrong.c", []byte("\nint f(void) { return x; }"))}, "clang failed", "wrong.c:2:")
}

func TestBPFErrorsInSections(t *testing.T) {
	t.Parallel()
	testenv.BPF(t)
	subject := probeSubject(t, "gcc", "-O2", "-g")
	at := "exec=" + subject + ";"
	// Renaming a section takes a moment; compiling an object for each takes longer.
	template := bpfObject(t, "template", keepAll("placeholder"), "-g0")
	objcopy := testenv.Tool(t, "llvm-objcopy")
	for section, wants := range map[string][]string{
		"a=ksys_read:1:2":                   {"cannot parse the probe", "FUNC[:LINE"},
		"xdp/eth0":                          {"cannot parse the section's name", "kprobe/"},
		"xdp":                               {"traces nothing", "kprobe/"},
		"uprobe.s/libc:read":                {"sleepable", "drop the .s"},
		"mine:a=ksys_read":                  {"another group", "perf_bpf_probe"},
		"ksys_read":                         {"has no name", "NAME=FUNC"},
		"colour=red;a=ksys_read":            {`unknown prefix: "colour"`, "exec=PATH;"},
		"force=maybe;a=ksys_read":           {"not a boolean", "yes or no"},
		"a=ksys_raed":                       {"no such function", "ksys_read"},
		"a=sys_opnat":                       {"no such function", "_sys_openat"},
		"fentry/ksys_raed":                  {"no such function", "ksys_read"},
		"module=absent;a=f":                 {"no such kernel module", "modprobe"},
		"a=ksys_read size":                  {"no such variable: size", "fd, buf, count"},
		"a=vfs_read file->size":             {"no member size", "f_"},
		"a=vfs_read file.f_pos":             {"write ->f_pos"},
		"a=ksys_read @jiffies":              {"global variables are not supported"},
		"a=ksys_read $retval":               {"only in a %return probe"},
		"a=ksys_read buf[0x100000000]":      {"does not fit in 32 bits"},
		"a=ksys_read+100000":                {"ends before offset"},
		at + "a=serve served":               {"global variables are not supported"},
		at + "a=serve:40":                   {"no such function", "line 69"},
		at + "a=sreve":                      {"no such function", "serve"},
		"exec=/absent;a=main":               {"cannot probe the file", "/absent"},
		"usdt/" + subject + ":shop:bought":  {"no marker shop:bought", "shop:sold"},
		"sched:sched_swich":                 {"no such tracepoint", "sched:sched_switch"},
		"raw_tp/absent":                     {"no such tracepoint"},
		"tp_btf/absent":                     {"no such tracepoint"},
		"!sched:sched_switch":               {"no program to attach"},
		"a=ksys_read " + deepArgument(1000): {"too much generated code"},
	} {
		object := filepath.Join(t.TempDir(), "prog.o")
		// objcopy splits its argument at the first = and ends the name at a comma.
		testenv.Run(t, objcopy, "--rename-section", "placeholder="+section, template, object).OK(t)
		if !strings.HasPrefix(section, "!") {
			wants = append(wants, fmt.Sprintf("section %q", section))
		}
		refusedRecording(t, testenv.Cmd{}, []string{"-e", object}, wants...)
	}
	twice := bpfObject(t, "twice", keepAll("same=ksys_read", "same=ksys_write"))
	refusedRecording(t, testenv.Cmd{}, []string{"-e", twice}, "the probe exists", "force=yes")
}

func deepArgument(depth int) string {
	return strings.Repeat("+0(", depth) + "%sp" + strings.Repeat(")", depth)
}

func TestBPFErrorsInTerms(t *testing.T) {
	t.Parallel()
	object := bpfObject(t, "terms", `
		#define MAP(name, kind, key, value) struct { u32 words[5]; } name SEC("maps") = { { BPF_MAP_TYPE_##kind, key, value, 4 } };
		MAP(array, ARRAY, 4, 4) MAP(hash, HASH, 4, 4) MAP(wide_key, ARRAY, 8, 4) MAP(wide_value, ARRAY, 4, 16)
		`+perfArray+` events SEC(".maps");
		char small, word[4];
		`+keepAll("syscalls:sys_enter_sync"))
	for term, want := range map[string]string{
		"map:array=1":              "cannot parse the term",
		"map:array.value[2...1]=1": "cannot parse the term",
		"map:array.value":          "has no value",
		"map:array.size=1":         "unknown map setting",
		"map:absent.value=1":       "no such map: absent; the object's maps are: ",
		"map:array.value=many":     "needs a number",
		"map:events.event=1":       "needs an event's name",
		"map:hash.value=1":         "wrong map type",
		"map:array.event=e":        "wrong map type",
		"map:wide_key.value=1":     "wrong key size",
		"map:wide_value.value=1":   "wrong value size",
		"map:array.value[1...4]=1": "index too large",
		"var:absent=1":             "no such global variable",
		"var:small=300":            "does not fit",
		"var:word=four":            "room for 3 characters",
		"colour=red":               "unknown term",
	} {
		if result := refusedRecording(t, testenv.Cmd{}, []string{"-e", object + "/" + term + "/"}, want, "^"); result.Status != 2 {
			t.Errorf("want the status of a usage error from %v", result)
		}
	}
	refusedRecording(t, testenv.Cmd{}, []string{"-e", "cpu-clock", "--filter", "colour == 1"}, `unknown term "colour"`, "period")
	refusedRecording(t, testenv.Cmd{}, []string{"-e", object, "--filter", "cpu == 1"}, "--filter cannot follow")

	testenv.BPF(t)
	bound := object + "/map:events.event=e/"
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"-e", bound, "-e", "bpf-output/name=e/"}, "no such event"},
		{[]string{"-e", "r1/name=e/", "-e", bound}, "child tasks inherit"},
		{[]string{"-e", "cpu-clock/name=e,no-inherit/", "-e", bound}, "wrong event type"},
		{[]string{"-e", "r1/name=e,no-inherit/", "-e", bound, "-p", fmt.Sprint(os.Getpid())}, "several threads"},
		{[]string{"-e", object}, "the kernel refuses a definition: map wide_key"},
		{[]string{"-e", "bpf-output/name=e/", "-e", testenv.Source(t, "examples", "opened_files.o") + "/map:paths.event[99999]=e/"}, "more keys than"},
	} {
		refusedRecording(t, testenv.Cmd{}, c.args, c.want)
	}
}

func TestBPFErrorsFromTheKernel(t *testing.T) {
	t.Parallel()
	testenv.BPF(t)
	rejected := bpfObject(t, "rejected", `struct { __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 1); __type(key, int); __type(value, int); } m SEC(".maps");
		SEC("syscalls:sys_enter_sync") int careless(void *ctx) {
			int key = 0, *value = bpf_map_lookup_elem(&m, &key);
			return *value;
		}`)
	if brief := refusedRecording(t, testenv.Cmd{}, []string{"-e", rejected}, "verifier rejects", "prog.c:5: `return *value;`", "invalid mem access", "-v"); strings.Count(brief.Stderr, "\n") != 1 {
		t.Errorf("want one line from %v", brief)
	}
	refusedRecording(t, testenv.Cmd{}, []string{"-v", "-e", rejected}, "call bpf_map_lookup_elem", "processed ")

	for source, want := range map[string]string{
		`SEC("syscalls:sys_enter_sync") int far(long *ctx) { return ctx[20]; }`:                                         "reads past the tracepoint's fields",
		`SEC("syscalls:sys_enter_sync") int closed(void *ctx) { return bpf_get_current_task() != 0; } /* no license */`: "GPL-compatible",
		keepAll("perf_event", "perf_event"): "only one perf_event program",
	} {
		refusedRecording(t, testenv.Cmd{}, []string{"-e", bpfObject(t, "prog", source)}, want)
	}

	stacks := bpfObject(t, "stacks", `SEC("perf_event") int stack(void *ctx) { u64 pc; return bpf_get_stack(ctx, &pc, sizeof(pc), BPF_F_USER_STACK); }`)
	refusedRecording(t, testenv.Cmd{}, []string{"--call-graph", "none", "-e", "cycles:pp", "-e", stacks}, "precise event", "bpf_get_stack", "--call-graph")
	// The kernel holds a software event that asks for precision to the same rule.
	for mode, name := range map[string]string{"dwarf": "page-faults:pp", "none": "page-faults:P"} {
		if events, result, _ := recordBPF(t, "--call-graph", mode, "-c", "1", "-e", name, "-e", stacks, "true"); len(events[name]) == 0 {
			t.Errorf("no samples from %v", result)
		}
	}

	refusedRecording(t, testenv.Cmd{Nobody: true}, []string{"-e", stacks}, "no permission for BPF", "lacks CAP_BPF and CAP_PERFMON")
}

// A seccomp filter makes bpf(2) fail as it does on a kernel without BPF.
func TestBPFErrorWithoutBPF(t *testing.T) {
	t.Parallel()
	testenv.BPF(t)
	without := testenv.Compile(t, "gcc", "without.c", `
		#include <errno.h>
		#include <linux/filter.h>
		#include <linux/seccomp.h>
		#include <sys/prctl.h>
		#include <sys/syscall.h>
		#include <unistd.h>
		int main(int argc, char **argv) {
			struct sock_filter code[] = {
				BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_bpf, 0, 1),
				BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW) };
			return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, code }) || execv(argv[1], argv + 1);
		}`)
	recording := filepath.Join(t.TempDir(), "perf.data")
	record := func(args ...string) testenv.Result {
		return testenv.Run(t, without, append([]string{testenv.Gperf(t), "record", "-o", recording, "-e"}, args...)...)
	}
	wantRefusal(t, record(testenv.Source(t, "examples", "large_reads.o"), "true"), "this kernel has no BPF", "CONFIG_BPF_SYSCALL")

	subject := probeSubject(t, "gcc", "-O2", "-g")
	record("uprobe:"+subject+":serve delta", "sh", "-c", subject+"; exit").OK(t)
	readBPFEvents(t, recording).want(t, "uprobe:serve", "delta=0", "delta=-1", "delta=-2", "delta=50")
}

func TestBPFErrorsOfKernelProbes(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the guests run x86-64 programs")
	}
	object := bpfObject(t, "prog", keepAll("reads=ksys_read"))
	testenv.Guests(t, func(t *testing.T, g *testenv.Guest) {
		g.Put(object)
		// With its PMU hidden, the kernel looks like one that has no kprobes.
		wantRefusal(t, g.Run(`unshare -m sh -c 'mount -t tmpfs none /sys/bus/event_source/devices/kprobe/ && gperf record -e prog.o true'`),
			"this kernel has no kprobes", "CONFIG_KPROBE_EVENTS", `"reads=ksys_read"`)
		// Functions that share a name can be told apart only by address.
		wantRefusal(t, g.Run(`old=$(cat /proc/sys/kernel/kptr_restrict); echo 2 >/proc/sys/kernel/kptr_restrict
			gperf probe t_start; status=$?; echo $old >/proc/sys/kernel/kptr_restrict; exit $status`), "no permission", "kptr_restrict")
	})
}
