package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"gperf/format"
	"gperf/internal/testenv"
)

func TestRecordFinishesOnSignals(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(signal.String(), func(t *testing.T) {
			s := newStudio(t)
			// The suite itself may be running under nohup.
			recorder := s.Start(t, "env", "--default-signal", "gperf", "record", "./subject", "burn", "600000")
			s.awaitSamples()
			_ = recorder.Signal(signal)
			result := recorder.Wait()
			samples, _ := recordSummary(t, result)
			wantMessage(t, result, 128+int(syscall.SIGTERM))
			// Only a finished file has the names.
			s.shell("rm subject").OK(t)
			wantWholeStacks(t, profileOf(t, s.path("perf.data")))
			perfReads(t, s.path("perf.data"), samples)
		})
	}
}

func TestRecordSurvivesKill(t *testing.T) {
	for _, flags := range []string{"", "-z", "-e " + subjectCall} {
		t.Run(flags, func(t *testing.T) {
			traced := strings.Contains(flags, subjectCall)
			if traced {
				testenv.Root(t)
			}
			s := newStudio(t)
			recorder := s.start(flags + " sh -c 'exec ./subject calls 20 burn 100 await done >/dev/null 2>&1'")
			// Samples reach the file although no later ones push them out.
			s.awaitSamples()
			seenByPerf := func() int {
				return strings.Count(s.Run(t, testenv.Tool(t, "perf"), "script", "-G", "-F", "comm", "-i", "perf.data").Stdout, "\n")
			}
			if flags == "" {
				testenv.Eventually(t, "perf to see the samples", func() bool { return seenByPerf() >= 20 })
			}
			_ = recorder.Kill()
			recorder.Wait()
			s.touch("done")
			p := profileOf(t, s.path("perf.data"))
			if traced && samplesUnder(p, "syscall") != 20 {
				t.Errorf("%d of 20 calls are left", samplesUnder(p, "syscall"))
			} else if !traced {
				wantWholeStacks(t, p)
			}
			if flags == "" && seenByPerf() < 20 {
				t.Errorf("perf finds %d samples", seenByPerf())
			}
		})
	}
}

func TestRecordStopsOnFullDisk(t *testing.T) {
	testenv.Root(t)
	s := newStudio(t)
	result := s.shell(testenv.Tool(t, "unshare") + ` -m sh -c '
		mkdir disk && mount -t tmpfs -o size=128k none disk || exit 9
		gperf record -o disk/perf.data -e ` + subjectCall + ` ./subject calls 5000 await never
		status=$?; cp disk/perf.data .; exit $status'`)
	wantMessage(t, result, 1, "cannot write disk/perf.data: no space left on device", "make room")
	kept := regexp.MustCompile(`is readable, with the first (\d+) samples`).FindStringSubmatch(result.Stderr)
	if kept == nil {
		t.Fatal(result)
	}
	samples, _ := strconv.Atoi(kept[1])
	if got := samplesUnder(profileOf(t, s.path("perf.data")), "syscall"); got < samples || samples < 500 {
		t.Errorf("%d samples are readable, of %d announced", got, samples)
	}
	perfReads(t, s.path("perf.data"), samples)
}

func TestRecordStopsWhenItsReaderDoes(t *testing.T) {
	s := newStudio(t)
	wantMessage(t, s.shell("gperf record -o - ./subject burn 600000 | head -c 1 >/dev/null"), 0, "broken pipe")
}

func TestRecordCountsEveryLoss(t *testing.T) {
	testenv.Root(t)
	s := newStudio(t)
	recorder := s.start("-m 1 -e " + subjectCall + " ./subject say ready await 1 calls 3000 say one await 2 calls 30000 say two await 3 calls 3000 say three")
	awaitOutput(t, recorder, "ready")
	// Nothing is written after the last storm, so the kernel never reports it.
	for i, word := range []string{"one", "two", "three"} {
		signal := map[bool]syscall.Signal{true: syscall.SIGSTOP, false: syscall.SIGCONT}[i != 1]
		_ = recorder.Signal(signal)
		s.touch(strconv.Itoa(i + 1))
		awaitOutput(t, recorder, word)
	}
	_ = recorder.Signal(syscall.SIGCONT)
	result := recorder.Wait().OK(t)
	samples, lost := recordSummary(t, result)
	if samples+lost != 36000 || samples == 0 || lost == 0 {
		t.Errorf("%d kept and %d lost, of 36000 calls", samples, lost)
	}
	wantMessage(t, result, 0, "use a larger -m")
	if comments := strings.Join(profileOf(t, s.path("perf.data")).Comments, "\n"); !strings.Contains(comments, strconv.Itoa(lost)) {
		t.Errorf("the profile does not count %d lost: %s", lost, comments)
	}
	perfReads(t, s.path("perf.data"), samples)
	reported := 0
	for _, match := range regexp.MustCompile(`PERF_RECORD_LOST lost (\d+)`).FindAllStringSubmatch(s.shell("perf script -G --show-lost-events").OK(t).Stdout, -1) {
		n, _ := strconv.Atoi(match[1])
		reported += n
	}
	if reported != lost {
		t.Errorf("perf finds %d in the LOST records, want %d", reported, lost)
	}
}

