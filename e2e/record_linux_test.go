package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"gperf/format"
	"gperf/internal/testenv"
)

func TestRecordWholeStacksByDefault(t *testing.T) {
	s := newStudio(t)
	samples, _ := recordSummary(t, s.record("./subject burn 200").OK(t))
	p := profileOf(t, s.path("perf.data"))
	wantWholeStacks(t, p)
	if size := len(mustRead(t, s.path("perf.data"))); size > 64<<10+500*samples {
		t.Errorf("%d samples take %d bytes", samples, size)
	}
	attrs := s.shell("gperf evlist -v").OK(t).Stdout
	if strings.Count(attrs, "\n") > strings.Count(attrs, "sample_freq: 999") || strings.Contains(attrs, "STACK_USER") {
		t.Errorf("the file's events are %s", attrs)
	}
	script := perfReads(t, s.path("perf.data"), samples)
	whole := regexp.MustCompile(`burn\n(\s+\w+ descend\n){3}\s+\w+ main\n\s+\w+ __libc_start_call_main`).FindAllString(script, -1)
	if want := samplesUnder(p, "burn descend descend descend main __libc_start_call_main"); len(whole) != want {
		t.Errorf("perf shows %d whole stacks, and gperf %d", len(whole), want)
	}
}

func TestRecordMarksStacksDeeperThanTheCopy(t *testing.T) {
	s := newStudio(t)
	s.record("--call-graph unwind,8192 ./subject depth 20 burn 100").OK(t)
	p := profileOf(t, s.path("perf.data"))
	if cut, burning := samplesUnder(p, "descend [truncated]"), samplesUnder(p, "burn descend"); cut == 0 || cut < burning {
		t.Errorf("%d of %d stacks are marked", cut, burning)
	}
}

func TestRecordCompilers(t *testing.T) {
	for _, compiler := range []string{"clang++", "g++"} {
		t.Run(compiler, func(t *testing.T) {
			s := newStudio(t)
			saveFile(t, s.Dir, "a.cc", []byte("#include <regex>\nbool f(const char *s) { return std::regex_match(s, std::regex(s)); }\n"))
			s.record("-F 499 " + testenv.Tool(t, compiler) + " -c a.cc").OK(t)
			p := profileOf(t, s.path("perf.data"))
			// The loader's work comes before libc's start, and takes a large share of so short a run.
			all := int(columnTotals(p)[0])
			if cut, started := samplesUnder(p, "[truncated]"), samplesUnder(p, "_start")+samplesUnder(p, "__libc_start_call_main"); cut > all/10 || started == 0 {
				t.Errorf("of %d stacks, %d are cut short and %d reach libc's start", all, cut, started)
			}
		})
	}
}

func TestRecordModesThatPerfReads(t *testing.T) {
	for name, mode := range map[string]struct {
		flags string
		root  bool
		whole bool
		attr  string
	}{
		"fp":         {flags: "--call-graph fp -c 2000000", attr: "sample_period: 2000000"},
		"none":       {flags: "--call-graph none --sample-cpu", attr: "IP|TID|TIME|CPU|PERIOD|IDENTIFIER"},
		"dwarf":      {flags: "--call-graph dwarf,16384", whole: true, attr: "sample_stack_user: 16384"},
		"zstd":       {flags: "-g -z", whole: true},
		"zstd level": {flags: "-z12 -F 2000", whole: true, attr: "sample_freq: 2000"},
		"data":       {flags: "-d -e page-faults,cpu-clock", whole: true, attr: "ADDR"},
		"clock":      {flags: "-k CLOCK_MONOTONIC_RAW", whole: true, attr: "clockid: 4"},
		"switches":   {flags: "--switch-events", whole: true, attr: "context_switch: 1"},
		"group":      {flags: "-e {cpu-clock,faults}:u", whole: true, attr: "exclude_kernel: 1"},
		"mixed":      {flags: "-e 'syscalls:sys_*_getpgid' -e task-clock/name=work/", root: true, attr: "work: type: 1"},
		"unwind":     {flags: "--call-graph unwind -e " + subjectCall + ",cpu-clock", root: true, whole: true},
	} {
		t.Run(name, func(t *testing.T) {
			if mode.root {
				testenv.Root(t)
			}
			s := newStudio(t)
			samples, _ := recordSummary(t, s.record(mode.flags+" ./subject calls 10 sleep 1 burn 50").OK(t))
			p := profileOf(t, s.path("perf.data"))
			if samplesUnder(p, "burn") == 0 {
				t.Error("no sample is in burn")
			}
			if mode.whole {
				wantWholeStacks(t, p)
			}
			if name == "unwind" && samplesUnder(p, "calls main") < 10 {
				t.Error("the tracepoint's stacks are not unwound")
			}
			counts, _ := recordCounts(s.path("perf.data"))
			if counts[format.RecordSample] != samples || (counts[format.RecordSwitch] > 0) != (name == "switches") {
				t.Errorf("%d samples were announced, and the file has %v", samples, counts)
			}
			if attrs := s.shell("gperf evlist -v").OK(t).Stdout; !strings.Contains(attrs, mode.attr) {
				t.Errorf("%q is not in %s", mode.attr, attrs)
			}
			perfReads(t, s.path("perf.data"), samples)
		})
	}
}

