package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gperf/internal/testenv"
)

// traceLine is a line of gperf trace --json.
type traceLine struct {
	Type, Comm, Name, ABI, Error string
	Time, Start, Duration        uint64
	PID, TID, CPU                int
	Args                         map[string]any
	Result                       int64
	Plain, Resumed               bool
	Calls, Errors, P50, Max      uint64
}

// traceLines parses a trace and checks that it is in time order.
func traceLines(t *testing.T, output string) (lines []traceLine) {
	t.Helper()
	var latest uint64
	for text := range strings.Lines(output) {
		var line traceLine
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			t.Fatalf("%v in %s", err, text)
		}
		if line.Time < latest && line.Type != "summary" {
			t.Fatalf("time runs backwards at %s", text)
		}
		lines, latest = append(lines, line), line.Time
	}
	return lines
}

func traceCalls(t *testing.T, output string) []traceLine {
	t.Helper()
	return slices.DeleteFunc(traceLines(t, output), func(line traceLine) bool { return line.Type != "syscall" })
}

func runTrace(t *testing.T, args ...string) testenv.Result {
	t.Helper()
	testenv.BPF(t)
	return testenv.Cmd{Dir: t.TempDir()}.Run(t, testenv.Gperf(t), append([]string{"trace"}, args...)...)
}

// wantTraced checks that the patterns match lines of output, in order. In a
// pattern, * is any text.
func wantTraced(t *testing.T, output string, patterns ...string) {
	t.Helper()
	rest := output
	for _, pattern := range patterns {
		at := regexp.MustCompile(`(?m)` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `.*`) + `$`).FindStringIndex(rest)
		if at == nil {
			t.Fatalf("no line, or none in its place, ends in\n%s\nin\n%s", pattern, output)
		}
		rest = rest[at[1]:]
	}
}

// showcase uses each way of copying an argument.
const showcase = `
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
int main(int argc, char **argv) {
	static char data[64], longest[4096];
	for (int inherited = 3; inherited < 20; inherited++) close(inherited);
	int fds[2], status, fd = open("a \033[2J\303\251", O_RDWR | O_CREAT | O_CLOEXEC, 0640);
	write(fd, "/absent\0-0123456789012345678901234567890", 40);
	pread(fd, data, 4, 1);
	char *untouched = mmap(0, 4096, PROT_READ, MAP_PRIVATE, fd, 0);
	access(untouched, R_OK | W_OK);
	access((char *)8, F_OK);
	memset(longest, '/', 4094), longest[4094] = 'x', access(longest, F_OK);
	pipe2(fds, O_NONBLOCK);
	writev(fds[1], (struct iovec[]){{0, 0}, {"ab", 2}, {"c\n", 2}}, 3);
	readv(fds[0], (struct iovec[]){{data, 1}, {data + 8, 20}}, 2);
	close(eventfd(0, 0));
	close(open("/proc/sys/kernel", O_DIRECTORY));
	int udp = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof address;
	bind(udp, (void *)&address, size), getsockname(udp, (void *)&address, &size);
	sendmsg(udp, &(struct msghdr){&address, size, &(struct iovec){"hello", 5}, 1}, MSG_NOSIGNAL);
	recvfrom(udp, data, sizeof data, MSG_PEEK, (void *)&address, &size);
	connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&(struct sockaddr_un){AF_UNIX, "no.socket"}, sizeof(struct sockaddr_un));
	syscall(SYS_nanosleep, &(struct timespec){0, 200000000}, 0);
	kill(getpid(), SIGWINCH);
	syscall(1000, 1);
	int text = memfd_create("text", 0);
	write(text, "/bin/sh\0-c\0exit 7", 18);
	if (!fork()) {
		untouched = mmap(0, 4096, PROT_READ, MAP_PRIVATE, text, 0);
		execv(untouched, (char *[]){"sh", untouched + 8, untouched + 11, 0});
	}
	wait(&status);
	return 3;
}`

