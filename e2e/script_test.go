package e2e

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gperf/internal/testenv"
)

const callsSource = `
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
volatile long sum;
void spin(long n) { for (long i = 0; i < n; i++) sum += i; }
void recurse(int depth) { if (depth) recurse(depth - 1); else spin(1e7); sum++; }
void inner(void) { spin(2e7); for (long i = 0; i < 1e7; i++) sum += i; }
void outer(void) { inner(); recurse(2); for (int i = 0; i < 50; i++) close(open("/dev/null", O_RDONLY)); }
int main(void) {
	inner();
	outer();
	signal(SIGUSR1, SIG_IGN);
	raise(SIGUSR1);
	usleep(1000);
	if (!fork()) { inner(); return 0; }
	wait(0);
}`

// perfRecordsCalls has Linux perf record a small program called "calls".
func perfRecordsCalls(t *testing.T, flags ...string) string {
	t.Helper()
	testenv.Root(t)
	perf := testenv.Tool(t, "perf")
	program := testenv.Compile(t, "gcc", "calls.c", callsSource, "-O0", "-g", "-fno-omit-frame-pointer", "-no-pie")
	path := program + ".data"
	args := slices.Concat([]string{"record", "-q", "-N", "--no-bpf-event", "-m", "1024", "-e", "cpu-clock", "-o", path}, flags, []string{program})
	testenv.Run(t, perf, args...).OK(t)
	return path
}

// bothTools runs one command line with perf and with gperf.
func bothTools(t *testing.T, args ...string) (perf, gperf testenv.Result) {
	t.Helper()
	run := testenv.Cmd{Env: []string{"HOME=" + t.TempDir(), "DEBUGINFOD_URLS="}}
	return run.Run(t, testenv.Tool(t, "perf"), args...), run.Run(t, testenv.Gperf(t), args...).OK(t)
}

func squeezedLines(text string) []string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = strings.Join(strings.Fields(line), " ")
	}
	return lines
}

var (
	// scriptFrame matches an address with its name and binary.
	scriptFrame = regexp.MustCompile(`[0-9a-f]+ \S+ \((/.*|\[.*|bpf_\w*)\)$`)
	ownFunction = regexp.MustCompile(` (spin|recurse|inner|outer|main)\b\S* \(`)
)

// scriptRecords splits script's text into the lines of each sample or record.
func scriptRecords(text string) (records [][]string) {
	for line := range strings.Lines(text) {
		if line[0] != '\t' && line != "\n" {
			records = append(records, nil)
		}
		records[len(records)-1] = append(records[len(records)-1], strings.Join(strings.Fields(line), " "))
	}
	return records
}

// mustMatch keeps what no tool has a choice about: the sample's fields, and the
// frames of the program's own functions if it was running one. Elsewhere tools
// pick among aliases, and meet code without frame pointers.
func mustMatch(record []string) []string {
	own := func(line string) bool { return ownFunction.MatchString(line) }
	if slices.ContainsFunc(record[:min(2, len(record))], own) {
		return append(record[:1:1], slices.DeleteFunc(slices.Clone(record[1:]), func(line string) bool { return !own(line) })...)
	}
	return []string{scriptFrame.ReplaceAllString(record[0], "")}
}

func TestScriptMatchesPerf(t *testing.T) {
	sampled := perfRecordsCalls(t, "-g", "--sample-cpu", "--switch-events")
	traced := perfRecordsCalls(t, "-e", "sched:sched_switch,sched:sched_process_exec,sched:sched_process_fork,sched:sched_process_exit,"+
		"signal:signal_generate,raw_syscalls:*,syscalls:sys_enter_mmap,task:task_newtask,timer:hrtimer_cancel")
	for _, c := range []struct{ path, flags string }{
		{sampled, ""},
		{sampled, "-G --ns -F +pid,+misc"},
		{sampled, "--max-stack 2 -F comm,tid,period,ip,sym,dso"},
		{sampled, "-G --show-task-events --show-mmap-events --show-switch-events"},
		{traced, ""},
		{traced, "-F trace:time,event,trace"},
	} {
		perf, gperf := bothTools(t, append([]string{"script", "--no-inline", "-i", c.path}, strings.Fields(c.flags)...)...)
		want, got := scriptRecords(perf.OK(t).Stdout), scriptRecords(gperf.Stdout)
		if len(got) != len(want) || len(want) < 20 {
			t.Fatalf("%q: %d records, and perf has %d", c.flags, len(got), len(want))
		}
		identical := 0
		for i := range want {
			if slices.Equal(got[i], want[i]) {
				identical++
			} else if !slices.Equal(mustMatch(got[i]), mustMatch(want[i])) {
				t.Fatalf("%q, record %d:\n got %q\nwant %q", c.flags, i+1, got[i], want[i])
			}
		}
		t.Logf("%q: %d of %d records are identical", c.flags, identical, len(want))
	}
}