func TestRecordLeaderReadsItsGroup(t *testing.T) {
	s := newStudio(t)
	samples, _ := recordSummary(t, s.record("-e '{cpu-clock,task-clock}:Su' ./subject burn 50").OK(t))
	if totals := columnTotals(profileOf(t, s.path("perf.data"))); samples == 0 || len(totals) != 4 || totals[0] != int64(samples) || totals[2] != totals[0] {
		t.Errorf("%d samples give the totals %v", samples, totals)
	}
	if got := s.shell("gperf evlist -g").OK(t).Stdout; got != "{cpu-clock,task-clock}\n" {
		t.Errorf("the events are %q", got)
	}
	perfReads(t, s.path("perf.data"), 2*samples)
}

func TestRecordToPipe(t *testing.T) {
	for _, flags := range []string{"", "-z", "-e cpu-clock," + subjectCall} {
		t.Run(flags, func(t *testing.T) {
			if strings.Contains(flags, subjectCall) {
				testenv.Root(t)
			}
			s := newStudio(t)
			result := s.shell("gperf record -o - " + flags + " ./subject say hello calls 5 burn 50 | cat >piped").OK(t)
			samples, _ := recordSummary(t, result)
			wantMessage(t, result, 0, "hello\n")
			wantWholeStacks(t, profileOf(t, s.path("piped")))
			testenv.Tool(t, "perf")
			script := s.shell("cat piped | perf script -i - -G -F comm,event").OK(t)
			if strings.Count(script.Stdout, "subject") != samples || script.Stderr != "" && !strings.Contains(script.Stderr, "lost") {
				t.Errorf("want %d samples from %v", samples, script)
			}
		})
	}
}

func TestRecordExactCounts(t *testing.T) {
	testenv.Root(t)
	for args, want := range map[string]int{
		"./subject calls 100 fork-calls 50":                                      150,
		"--no-inherit ./subject calls 100 fork-calls 50":                         100,
		"--filter 'pid == 1' --exclude-perf ./subject calls 100":                 50,
		"--filter 'pid > 0' --filter 'pid != 1' ./subject calls 100":             0,
		"-D 3600000 ./subject calls 100":                                         0,
		"--duration 1h -c 10 taskset -c " + firstCPU(t) + " ./subject calls 100": 10,
	} {
		s := newStudio(t)
		if samples, lost := recordSummary(t, s.record("-e "+subjectCall+" "+args).OK(t)); samples != want || lost != 0 {
			t.Errorf("%s: %d samples and %d lost, want %d samples", args, samples, lost, want)
		}
	}
}

func firstCPU(t *testing.T) string {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	return strconv.Itoa(cpu)
}

func TestRecordAfterDelay(t *testing.T) {
	s := newStudio(t)
	recorder := s.start("-D 50 ./subject burn 600000")
	s.awaitSamples()
	_ = recorder.Signal(os.Interrupt)
	recorder.Wait()
	wantWholeStacks(t, profileOf(t, s.path("perf.data")))
}

func TestRecordBreakpoint(t *testing.T) {
	s := newStudio(t)
	result := s.record("-e mem:0x20000000/8:w:u ./subject write 25")
	if strings.Contains(result.Stderr, "cannot open mem:") {
		t.Skip("this machine has no breakpoint registers: ", result.Stderr)
	}
	samples, _ := recordSummary(t, result.OK(t))
	if samples != 25 {
		t.Errorf("%d samples of 25 writes", samples)
	}
	perfReads(t, s.path("perf.data"), samples)
}

