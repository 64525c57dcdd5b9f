package e2e

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/pprof/profile"

	"gperf/format"
	"gperf/internal/testenv"
)

// subjectCall is the tracepoint that the subject's "calls" step hits.
const subjectCall = "syscalls:sys_enter_getpgid"

var builtSubject struct {
	sync.Mutex
	program []byte
}

// subjectProgram returns testdata/subject.c, built without frame pointers.
func subjectProgram(t *testing.T) []byte {
	t.Helper()
	builtSubject.Lock()
	defer builtSubject.Unlock()
	if builtSubject.program == nil {
		source := mustRead(t, testenv.Source(t, "e2e", "testdata", "subject.c"))
		builtSubject.program = mustRead(t, testenv.Compile(t, "gcc", "subject.c", string(source),
			"-O1", "-g", "-fomit-frame-pointer", "-fno-stack-protector", "-static", "-pthread"))
	}
	return builtSubject.program
}

func mustRead(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// studio is a folder with ./subject in it, in which a test records.
type studio struct {
	testenv.Cmd
	t *testing.T
}

func newStudio(t *testing.T) studio {
	t.Helper()
	testenv.PerfEvents(t)
	s := studio{testenv.Cmd{Dir: testenv.PublicDir(t)}, t}
	// A shell writes it: a descriptor of ours could leak into another test's
	// fork, and make the file too busy to run.
	testenv.Cmd{Dir: s.Dir, Stdin: strings.NewReader(string(subjectProgram(t)))}.Run(t, "sh", "-c", "cat >subject && chmod 755 subject").OK(t)
	s.Env = []string{"PATH=" + filepath.Dir(testenv.Gperf(t)) + ":" + os.Getenv("PATH"), "SUDO_UID="}
	return s
}

func (s studio) path(name string) string { return filepath.Join(s.Dir, name) }

func (s studio) start(args string) *testenv.Process {
	s.t.Helper()
	return s.Start(s.t, "sh", "-c", "exec gperf record "+args)
}

func (s studio) record(args string) testenv.Result {
	s.t.Helper()
	return s.start(args).Wait()
}

func (s studio) shell(script string) testenv.Result {
	s.t.Helper()
	return s.Run(s.t, "sh", "-c", script)
}

func (s studio) touch(name string) { saveFile(s.t, s.Dir, name, nil) }

// awaitSamples waits until the recording in progress holds 20 samples.
func (s studio) awaitSamples() {
	s.t.Helper()
	testenv.Eventually(s.t, "samples in perf.data", func() bool {
		counts, _ := recordCounts(s.path("perf.data"))
		return counts[format.RecordSample] >= 20
	})
}

func awaitOutput(t *testing.T, p *testenv.Process, word string) {
	t.Helper()
	testenv.Eventually(t, "the output "+word, func() bool { return strings.Contains(p.Stdout(), word) })
}

func recordCounts(path string) (map[format.RecordType]int, error) {
	reader, err := format.Open(path)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	counts := map[format.RecordType]int{}
	for {
		record, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return counts, nil
		}
		if err != nil {
			return counts, err
		}
		counts[record.Type]++
	}
}

// recordSummary reads the last line that gperf record printed.
func recordSummary(t *testing.T, result testenv.Result) (samples, lost int) {
	t.Helper()
	match := regexp.MustCompile(`wrote .* \([\d.]+ \w+\): (\d+) samples, (\d+) lost\n$`).FindStringSubmatch(result.Stderr)
	if match == nil {
		t.Fatalf("no summary on the last line: %v", result)
	}
	samples, _ = strconv.Atoi(match[1])
	lost, _ = strconv.Atoi(match[2])
	return samples, lost
}

// perfReads checks that perf reads a recording without a warning, and finds
// that many samples in it. It returns perf's script.
func perfReads(t *testing.T, path string, samples int) string {
	t.Helper()
	perf := testenv.Tool(t, "perf")
	script := ""
	for _, args := range []string{"evlist", "report --stdio --header --no-inline -g none", "script --no-inline --max-stack 4096 -F comm,event,ip,sym"} {
		result := testenv.Run(t, perf, append(strings.Fields(args), "-f", "-i", path)...).OK(t)
		// A busy machine may cause losses, which perf is right to point out.
		if warning := regexp.MustCompile(`Warning:\nProcessed \d+ \w+ and lost .*\n+(Check IO/CPU overload!\n+)?`).ReplaceAllString(result.Stderr, ""); warning != "" {
			t.Errorf("perf warns: %v", result)
		}
		script = result.Stdout
	}
	if got := len(regexp.MustCompile(`(?m)^ *\S+ +\S+: `).FindAllStringIndex(script, -1)); got != samples {
		t.Errorf("perf finds %d samples in %s, want %d", got, path, samples)
	}
	return script
}

// functionsOf lists a sample's functions, innermost first, with "?" for a frame
// without a name.
func functionsOf(s *profile.Sample) []string {
	var names []string
	for _, location := range s.Location {
		if len(location.Line) == 0 {
			names = append(names, "?")
		}
		for _, line := range location.Line {
			names = append(names, line.Function.Name)
		}
	}
	return names
}

// samplesUnder counts the samples whose stack holds these consecutive frames,
// innermost first and separated by spaces.
func samplesUnder(p *profile.Profile, frames string) int {
	return int(samplesBy(p, func(s *profile.Sample) string {
		return strconv.FormatBool(strings.Contains(" "+strings.Join(functionsOf(s), " ")+" ", " "+frames+" "))
	})["true"])
}

func profileOf(t *testing.T, path string) *profile.Profile {
	t.Helper()
	p, _ := reportProfile(t, "-i", path)
	return p
}

// wantWholeStacks checks a recording of the subject's "burn" step.
func wantWholeStacks(t *testing.T, p *profile.Profile) {
	t.Helper()
	burning, whole := samplesUnder(p, "burn"), samplesUnder(p, "burn descend descend descend main __libc_start_call_main")
	if whole == 0 || whole < burning*9/10 {
		t.Errorf("%d of %d stacks are whole: %v", whole, burning, samplesBy(p, func(s *profile.Sample) string { return strings.Join(functionsOf(s), " ") }))
	}
}

func wantMessage(t *testing.T, result testenv.Result, status int, parts ...string) {
	t.Helper()
	if result.Status != status || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(result.Stderr, part) }) {
		t.Errorf("want status %d and %q from %v", status, parts, result)
	}
}