func TestScriptMatchesPerfOnCorpus(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(testenv.Corpus(t), "*.data"))
	// perf unwinds nothing without the binaries, repeats an address in LBR
	// stacks, makes up samples from Intel PT, and cannot place simpleperf's kernel.
	otherStacks := regexp.MustCompile(`dwarf|fork-zstd|lbr-callstack|intel-pt|display-bitmaps`)
	// The binaries are not here, so a name from perf is that of a namesake.
	name, module := regexp.MustCompile(` \S+\+0x[0-9a-f]+ \(`), regexp.MustCompile(`\(/lib/modules/\S*/(\S+)\.ko\)`)
	comparable := func(text string) []string {
		return squeezedLines(module.ReplaceAllString(name.ReplaceAllString(text, " [unknown] ("), "([$1])"))
	}
	files, lines := 0, 0
	for _, path := range paths {
		args := []string{"script", "--no-inline", "-i", path}
		if otherStacks.MatchString(path) {
			args = append(args, "-F", "comm,pid,tid,time,event,period")
		}
		perf, gperf := bothTools(t, args...)
		if perf.Status != 0 || perf.Stdout == "" || strings.Contains(path, "intel-pt") {
			continue // newer than this perf, or not its own
		}
		want, got := comparable(perf.Stdout), comparable(gperf.Stdout)
		for i := range max(len(want), len(got)) {
			if i >= min(len(want), len(got)) || got[i] != want[i] {
				t.Errorf("%s, line %d of %d and %d:\n got %s\nwant %s", filepath.Base(path), i+1, len(got), len(want), got[min(i, len(got)-1)], want[min(i, len(want)-1)])
				break
			}
		}
		files, lines = files+1, lines+len(want)
	}
	if t.Logf("%d lines of %d files match", lines, files); files < 25 {
		t.Errorf("perf read only %d files", files)
	}
}

func TestScriptBranchesAndBPFEventsMatchPerf(t *testing.T) {
	for _, c := range []struct{ name, flags, keep string }{
		{"quipper-raw-callgraph-branch-3.4", "-F brstack", "0x"},
		{"quipper-branch-stack-hw-index", "-F brstack", "0x"},
		{"quipper-branch-stack-spec", "-F tid --show-bpf-events", "PERF_RECORD_"},
	} {
		perf, gperf := bothTools(t, append([]string{"script", "-i", filepath.Join(testenv.Corpus(t), c.name+".data")}, strings.Fields(c.flags)...)...)
		kept := func(text string) []string {
			return slices.DeleteFunc(squeezedLines(text), func(line string) bool { return !strings.Contains(line, c.keep) })
		}
		if want, got := kept(perf.OK(t).Stdout), kept(gperf.Stdout); len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%s %s:\n got %.200q\nwant %.200q", c.name, c.flags, got[:min(len(got), 3)], want[:min(len(want), 3)])
		}
	}
}

// tableRows returns the sorted rows of each event's table that match keep.
func tableRows(table string, keep *regexp.Regexp) (rows []string) {
	event := ""
	for _, line := range squeezedLines(table) {
		if _, name, ok := strings.Cut(line, " of event "); ok {
			event = name
		} else if strings.Contains(line, "% ") && !strings.HasPrefix(line, "#") && keep.MatchString(line) {
			rows = append(rows, event+" "+line)
		}
	}
	slices.Sort(rows)
	return rows
}

