package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gperf/internal/testenv"
)

// straceCall is a line of strace -xx. A call that its thread did not survive
// has no result.
type straceCall struct{ line, name, result, errno string }

var straceLine = regexp.MustCompile(`^(\w+)\(.*\) += (\S+)(?: (E[A-Z0-9_]+))?`)

func readStrace(t *testing.T, path string) (calls []straceCall) {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(content)) {
		if match := straceLine.FindStringSubmatch(line); match != nil && (match[2] != "?" || match[3] != "") {
			calls = append(calls, straceCall{line, match[1], match[2], match[3]})
		}
	}
	return calls
}

// differs says how a call differs from strace's view of it, and counts the
// paths that agree.
func (s straceCall) differs(call traceLine, paths *int) string {
	result, _ := strconv.ParseUint(s.result, 0, 64)
	switch {
	case call.Name != s.name && !strings.HasPrefix(s.name, "syscall_"): // newer than strace
		return "name"
	case call.Error != s.errno:
		return "error"
	case s.errno == "" && uint64(call.Result) != result && s.name != "rt_sigreturn":
		return "result"
	}
	for _, name := range []string{"filename", "pathname", "path", "oldname", "newname"} {
		value, has := call.Args[name]
		path, copied := value.(string)
		if !has || strings.HasPrefix(s.name, "syscall_") || !copied && strings.Contains(s.line, "NULL") {
			continue
		}
		var hex strings.Builder
		for _, b := range []byte(path) {
			fmt.Fprintf(&hex, `\x%02x`, b)
		}
		if !copied || !strings.Contains(s.line, `"`+hex.String()+`"`) {
			return name
		}
		*paths++
	}
	return ""
}

// compareThread returns "" if got has exactly the wanted calls.
func compareThread(want []straceCall, got []traceLine, paths *int) string {
	// strace shows its own child only from the exec on.
	if len(want) > 0 && want[0].name == "execve" && len(got) > 0 && got[0].Comm == "strace" {
		got = got[max(slices.IndexFunc(got, func(call traceLine) bool { return call.Name == "execve" }), 0):]
	}
	for i := range min(len(want), len(got)) {
		// As a thread is killed, strace may report a call that never reached the kernel.
		if what := want[i].differs(got[i], paths); what != "" && i < len(want)-1 {
			return fmt.Sprintf("call %d differs in its %s:\n%s%+v", i, what, want[i].line, got[i])
		}
	}
	if len(got) < len(want)-1 || len(got) > len(want)+1 {
		return fmt.Sprintf("%d calls, but strace has %d", len(got), len(want))
	}
	return ""
}

const echoServer = `
#include <arpa/inet.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
static void *serve(void *fd) {
	char data[64];
	for (long n; (n = read((long)fd, data, sizeof data)) > 0 && write((long)fd, data, n) == n;) {}
	return close((long)fd), NULL;
}
int main(void) {
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof address;
	int listener = socket(AF_INET, SOCK_STREAM, 0), status;
	if (bind(listener, (void *)&address, size) || listen(listener, 8) || getsockname(listener, (void *)&address, &size)) return 1;
	if (!fork()) {
		int fds[8];
		char reply[4];
		for (int i = 0; i < 8; i++) if (connect(fds[i] = socket(AF_INET, SOCK_STREAM, 0), (void *)&address, size)) return 1;
		for (int i = 0; i < 400; i++) if (send(fds[i % 8], "ping", 4, 0) != 4 || recv(fds[i % 8], reply, 4, MSG_WAITALL) != 4) return 1;
		return 0;
	}
	pthread_t threads[8];
	for (int i = 0; i < 8; i++) pthread_create(&threads[i], 0, serve, (void *)(long)accept(listener, 0, 0));
	for (int i = 0; i < 8; i++) pthread_join(threads[i], 0);
	return wait(&status) < 0 || status;
}`

// Both tracers watch the very same run, so every thread's calls must agree
// one for one.
func TestTraceAgreesWithStrace(t *testing.T) {
	testenv.BPF(t)
	strace, unshare := testenv.Tool(t, "strace"), testenv.Tool(t, "unshare")
	bystander := testenv.Cmd{}.Start(t, testenv.Compile(t, "cc", "bystander.c", "#include <unistd.h>\nint main(void) { for (;;) usleep(5000); }"))
	testenv.Tool(t, "go")
	sources := testenv.Source(t, "format")
	git := testenv.Tool(t, "git") + " -c user.name=test -c user.email=test@example.com -c maintenance.auto=false "
	workloads := map[string]string{
		"tar":      fmt.Sprintf("tar -czf a.tgz -C '%s' . && tar -xzf a.tgz", sources),
		"git":      fmt.Sprintf("cp -r '%s' repo && cd repo && %s init -q && %[2]s add . && %[2]s commit -qm first && %[2]s status", sources, git),
		"go build": `printf 'package main\nfunc main() { println(%d) }' $$ >main.go && GOMAXPROCS=2 CGO_ENABLED=0 go build main.go`,
		"server":   testenv.Compile(t, "cc", "server.c", echoServer, "-pthread"),
	}
	namespace := []string{unshare, "--pid", "--fork", "--mount-proc"}
	for _, place := range []struct {
		name         string
		outer, inner []string
	}{{name: "plain"}, {name: "from a pid namespace", outer: namespace}, {name: "into a pid namespace", inner: namespace}} {
		for name, script := range workloads {
			t.Run(place.name+"/"+name, func(t *testing.T) {
				logs := t.TempDir()
				command := slices.Concat(place.outer, []string{testenv.Gperf(t), "trace", "--json", "-o", logs + "/gperf"},
					place.inner, []string{strace, "-ff", "-xx", "-o", logs + "/strace", "sh", "-c", script})
				run := testenv.Cmd{Dir: t.TempDir()}.Run(t, command[0], command[1:]...).OK(t)
				if !strings.HasSuffix(run.Stderr, " 0 plain, 0 lost\n") {
					t.Fatal(run.Stderr)
				}
				output, err := os.ReadFile(logs + "/gperf")
				if err != nil {
					t.Fatal(err)
				}
				threads := map[int][]traceLine{}
				for _, call := range traceCalls(t, string(output)) {
					if call.Comm == "bystander" || call.PID == bystander.Pid && place.outer == nil {
						t.Fatalf("an unrelated process appears: %+v", call)
					}
					threads[call.TID] = append(threads[call.TID], call)
				}
				compareWithStrace(t, logs, threads, place.inner == nil)
			})
		}
	}
}

func compareWithStrace(t *testing.T, logs string, threads map[int][]traceLine, sameIDs bool) {
	files, _ := filepath.Glob(logs + "/strace.*")
	var calls, paths int
	for _, file := range files {
		want := readStrace(t, file)
		tid, _ := strconv.Atoi(filepath.Ext(file)[1:])
		if !sameIDs {
			for other, got := range threads {
				if compareThread(want, got, new(int)) == "" {
					tid = other
				}
			}
		}
		if problem := compareThread(want, threads[tid], &paths); problem != "" {
			t.Errorf("thread %d: %s", tid, problem)
		}
		calls += len(want)
	}
	t.Logf("%d calls with %d paths agree, in %d threads", calls, paths, len(files))
	if calls < 200 || paths == 0 {
		t.Error("too few calls were compared")
	}
}