func checkShowcase(t *testing.T, run testenv.Result) {
	t.Helper()
	if run.Status != 3 || strings.Contains(run.Stdout, "\x1b") {
		t.Fatalf("want the workload's status and no escape character: %v", run)
	}
	const file = `3<*/a \x1b[2Jé>`
	wantTraced(t, run.Stdout,
		`showcase/* execve(filename: "*showcase", argv: ["*showcase", "two words", ""], envp: 0x*) = 0`,
		`openat(dfd: AT_FDCWD, filename: "a \x1b[2Jé", flags: O_RDWR|O_CREAT|O_CLOEXEC, mode: 0640) = 3`,
		`write(fd: `+file+`, buf: "/absent\x00-01234567890123456789012"..., count: 40) = 40`,
		`pread64(fd: `+file+`, buf: "abse", count: 4, pos: 1) = 4`,
		`mmap(addr: 0, len: 4096, prot: PROT_READ, flags: MAP_PRIVATE, fd: `+file+`, off: 0) = 0x*`,
		`filename: "/absent", mode: R_OK|W_OK) = -1 ENOENT (No such file or directory)`,
		`filename: 0x8, mode: F_OK) = -1 EFAULT (Bad address)`,
		`filename: "`+strings.Repeat("/", 4094)+`x", mode: F_OK) = -1 ENOENT*`,
		`pipe2(fildes: [4, 5], flags: O_NONBLOCK) = 0`,
		`writev(fd: 5<pipe:[*]>, vec: "abc\n", vlen: 3) = 4`,
		`readv(fd: 4<pipe:[*]>, vec: "abc\n", vlen: 2) = 4`,
		`close(fd: 6<anon_inode:[eventfd]>) = 0`,
		`close(fd: 6</proc/sys/kernel>) = 0`,
		`socket(family: AF_INET, type: SOCK_DGRAM|SOCK_CLOEXEC, protocol: 0) = 6`,
		`bind(fd: 6<socket:[*]>, umyaddr: {AF_INET, 127.0.0.1:0}, addrlen: 16) = 0`,
		`sendmsg(fd: *, msg: {name: {AF_INET, 127.0.0.1:*}, iov: "hello"}, flags: MSG_NOSIGNAL) = 5`,
		`recvfrom(fd: *, ubuf: "hello", size: 64, flags: MSG_PEEK, addr: {AF_INET, 127.0.0.1:*}, addr_len: 0x*) = 5`,
		`connect(fd: *, uservaddr: {AF_UNIX, "no.socket"}, addrlen: 110) = -1 ENOENT*`,
		`nanosleep(rqtp: {tv_sec: 0, tv_nsec: 200000000}, rmtp: NULL) <unfinished ...>`,
		`ms): showcase/* <... resumed> nanosleep(*) = 0`,
		`kill(pid: *, sig: SIGWINCH) = 0`,
		`syscall_1000(arg0: 0x1, *) = -1 ENOSYS*`,
		`write(fd: 8</memfd:text>, *`,
		`execve(filename: "/bin/sh", argv: ["sh", "-c", "exit 7"], envp: 0x*) = 0`,
		`exit_group(error_code: 3) = ?`)
	wantTraced(t, run.Stdout, `wait4(upid: -1, stat_addr: [exited 7], options: 0, ru: NULL) = *`)
}

func compileShowcase(t *testing.T) string {
	return testenv.Compile(t, "cc", "showcase.c", showcase, "-w", "-static")
}

func TestTraceDecodesArguments(t *testing.T) {
	checkShowcase(t, runTrace(t, compileShowcase(t), "two words", ""))
}

func TestTraceNames32BitCalls(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("int 0x80 is an x86 instruction")
	}
	// 20 is getpid there, but writev on x86-64; 33 is access, but dup2.
	program := testenv.Compile(t, "cc", "old.c", `int main(void) {
		int r;
		asm volatile("int $0x80" : "=a"(r) : "a"(20));
		asm volatile("int $0x80" : "=a"(r) : "a"(33), "b"("/absent"), "c"(4));
	}`, "-static", "-no-pie")
	testenv.Guests(t, func(t *testing.T, g *testenv.Guest) {
		g.Put(program)
		run := g.Run("gperf trace -e getpid,access,writev,dup2 ./old").OK(t)
		wantTraced(t, run.Stdout, " i386:getpid() = *", ` i386:access(filename: "/absent", mode: R_OK) = -1 ENOENT*`)
		if strings.Contains(run.Stdout, "writev") || strings.Contains(run.Stdout, "dup2") {
			t.Error(run)
		}
	})
}

// opener opens and closes /dev/null argv[1] times, fails to open 3 files, and
// sleeps for 30 ms. Then it creates argv[2], if there is one.
const opener = `
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
__attribute__((noinline)) int doze(void) { return usleep(30000) + 1; }
int main(int argc, char **argv) {
	for (long n = atol(argv[1]); n--;) close(open("/dev/null", O_RDONLY));
	for (int i = 0; i < 3; i++) open("/absent", O_RDONLY);
	doze();
	return argc > 2 && mkdir(argv[2], 0700);
}`

func compileOpener(t *testing.T) string {
	return testenv.Compile(t, "cc", "opener.c", opener, "-O2", "-static")
}