func TestRecordAttachesWhileThreadsComeAndGo(t *testing.T) {
	testenv.Root(t)
	s := newStudio(t)
	subject := s.Start(t, "./subject", "churn", "400")
	awaitOutput(t, subject, "ready")
	recorder := s.start(fmt.Sprintf("-e %s -p %d", subjectCall, subject.Pid))
	testenv.Eventually(t, "the recording's start", func() bool { _, err := os.Stat(s.path("perf.data")); return err == nil })
	s.touch("go")
	// The recorder ends by itself, with its target.
	if samples, lost := recordSummary(t, recorder.Wait().OK(t)); samples != 400 || lost != 0 {
		t.Errorf("%d samples and %d lost, of 400 calls", samples, lost)
	}
	perfReads(t, s.path("perf.data"), 400)
}

func TestRecordRunningTask(t *testing.T) {
	for _, flag := range []string{"-p", "-t"} {
		s := newStudio(t)
		subject := s.Start(t, "./subject", "say", "ready", "burn", "600000")
		awaitOutput(t, subject, "ready")
		// The command only sets how long the run lasts.
		recorder := s.start(fmt.Sprint(flag, subject.Pid, " ./subject await done"))
		s.awaitSamples()
		s.touch("done")
		samples, _ := recordSummary(t, recorder.Wait().OK(t))
		_ = subject.Kill()
		wantWholeStacks(t, profileOf(t, s.path("perf.data")))
		perfReads(t, s.path("perf.data"), samples)
	}
}

func TestRecordDuration(t *testing.T) {
	s := newStudio(t)
	recordSummary(t, s.record("--duration 0.1 ./subject await never").OK(t))
}

func TestRecordWorkloadIsUndisturbed(t *testing.T) {
	s := newStudio(t)
	saveFile(t, s.Dir, "plain", []byte("echo no shebang\n"))
	const look = `sh -c 'ls /proc/$$/fd; ulimit -Sn; ulimit -Sl; grep SigIgn /proc/$$/status; echo "$0" >&3; ./plain' 'a b'`
	result := s.shell("chmod +x plain; ulimit -Sn 256; ulimit -Sl 32; exec 3>&1; " + look + "; echo ---; gperf record -q " + look + "; gperf record -q ./plain").OK(t)
	alone, recorded, _ := strings.Cut(result.Stdout, "---\n")
	if recorded != alone+"no shebang\n" || result.Stderr != "" {
		t.Errorf("the workload sees a difference: %v", result)
	}
	wantMessage(t, s.record("./subject exit 7"), 7, "0 lost")
	wantMessage(t, s.record("sh -c 'kill -SEGV $$'"), 128+11, "0 lost")
}

func TestRecordLeavesAnotherRecorderWhole(t *testing.T) {
	s := newStudio(t)
	s.shell(testenv.Tool(t, "perf") + " record -q -N -g -e cpu-clock -o outer.data gperf record -q ./subject burn 300").OK(t)
	for name, wantID := range map[string]bool{"outer.data": false, "perf.data": true} {
		script := s.shell("gperf script --show-mmap-events -G -i " + name).OK(t).Stdout
		mapping := regexp.MustCompile(`MMAP2 .*r-xp .*/subject\n`).FindString(script)
		if mapping == "" || strings.Contains(mapping, "<") != wantID || !strings.Contains(script, " burn+") {
			t.Errorf("%s has the mapping %q, or lacks names", name, mapping)
		}
	}
}

func TestRecordLiveLine(t *testing.T) {
	s := newStudio(t)
	recorder := s.Start(t, testenv.Tool(t, "script"), "-qefc", "gperf record ./subject await done", "/dev/null")
	awaitOutput(t, recorder, "samples, 0 lost\r")
	s.touch("done")
	shown := recorder.Wait().OK(t).Stdout
	if !regexp.MustCompile(`(?s)\x1b\[Kgperf: \d+s, [\d.]+ \w+, \d+ samples, 0 lost\r.*\x1b\[K.*gperf: wrote perf.data`).MatchString(shown) {
		t.Errorf("the terminal got %q", shown)
	}
}

