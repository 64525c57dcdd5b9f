package taskset

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"gperf/internal/testenv"
)

var kernelTypes = btf.NewCache()

func open(t *testing.T, spec Spec) *Set {
	t.Helper()
	testenv.BPF(t)
	spec.Types = kernelTypes
	set, err := Open(spec)
	must(t, err)
	t.Cleanup(func() { must(t, set.Close()) })
	return set
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// countUmasks counts the umask calls that selected tasks make.
func countUmasks(t *testing.T, set *Set) func() uint64 {
	t.Helper()
	count, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1})
	must(t, err)
	code := asm.Instructions{asm.LoadMem(asm.R0, asm.R1, 8, asm.DWord), asm.JNE.Imm(asm.R0, unix.SYS_UMASK, "out")}
	code = append(append(code, set.Check("out")...),
		asm.LoadMapValue(asm.R1, count.FD(), 0), asm.Mov.Imm(asm.R2, 1), asm.StoreXAdd(asm.R1, asm.R2, asm.DWord),
		asm.Mov.Imm(asm.R0, 0).WithSymbol("out"), asm.Return())
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.RawTracepoint, Instructions: code, License: "GPL"})
	must(t, err)
	attached, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: "sys_enter", Program: program})
	must(t, err)
	t.Cleanup(func() { _, _, _ = attached.Close(), program.Close(), count.Close() })
	return func() (n uint64) {
		must(t, count.Lookup(uint32(0), &n))
		return n
	}
}

// family calls umask once before its exec; after it, 1 time itself, 10 times
// in a thread, 100 times in a child and once in each of 2000 more threads.
const family = `
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
static void *calls(void *n) { for (long i = 0; i < (long)n; i++) umask(0); return 0; }
static void thread(long n) { pthread_t t; pthread_create(&t, 0, calls, (void *)n); pthread_join(t, 0); }
static void *again(void *self) { execl(self, self, "again", NULL); return 0; }
int main(int argc, char **argv) {
	if (argc == 1) {
		char c; pthread_t t;
		if (write(1, "\n", 1) != 1 || read(0, &c, 1) != 0) return 1;
		umask(0);
		pthread_create(&t, 0, again, argv[0]);
		pause();
	}
	umask(0);
	thread(10);
	if (!fork()) { calls((void *)100); _exit(0); }
	wait(0);
	for (int i = 0; i < 2000; i++) thread(1);
}`

// startFamily returns the waiting process's ID and a function that runs it to its end.
func startFamily(t *testing.T, program string, cloneFlags uintptr) (int, func()) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: cloneFlags}
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	must(t, cmd.Start())
	_, err := bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	return cmd.Process.Pid, func() {
		must(t, stdin.Close())
		must(t, cmd.Wait())
	}
}

func TestSelection(t *testing.T) {
	testenv.BPF(t)
	program := testenv.Compile(t, "cc", "family.c", family, "-pthread")
	var cpus []int
	for cpu := range ebpf.MustPossibleCPU() {
		cpus = append(cpus, cpu)
	}
	for _, test := range []struct {
		name              string
		spec              Spec
		pid, tid          bool
		workload, exclude bool
		cloneFlags        uintptr
		want              uint64
	}{
		{name: "unrelated", want: 0},
		{name: "process", pid: true, want: 2112},
		{name: "thread", tid: true, want: 2112},
		{name: "workload", workload: true, want: 2111},
		{name: "in a pid namespace", pid: true, cloneFlags: unix.CLONE_NEWPID, want: 2112},
		{name: "process alone", spec: Spec{NoInherit: true}, pid: true, want: 2012},
		{name: "thread alone", spec: Spec{NoInherit: true}, tid: true, want: 1},
		{name: "excluded but for its child", pid: true, exclude: true, want: 100},
		{name: "its CPUs", spec: Spec{CPUs: cpus}, pid: true, want: 2112},
		{name: "other CPUs", spec: Spec{CPUs: []int{9000, 9001}}, pid: true, want: 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			pid, finish := startFamily(t, program, test.cloneFlags)
			if test.pid {
				test.spec.PIDs = []int{pid}
			}
			if test.tid {
				test.spec.TIDs = []int{pid}
			}
			set := open(t, test.spec)
			if test.workload {
				must(t, set.AddWorkload(pid))
			}
			if test.exclude {
				must(t, set.Exclude(pid))
			}
			count := countUmasks(t, set)
			unix.Umask(unix.Umask(0))
			finish()
			if got := count(); got != test.want {
				t.Errorf("%d calls were selected, want %d", got, test.want)
			}
		})
	}
}

func TestBadTargets(t *testing.T) {
	testenv.BPF(t)
	threads := make(chan int)
	for range 2 {
		go func() {
			runtime.LockOSThread()
			threads <- unix.Gettid()
			<-t.Context().Done()
		}()
	}
	thread := <-threads
	if second := <-threads; thread == os.Getpid() {
		thread = second
	}
	for want, spec := range map[string]Spec{
		"no process has the ID 5000000":   {PIDs: []int{5000000}},
		"no thread has the ID 5000000":    {TIDs: []int{5000000}},
		fmt.Sprintf("use -t %d ", thread): {PIDs: []int{thread}},
		"not in the cgroup v2 tree":       {Cgroups: []string{t.TempDir()}},
	} {
		spec.Types = kernelTypes
		if _, err := Open(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func openTerminal(t *testing.T) (master, terminal *os.File) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	must(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	index, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	must(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", index), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	return master, terminal
}

func TestCarriers(t *testing.T) {
	set := open(t, Spec{})
	holder := func(stdin, stdout *os.File) int {
		cmd := exec.Command("sleep", "600")
		cmd.Stdin, cmd.Stdout = stdin, stdout
		must(t, cmd.Start())
		t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
		return cmd.Process.Pid
	}
	fromPipe, output, err := os.Pipe()
	must(t, err)
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	toSocket, fromSocket := os.NewFile(uintptr(pair[0]), ""), os.NewFile(uintptr(pair[1]), "")
	master, terminal := openTerminal(t)
	null, err := os.Open(os.DevNull)
	must(t, err)

	want := map[int]byte{
		holder(fromPipe, terminal): filtered | filteredChildren,
		holder(master, toSocket):   filtered,
		holder(null, output):       0, // another writer of the pipe
		holder(terminal, terminal): 0, // the shell on the terminal
	}
	if peer := holder(fromSocket, null); len(socketPeers()) > 0 { // sock_diag may be an absent module
		want[peer] = filtered
	}
	must(t, set.ExcludeCarriers(output))
	tasks, err := set.list()
	must(t, err)
	for _, task := range tasks {
		if state, ok := want[int(task.TID)]; ok && set.states[task.Slot] != state {
			t.Errorf("process %d of %v has the state %d", task.TID, want, set.states[task.Slot])
		}
	}
	for _, file := range []io.Closer{fromPipe, output, toSocket, fromSocket, master, terminal, null} {
		must(t, file.Close())
	}
}