func TestTraceAccountsForEveryCall(t *testing.T) {
	testenv.BPF(t)
	const loops = 100_000
	// The reader starts only when the workload is over.
	run := testenv.Cmd{Dir: t.TempDir()}.Run(t, "sh", "-c",
		`"$0" trace -m 1 -e openat,close "$1" $2 over | { until [ -d over ]; do sleep 0.05; done; cat; }`,
		testenv.Gperf(t), compileOpener(t), strconv.Itoa(loops)).OK(t)
	var rich, plain, lost int
	for line := range strings.Lines(run.Stdout) {
		_, count, isLoss := strings.Cut(line, "): LOST ")
		switch {
		case isLoss:
			n, _ := strconv.Atoi(strings.Fields(count)[0])
			lost += n
		case strings.Contains(line, "<unfinished"):
		case strings.Contains(line, "<plain") && !strings.Contains(line, "/dev/null"):
			plain++
		case strings.Contains(line, "/dev/null") || strings.Contains(line, `"/absent"`):
			rich++
		default:
			t.Fatalf("unexpected line %s", line)
		}
	}
	want := fmt.Sprintf("gperf: %d calls: %d rich, %d plain, %d lost\n", 2*loops+3, rich, plain, lost)
	t.Log(want)
	if rich == 0 || plain == 0 || lost == 0 || rich+plain+lost != 2*loops+3 || !strings.HasSuffix(run.Stderr, want) {
		t.Errorf("the lines do not add up, or the summary differs: %s", run.Stderr)
	}
}

func TestTraceFilters(t *testing.T) {
	program, recording := compileOpener(t), filepath.Join(t.TempDir(), "perf.data")
	runTrace(t, "record", "-o", recording, program, "5").OK(t)
	for flags, want := range map[string]string{
		"-e close":                       "close close close close close",
		"-e open*,*sleep --failure":      "openat openat openat",
		"-e *sleep,exit* --duration 25":  "clock_nanosleep",
		"-e %process":                    "execve exit_group",
		"-e %file -e !open*,readlink*":   "execve",
		"-e openat,close --max-events 3": "openat close openat",
	} {
		for _, source := range [][]string{{program, "5"}, {"-i", recording}} {
			var names []string
			for _, call := range traceCalls(t, runTrace(t, slices.Concat([]string{"--json"}, strings.Fields(flags), source)...).OK(t).Stdout) {
				names = append(names, call.Name)
			}
			if got := strings.Join(names, " "); got != want {
				t.Errorf("%s %s: got %q, want %q", flags, source[0], got, want)
			}
		}
	}
}

func TestTraceSummary(t *testing.T) {
	program, recording := compileOpener(t), filepath.Join(t.TempDir(), "perf.data")
	runTrace(t, "record", "-o", recording, program, "1000").OK(t)
	for _, args := range [][]string{{"-s", program, "1000"}, {"-S", program, "1000"}, {"-s", "-i", recording}} {
		rows, calls := map[string]traceLine{}, 0
		for _, line := range traceLines(t, runTrace(t, append([]string{"--json"}, args...)...).OK(t).Stdout) {
			if line.Type == "summary" {
				rows[line.Name] = line
			} else {
				calls++
			}
		}
		opens, sleep := rows["openat"], rows["clock_nanosleep"]
		if opens.Calls != 1003 || opens.Errors != 3 || opens.P50 == 0 || opens.P50 > opens.Max || sleep.P50 < 30e6 ||
			rows["exit_group"].Calls != 1 || (calls > 2000) != (args[0] == "-S") {
			t.Errorf("%v: %d calls and the summary %+v", args, calls, rows)
		}
	}
	wantTraced(t, runTrace(t, "-s", "-e", "openat", program, "7").OK(t).Stdout, "p99 us     max us", "openat  * 10       3 *ENOENT:3", "total  * 10       3 *")
}

func TestTraceRecording(t *testing.T) {
	recording := filepath.Join(t.TempDir(), "perf.data")
	if run := runTrace(t, "record", "-o", recording, compileShowcase(t), "two words", ""); run.Status != 3 {
		t.Fatal(run)
	}
	replayed := runTrace(t, "-i", recording).OK(t)
	replayed.Status = 3
	checkShowcase(t, replayed)

	runTrace(t, "record", "-o", recording, compileOpener(t), "10").OK(t)
	calls := traceCalls(t, runTrace(t, "-i", recording, "--json").OK(t).Stdout)
	sleep := calls[slices.IndexFunc(calls, func(call traceLine) bool { return call.Name == "clock_nanosleep" })]
	p, _ := reportProfile(t, "-i", recording)
	if got := valueUnder(t, p, "syscall-time", "doze", "main"); got != int64(sleep.Duration) || got < 30e6 {
		t.Errorf("the profile has %d ns under doze, and the trace %d", got, sleep.Duration)
	}
	if unit := p.SampleType[1].Unit; unit != "nanoseconds" || columnTotals(p)[0] != int64(len(calls)) {
		t.Errorf("the profile has %v, in %s, for %d calls", columnTotals(p), unit, len(calls))
	}
	script := testenv.Run(t, testenv.Tool(t, "perf"), "script", "-i", recording).OK(t)
	if script.Stderr != "" || strings.Count(script.Stdout, "syscall-time") != len(calls) {
		t.Errorf("perf does not read the %d calls cleanly: %v", len(calls), script)
	}
}