func TestRecordKeepsTheOldFile(t *testing.T) {
	s := newStudio(t)
	s.shell("echo first >perf.data; echo '#!/absent' >broken; chmod +x broken").OK(t)
	for _, args := range []string{"./absent", "./broken", "-e absent true", "-b -e cpu-clock true"} {
		result := s.record(args)
		if files := strings.Fields(s.shell("ls -A; cat perf.data").Stdout); result.Status == 0 || strings.Join(files, " ") != "broken perf.data subject first" {
			t.Errorf("%q are left after %v", files, result)
		}
	}
	s.shell("umask 0; SUDO_UID=4321 SUDO_GID=8765 gperf record true").OK(t)
	want := fmt.Sprintf("first\n600 %d %d\n", os.Getuid(), os.Getgid())
	if os.Getuid() == 0 {
		want = "first\n600 4321 8765\n"
	}
	if got := s.shell("cat perf.data.old; stat -c '%a %u %g' perf.data").Stdout; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	s.shell("gperf record -o /dev/null true && test -c /dev/null && test ! -e /dev/null.old").OK(t)
}

func TestRecordMaxSize(t *testing.T) {
	testenv.Root(t)
	s := newStudio(t)
	result := s.record("--max-size 200K -e " + subjectCall + " ./subject calls 20000 await never").OK(t)
	wantMessage(t, result, 0, "--max-size")
	if size := len(mustRead(t, s.path("perf.data"))); size < 200<<10 || size > 260<<10 {
		t.Errorf("the file has %d bytes", size)
	}
	samples, _ := recordSummary(t, result)
	perfReads(t, s.path("perf.data"), samples)
}

// callsIn checks that a piece of a recording names its calls, and counts them.
func callsIn(t *testing.T, path string) int {
	t.Helper()
	counts, err := recordCounts(path)
	samples := counts[format.RecordSample]
	if named := samplesUnder(profileOf(t, path), "syscall"); err != nil || named != samples {
		t.Errorf("%s names %d of %d calls (%v)", path, named, samples, err)
	}
	if script := perfReads(t, path, samples); strings.Count(script, "subject ") != samples || strings.Count(script, " syscall\n") != samples {
		t.Errorf("perf lacks names in %s", path)
	}
	return samples
}

func TestRecordSwitchOutput(t *testing.T) {
	testenv.Root(t)
	s := newStudio(t)
	pieces := func(name string) []string { found, _ := filepath.Glob(s.path(name + ".2*")); return found }
	s.record("-o size --switch-output=200K -e " + subjectCall + " ./subject calls 5000").OK(t)
	total := 0
	for _, piece := range pieces("size") {
		total += callsIn(t, piece)
	}
	if len(pieces("size")) < 2 || total != 5000 {
		t.Errorf("%d of 5000 calls are in %v", total, pieces("size"))
	}

	recorder := s.start("-o signal --switch-output -e " + subjectCall + " ./subject calls 10 say ready await go calls 20")
	awaitOutput(t, recorder, "ready")
	_ = recorder.Signal(syscall.SIGUSR2)
	testenv.Eventually(t, "the first file", func() bool { return len(pieces("signal")) == 1 })
	s.touch("go")
	recorder.Wait().OK(t)
	if found := pieces("signal"); len(found) != 2 || callsIn(t, found[0]) != 10 || callsIn(t, found[1]) != 20 {
		t.Errorf("want 10 and 20 calls in %v", found)
	}

	recorder = s.start("-o age --switch-output=50ms --switch-max-files 2 ./subject await done")
	testenv.Eventually(t, "three files", func() bool { return strings.Count(recorder.Stderr(), "wrote") >= 3 })
	s.touch("done")
	if recorder.Wait().OK(t); len(pieces("age")) != 2 {
		t.Errorf("%v are left", pieces("age"))
	}
}

func TestRecordOverwrite(t *testing.T) {
	testenv.Root(t)
	s := newStudio(t)
	recorder := s.start("--overwrite -m 4 -e " + subjectCall + " ./subject calls 100000 say ready await go calls 7")
	awaitOutput(t, recorder, "ready")
	if counts, _ := recordCounts(s.path("perf.data")); counts[format.RecordSample] != 0 {
		t.Errorf("before any signal, the file has %v", counts)
	}
	_ = recorder.Signal(syscall.SIGUSR2)
	testenv.Eventually(t, "the snapshot", func() bool { return strings.Contains(recorder.Stderr(), "wrote") })
	s.touch("go")
	recorder.Wait().OK(t)
	snapshots, _ := filepath.Glob(s.path("perf.data.*"))
	if len(snapshots) != 1 || callsIn(t, snapshots[0]) == 0 || callsIn(t, s.path("perf.data")) != 7 {
		t.Errorf("the snapshots are %v: %s", snapshots, recorder.Stderr())
	}
}

func TestRecordNamesAContainerThatIsGone(t *testing.T) {
	testenv.Root(t)
	s := newStudio(t)
	recorder := s.start(testenv.Tool(t, "unshare") + ` -m -p -f sh -c '
		exec 3<subject && mount -t tmpfs none /tmp && cat <&3 >/tmp/inner && chmod +x /tmp/inner &&
		/tmp/inner unlink /tmp/inner burn 100 jit 300 await done'`)
	testenv.Eventually(t, "samples in generated code", func() bool {
		return strings.Contains(s.shell("gperf script -G").Stdout, "/tmp/perf-")
	})
	s.touch("done")
	recorder.Wait().OK(t)
	s.shell("rm subject").OK(t)
	p := profileOf(t, s.path("perf.data"))
	wantWholeStacks(t, p)
	if samplesUnder(p, "inlined burn") == 0 || samplesUnder(p, "generated") == 0 {
		t.Errorf("the inline frame or the JIT name is missing:\n%v", p)
	}
}