func TestRecordFlagsOfPerfScripts(t *testing.T) {
	s := newStudio(t)
	s.record("-B -N -P -R --buildid-mmap --sample-identifier --strict-freq -F 99 --all-user -e cpu-clock:k ./subject burn 100").OK(t)
	attr := s.shell(testenv.Gperf(t) + " evlist -v").OK(t).Stdout
	if !strings.Contains(attr, "RAW") || !strings.Contains(attr, "exclude_kernel") || strings.Contains(attr, "exclude_user") {
		t.Errorf("want raw samples of user mode, got %s", attr)
	}
	wantWholeStacks(t, profileOf(t, s.path("perf.data")))
}

func TestRecordErrors(t *testing.T) {
	s := newStudio(t)
	for args, want := range map[string]struct {
		status int
		part   string
	}{
		"":                                 {2, "no target"},
		"-e cpu-clock,cylces true":         {2, "did you mean cycles?\n  -e cpu-clock,cylces\n               ^"},
		"-F 10 -c 10 true":                 {2, "give one"},
		"--all-user --all-kernel true":     {2, "give one"},
		"--strict-freq -F 2000000000 true": {1, "lower -F"},
		"-F 0 true":                        {2, "from 1 to"},
		"-z23 true":                        {2, "from 1 to 22"},
		"-m lots true":                     {2, "number of pages"},
		"--call-graph frames true":         {2, "auto, none, fp"},
		"--filter a true":                  {2, "must follow the -e"},
		"--aux-sample true":                {2, "unknown flag: --aux-sample"},
		"--overwrite -o - true":            {2, "several files"},
		"--switch-max-files 2 true":        {2, "needs --switch-output"},
		"-a -p 1":                          {2, "give one kind"},
		"-C 3-1":                           {2, `-C: "3-1" is neither a number nor a range`},
		"-p 4194303 4194304":               {2, "join ids with commas"},
		"-p '4194303 4194304'":             {1, "there is no process 4194303"},
		"-p '' true":                       {2, "give at least one number"},
		"-G a,b true":                      {2, "2 cgroups for"},
		"-p 4194304":                       {1, "there is no process 4194304"},
		"-u nobody-at-all":                 {1, "has no user"},
		"-C 60000 true":                    {1, "is not online"},
		"./absent":                         {1, `cannot run "./absent"`},
		"-o absent/x true":                 {1, "create the folder"},
		"-o . true":                        {1, "is a folder"},
		"-b -e cpu-clock true":             {1, "records branches"},
		"--call-graph dwarf -m1 true":      {1, "does not fit"},
	} {
		wantMessage(t, s.record(args), want.status, want.part)
	}
	wantMessage(t, s.shell("./subject seccomp "+testenv.Gperf(t)+" record true"), 1, "seccomp filter forbids perf_event_open")
	if left, _ := filepath.Glob(s.path("*")); len(left) != 1 {
		t.Errorf("failed runs left %v", left)
	}
}

func TestList(t *testing.T) {
	listed := testenv.Run(t, testenv.Gperf(t), "list", "sw").OK(t).Stdout
	if !regexp.MustCompile(`(?m)^cpu-clock +\[software\]$`).MatchString(listed) || strings.Contains(listed, "tracepoint") {
		t.Errorf("the software events are\n%s", listed)
	}
	testenv.Root(t)
	if got := strings.Fields(testenv.Run(t, testenv.Gperf(t), "list", "sched:*_switch").OK(t).Stdout); len(got) != 2 || got[0] != "sched:sched_switch" {
		t.Errorf("the pattern gives %q", got)
	}
}

func TestRecordingManualExamples(t *testing.T) {
	s := newStudio(t)
	s.shell("printf '#!/bin/sh\nexec ./subject burn 20\n' >server; chmod +x server").OK(t)
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(mustRead(t, testenv.Source(t, "docs", "recording.md")), -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no examples")
	}
	for _, block := range blocks {
		for line := range strings.Lines(string(block[1])) {
			t.Run("", func(t *testing.T) {
				command, privileged := strings.CutPrefix(line, "sudo ")
				if privileged {
					testenv.Root(t)
				}
				s.Run(t, "sh", "-c", command).OK(t)
			})
		}
	}
}