func TestTableMatchesPerf(t *testing.T) {
	compare := func(t *testing.T, path, flags, keep string) {
		perf, gperf := bothTools(t, append([]string{"report", "--stdio", "--no-inline", "-g", "none", "-i", path}, strings.Fields(flags)...)...)
		want, got := tableRows(perf.OK(t).Stdout, regexp.MustCompile(keep)), tableRows(gperf.Stdout, regexp.MustCompile(keep))
		if t.Logf("%s %s: %d rows", filepath.Base(path), flags, len(want)); len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%s %s:\n%s\nperf has:\n%s", path, flags, strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
	t.Run("fresh", func(t *testing.T) {
		path := perfRecordsCalls(t, "-g", "--sample-cpu", "-e", "sched:sched_switch")
		const own = `\] (spin|recurse|inner|outer|main)$`
		compare(t, path, "-s comm,dso,sym -n", own)
		compare(t, path, "-s sym --no-children", own)
		compare(t, path, "-s pid -n --no-children", ".")
		compare(t, path, "-s cpu,comm -n --no-children", ".")
		compare(t, path, "-s sym --no-children --symbols spin,inner", own)
		compare(t, path, "-s sym --no-children --symbols spin,inner --percentage relative", own)
		compare(t, path, "-s srcline --no-children", `calls\.c:`)
	})
	t.Run("corpus", func(t *testing.T) {
		for _, name := range []string{"converter-with-callchain", "quipper-callgraph-3.8", "quipper-hw-and-sw-3.4", "quipper-armv7-3.4", "quipper-i686-3.4", "lnt-fib-aarch64"} {
			compare(t, filepath.Join(testenv.Corpus(t), name+".data"), "-s comm,dso -n --no-children", ".")
		}
		compare(t, filepath.Join(testenv.Corpus(t), "quipper-callgraph-3.8.data"), "-s dso --children", `[^\]]$|kallsyms`)
	})
}

func TestStatsMatchPerf(t *testing.T) {
	perf, gperf := bothTools(t, "report", "--stats", "-i", perfRecordsCalls(t))
	counts := func(text string) map[string]string {
		found := map[string]string{}
		for _, match := range regexp.MustCompile(`(\w+) events: +(\d+)`).FindAllStringSubmatch(text, -1) {
			found[match[1]] = match[2]
		}
		return found
	}
	if want := counts(perf.OK(t).Stdout); want["SAMPLE"] == "" || !maps.Equal(counts(gperf.Stdout), want) {
		t.Errorf("%s\nperf has:%s", gperf.Stdout, perf.Stdout)
	}
}

func TestScriptText(t *testing.T) {
	path := writePhases(t, "perf.data", []phase{{1, 0, 10, []string{"main", "leaf"}}})
	for flags, want := range map[string]string{
		"": "app    10 [000]     5.000000:    1000000   cpu-clock: \n" +
			"\tffffffffc0001010 leaf+0x10 (leaf)\n\tffffffffc0000010 main+0x10 (main)\n\n",
		"-G --ns -F pid,tid,time,ip,sym":    "   10/10        5.000000000:  ffffffffc0001010 leaf\n",
		"-F comm --show-lost-events":        "             app \n             app PERF_RECORD_LOST lost 7\n",
		"-F ip --max-stack 1":               "\n\tffffffffc0001010\n\n",
		"--json -F comm,time,ip,sym -G":     `{"comm":"app","time_ns":5000000000,"stack":[{"ip":"0xffffffffc0001010","sym":"leaf"}]}` + "\n",
		"-F tid --symbols main":             "",
		"-F tid --symbols leaf --comms app": "   10 \n",
	} {
		if got := runView(t, append([]string{"script", "-i", path}, strings.Fields(flags)...)...).Stdout; got != want {
			t.Errorf("%q gives\n%q, want\n%q", flags, got, want)
		}
	}
}

func TestScriptEndsQuietlyOnAClosedPipe(t *testing.T) {
	path := writePhases(t, "perf.data", slices.Repeat(twoSeconds, 10))
	result := testenv.Run(t, "sh", "-c", `("$0" script -i "$1"; echo "status $?" >&2) | head -n 1`, testenv.Gperf(t), path)
	if result.Stderr != "status 0\n" || !strings.HasPrefix(result.Stdout, "app ") {
		t.Error(result)
	}
}