func TestTraceStacksAndTracepoints(t *testing.T) {
	program := compileOpener(t)
	run := runTrace(t, "-e", "*sleep,sched:sched_process_exec,exit_group", "--call-graph", "auto", program, "0").OK(t)
	wantTraced(t, run.Stdout, "opener/* sched:sched_process_exec(filename=*opener pid=*)", "clock_nanosleep(*) = 0", " doze*opener)", " main*opener)", "exit_group(*")
	if only := runTrace(t, "-e", "sched:sched_process_exec", program, "0").OK(t); strings.Count(only.Stdout, "\n") != 1 {
		t.Errorf("want the tracepoint alone: %v", only)
	}
}

func TestTraceInterleavesBPFObjects(t *testing.T) {
	object := testenv.Source(t, "examples", "large_reads.o")
	run := runTrace(t, "-e", "openat,"+object+",exit_group", "dd", "if=/dev/zero", "of=/dev/null", "bs=10M", "count=1").OK(t)
	wantTraced(t, run.Stdout, `openat(*"/dev/zero"*) = *`, "syscalls:sys_enter_read(*count: 0x00a00000)", "exit_group(*")
	if strings.Contains(run.Stdout, "count: 0x00000340") {
		t.Errorf("the object should drop the loader's small read: %v", run)
	}
}

func TestTraceAttaches(t *testing.T) {
	testenv.BPF(t)
	input, feed, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer input.Close()
	defer feed.Close()
	// The target is the first process of a namespace, asleep in read.
	target := testenv.Cmd{Stdin: input}.Start(t, testenv.Tool(t, "unshare"), "--pid", "--fork", "sh", "-c",
		`read pid rest </proc/self/stat; echo $pid; while read line; do "$0" $line; done`, compileOpener(t))
	testenv.Eventually(t, "the target starts", func() bool { return strings.HasSuffix(target.Stdout(), "\n") })
	pid := strings.TrimSpace(target.Stdout())
	testenv.Eventually(t, "the target sleeps", func() bool {
		waitsIn, _ := os.ReadFile("/proc/" + pid + "/wchan")
		return strings.Contains(string(waitsIn), "pipe")
	})
	tracer := testenv.Cmd{}.Start(t, testenv.Gperf(t), "trace", "-p", pid, "-e", "read,openat")
	testenv.Eventually(t, "the call that it was already in appears", func() bool { return strings.HasSuffix(tracer.Stdout(), "\n") })
	wantTraced(t, tracer.Stdout(), "): sh/"+pid+" read(fd: 0<pipe:[*]>, buf: 0x*, count: 1) <unfinished ...>")
	testenv.Eventually(t, "the child's calls appear while it is traced", func() bool {
		fmt.Fprintln(feed, 1)
		return strings.Contains(tracer.Stdout(), `"/absent"`)
	})
	feed.Close()
	wantTraced(t, tracer.Wait().OK(t).Stdout, "sh/"+pid+` *read(fd: 0<pipe:[*]>, buf: "", count: 1) = 0`)
}

func TestTraceLeavesOtherTracersAlone(t *testing.T) {
	perf := testenv.Tool(t, "perf")
	run := runTrace(t, "-e", "mount", perf, "stat", "-x,", "-e", "syscalls:sys_enter_openat,syscalls:sys_exit_close", compileOpener(t), "500").OK(t)
	wantTraced(t, run.Stderr, "503,,syscalls:sys_enter_openat*", "500,,syscalls:sys_exit_close*", "0 calls: 0 rich, 0 plain, 0 lost")
}

func TestTraceExplainsMistakes(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("tracing needs Linux")
	}
	for args, want := range map[string]string{
		"":                          "no target",
		"-e opnat true":             "did you mean openat",
		"-e %files true":            "the classes are",
		"--duration soon true":      "expected a number of ms",
		"--string-limit 99999 true": "0 to 4096",
		"--no-syscalls true":        "nothing to show",
		"-i perf.data -p 1":         "--pid applies while tracing",
		"--pf all true":             "--pf",
	} {
		run := testenv.Run(t, testenv.Gperf(t), append([]string{"trace"}, strings.Fields(args)...)...)
		if run.Status != 2 || !strings.Contains(run.Stderr, want) {
			t.Errorf("want status 2 and %q: %v", want, run)
		}
	}
	testenv.BPF(t)
	if run := (testenv.Cmd{Nobody: true}).Run(t, testenv.Gperf(t), "trace", "true"); run.Status != 1 || !strings.Contains(run.Stderr, "sudo") {
		t.Errorf("want advice for an ordinary user: %v", run)
	}
}
