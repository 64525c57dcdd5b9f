package symbol

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"gperf/format"
	"gperf/internal/testenv"
)

// sleeper prints its PID as /proc knows it, and writes a perf map when told to end.
const sleeper = `
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
void held_name(int sig) {}
int main(int argc, char **argv) {
	char text[64] = "";
	sigset_t set;
	int sig;
	sigemptyset(&set); sigaddset(&set, SIGUSR1); sigprocmask(SIG_BLOCK, &set, 0);
	readlink("/proc/self", text, sizeof text);
	puts(text); fflush(stdout);
	sigwait(&set, &sig);
	sprintf(text, "/tmp/perf-%d.map", getpid());
	if (argc > 1) fputs("1000 10 generated\n", fopen(text, "w"));
}`

func holdMapping(s *Store, m format.Mmap, mapped time.Time) *Binary {
	s.Hold(&m, mapped)
	return s.Binary(RefOf(&m, false))
}

// holdPath holds a file as if a process that is gone had mapped it.
func holdPath(t *testing.T, s *Store, path string, mapped time.Time) *Binary {
	t.Helper()
	ref := inodeRef(t, path)
	return holdMapping(s, format.Mmap{Path: path, Major: ref.Major, Minor: ref.Minor, Inode: ref.Inode, Generation: ref.Generation}, mapped)
}

// holdCode holds the first executable mapping of a sleeper, and returns it.
func holdCode(t *testing.T, s *Store, p *testenv.Process) (b *Binary, pid int32) {
	t.Helper()
	testenv.Eventually(t, "the program to start", func() bool { return strings.Contains(p.Stdout(), "\n") })
	number, _ := strconv.Atoi(strings.TrimSpace(p.Stdout()))
	for line := range strings.Lines(string(read(t, fmt.Sprintf("/proc/%d/maps", number)))) {
		m := format.Mmap{PID: int32(number)}
		var end uint64
		if n, _ := fmt.Sscanf(line, "%x-%x r-xp %x %x:%x %d", &m.Start, &end, &m.Offset, &m.Major, &m.Minor, &m.Inode); n == 6 {
			m.Path, m.Size = strings.TrimSpace(line[strings.Index(line, "/"):]), end-m.Start
			return holdMapping(s, m, time.Now()), m.PID
		}
	}
	t.Fatal("no code is mapped")
	return nil, 0
}

func finish(t *testing.T, p *testenv.Process, pid int32) {
	t.Helper()
	shell(t, "", fmt.Sprint("kill -USR1 ", pid))
	p.Wait().OK(t)
}

func TestHoldOutlivesThePath(t *testing.T) {
	t.Parallel()
	program := testenv.Compile(t, "gcc", "sleeper.c", sleeper)
	offset, s := siteOf(t, program, "held_name").offset, newStore(t, Options{Live: true})
	shell(t, filepath.Dir(program), "cp sleeper deleted; cp sleeper overwritten; gcc -g -Dheld_name=other_one sleeper.c -o other")

	p := testenv.Cmd{}.Start(t, filepath.Join(filepath.Dir(program), "deleted"))
	shell(t, filepath.Dir(program), "rm deleted; cp other deleted")
	deleted, pid := holdCode(t, s, p)
	finish(t, p, pid)
	expectName(t, deleted, offset, "held_name")

	p = testenv.Cmd{}.Start(t, filepath.Join(filepath.Dir(program), "overwritten"))
	overwritten, pid := holdCode(t, s, p)
	overwritten.Object()
	finish(t, p, pid)
	shell(t, filepath.Dir(program), "cp other overwritten; touch -d tomorrow overwritten")
	report := newStore(t, Options{Features: withNames(s.Export(map[*Binary][]uint64{overwritten: {offset}}))})
	expectName(t, report.Binary(overwritten.Ref), offset, "")
	expectProblem(t, report.Binary(overwritten.Ref), "overwritten")
}

func TestHoldOutlivesAContainer(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	program := testenv.Compile(t, "gcc", "sleeper.c", sleeper, "-g")
	offset, s := siteOf(t, program, "held_name").offset, newStore(t, Options{Live: true})
	shell(t, filepath.Dir(program), "objcopy --only-keep-debug sleeper sleeper.dbg; objcopy -S --add-gnu-debuglink=sleeper.dbg sleeper")
	p := testenv.Cmd{Dir: filepath.Dir(program)}.Start(t, testenv.Tool(t, "unshare"), "--mount", "--pid", "--fork",
		"sh", "-ec", "mount -t tmpfs none /tmp; cp sleeper sleeper.dbg /tmp; exec /tmp/sleeper map")
	code, pid := holdCode(t, s, p)
	generated := holdMapping(s, format.Mmap{PID: pid, Path: "//anon"}, time.Now())
	finish(t, p, pid)

	report := newStore(t, Options{Features: withNames(s.Export(map[*Binary][]uint64{code: {offset}, generated: {0x1008}}))})
	expectName(t, report.Binary(code.Ref), offset, "held_name")
	generated = report.Binary(generated.Ref)
	expectName(t, generated, generated.JITOffset(0x1008, 1), "generated")
}

func TestHoldTellsVersionsOfOneInodeApart(t *testing.T) {
	t.Parallel()
	dir, offset := versions(t, "")
	s, path := newStore(t, Options{Live: true}), filepath.Join(dir, "program")
	shell(t, dir, "cp old program; touch -d yesterday program")
	first := holdPath(t, s, path, time.Now())
	shell(t, dir, "cp new program")
	second := holdPath(t, s, path, time.Now())
	seenTooLate := holdPath(t, s, path, time.Now().Add(-time.Hour))
	if first.Ref.BuildID == "" || second.Ref.BuildID == "" || seenTooLate.Ref.BuildID != "" {
		t.Errorf("the mappings are %+v, %+v and %+v", first.Ref, second.Ref, seenTooLate.Ref)
	}
	expectName(t, first, offset, "")
	expectName(t, second, offset, "new_name")
	expectName(t, seenTooLate, offset, "")
}

func TestHoldStaysWithinItsBudget(t *testing.T) {
	t.Parallel()
	dir, offset := versions(t, "")
	s := newStore(t, Options{Live: true})
	s.files.budget = 4
	var held []*Binary
	for i := range 10 {
		path := copyFile(t, filepath.Join(dir, "old"), filepath.Join(dir, strconv.Itoa(i)))
		held = append(held, holdPath(t, s, path, time.Now()))
		held[0].Object()
	}
	if len(s.files.all) != 4 {
		t.Errorf("%d files are open", len(s.files.all))
	}
	shell(t, dir, "rm 0 9")
	for _, i := range []int{0, 9, 1} { // in use, still held, and let go but still there
		expectName(t, held[i], offset, "old_name")
	}
}
