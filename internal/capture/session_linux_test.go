package capture

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gperf/format"
	"gperf/internal/event"
	"gperf/internal/testenv"
)

func resolved(t *testing.T, argument string) []*event.Event {
	t.Helper()
	specs, err := event.Parse(argument)
	if err != nil {
		t.Fatal(err)
	}
	events, err := event.Host().Resolve(specs)
	if err != nil {
		t.Fatal(err)
	}
	return events
}

// runSession returns the number of samples of each event.
func runSession(t *testing.T, config Config) (samples map[string]int, summary Summary) {
	t.Helper()
	s, err := Open(config)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if err := s.Start(); err != nil {
		t.Fatal(err)
	}
	samples = map[string]int{}
	for source := s.Source(); ; {
		record, err := source.Next()
		if errors.Is(err, io.EOF) {
			return samples, s.Summary()
		}
		if record.Type == format.RecordSample {
			samples[s.Layout.EventByID(SampleID(record)).Name]++
		}
	}
}

// Rings of their own make as many as a large machine has, so several
// goroutines drain them.
func TestManyRings(t *testing.T) {
	testenv.PerfEvents(t)
	var names []string
	for i := range 3 * ringsPerDrainer {
		names = append(names, fmt.Sprintf("page-faults/period=1,name=e%d/u", i))
	}
	samples, summary := runSession(t, Config{
		Target: Target{Command: []string{"true"}}, Events: resolved(t, strings.Join(names, ",")), RingSize: 32 << 10,
		Extensions: []Extension{{Prepare: func(s *Session) error {
			for _, e := range s.Events {
				e.OwnRing = true
			}
			return nil
		}}},
	})
	if len(samples) != len(names) || summary.Lost != 0 {
		t.Fatalf("%d lost, and samples of %v", summary.Lost, samples)
	}
	for name, count := range samples {
		if count != samples["e0"] {
			t.Errorf("%s has %d faults, and e0 %d", name, count, samples["e0"])
		}
	}
}

func TestExtensionHooks(t *testing.T) {
	testenv.PerfEvents(t)
	var calls []string
	var session *Session
	var virtual *Event
	called := func(hook string) { calls = slices.Compact(append(calls, hook)) }
	stopped := false
	samples, summary := runSession(t, Config{Target: Target{Command: []string{"true"}}, Extensions: []Extension{{
		Prepare: func(s *Session) error {
			called("Prepare")
			session, virtual = s, s.Add(resolved(t, "dummy/name=made-up/u")[0])
			virtual.Virtual, virtual.CountLost = true, func(refused uint64) uint64 { return refused + 3 }
			return nil
		},
		Attach: func(*Session) error { called("Attach"); return nil },
		Drain: func(dst []byte) []byte {
			if stopped {
				called("Drain")
				dst, _ = session.Layout.AppendSample(dst, &format.Sample{Origin: format.Origin{Event: &virtual.Event.Event, ID: virtual.IDs[0]}})
			}
			return dst
		},
		Stop:  func() { called("Stop"); stopped = true },
		Notes: func() []string { called("Notes"); return []string{"a note"} },
		Close: func() error { called("Close"); return nil },
	}}})
	if got := strings.Join(calls, " "); got != "Prepare Attach Stop Drain Notes Close" {
		t.Errorf("the hooks ran as %s", got)
	}
	if samples["made-up"] != 1 || summary.Lost != 3 || !slices.Contains(summary.Notes, "a note") {
		t.Errorf("samples %v, summary %+v", samples, summary)
	}
}

func TestFailedOpenLeavesNothing(t *testing.T) {
	testenv.PerfEvents(t)
	refusal, closed := errors.New("refused"), 0
	marker := t.TempDir() + "/ran"
	open := func() int {
		_, err := Open(Config{Target: Target{Command: []string{"touch", marker}}, Events: resolved(t, "cpu-clock"), Extensions: []Extension{
			{Attach: func(*Session) error { return refusal }},
			{Close: func() error { closed++; return nil }},
		}})
		if !errors.Is(err, refusal) {
			t.Fatal(err)
		}
		return len(listIDs("/proc/self/fd"))
	}
	if first, second := open(), open(); second != first || closed != 2 {
		t.Errorf("%d descriptors became %d, and Close ran %d times", first, second, closed)
	}
	if _, err := os.Stat(marker); err == nil {
		t.Error("the workload ran")
	}
}

func TestSessionsLeaveNothing(t *testing.T) {
	testenv.PerfEvents(t)
	run := func() {
		runSession(t, Config{Target: Target{Command: []string{"true"}}, Events: resolved(t, "cpu-clock")})
	}
	run() // starts what the runtime keeps, such as its receiver of signals
	goroutines, descriptors, processors := runtime.NumGoroutine(), len(listIDs("/proc/self/fd")), runtime.GOMAXPROCS(0)
	for range 10 {
		run()
	}
	if now := runtime.GOMAXPROCS(0); now != processors {
		t.Errorf("GOMAXPROCS went from %d to %d", processors, now)
	}
	testenv.Eventually(t, "the sessions' goroutines and descriptors are gone", func() bool {
		return runtime.NumGoroutine() <= goroutines && len(listIDs("/proc/self/fd")) <= descriptors
	})
}

func TestRingsSuitTheRate(t *testing.T) {
	for _, test := range []struct {
		event string
		mode  event.StackMode
		want  int
	}{
		{"cpu-clock", event.StacksFP, 512 << 10},
		{"cpu-clock/freq=50000/", event.StacksFP, 2 << 20},
		{"cpu-clock/period=1000000/", event.StacksDWARF, 2 << 20},
		{"cpu-clock", event.StacksAuto, 8 << 20},
		{"cpu-clock/freq=50000/", event.StacksAuto, 32 << 20},
		{"faults/period=1/", event.StacksFP, 16 << 20},
	} {
		s := Session{config: Config{Sampling: event.Sampling{CallGraph: event.CallGraph{Mode: test.mode}}}}
		s.Add(resolved(t, test.event)[0])
		if got := ringSizeFor(s.Events); got != test.want {
			t.Errorf("%s with %v: %d bytes, want %d", test.event, &s.config.Sampling.CallGraph, got, test.want)
		}
	}
}

func TestSizes(t *testing.T) {
	page := os.Getpagesize()
	for value, want := range map[string]int{
		"1": page, "3": 4 * page, "1B": page, "4M": 4 << 20, "1.5mb": 2 << 20, "512KiB": 512 << 10,
		"0": 0, "-1": 0, "2G": 0, "M": 0, "NaN": 0, "99999999999999999": 0,
	} {
		if got, err := ParseRingSize(value); got != want || (err != nil) != (want == 0) {
			t.Errorf("-m %s gives %d (%v), want %d", value, got, err, want)
		}
	}
}

func TestParseMapping(t *testing.T) {
	for line, want := range map[string]format.Mmap{
		"1000-3000 r-xp 00002000 fe:01 77       /a  b\\012c (deleted)\n": {
			Start: 0x1000, Size: 0x2000, Offset: 0x2000, Major: 0xfe, Minor: 1, Inode: 77, Prot: 5, Flags: 2, Path: "/a  b\nc (deleted)",
		},
		"1000-2000 rwxs 00000000 00:00 0 \n": {Start: 0x1000, Size: 0x1000, Offset: 0x1000, Prot: 7, Flags: 1, Path: "//anon"},
	} {
		if got, ok := parseMapping(line); !ok || fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%q gives %+v", line, got)
		}
	}
}

func FuzzParseMapping(f *testing.F) {
	f.Add("1000-3000 r-xp 00002000 fe:01 77 /bin/sh\n")
	f.Fuzz(func(t *testing.T, line string) {
		if m, _ := parseMapping(line); m.Path == "" {
			t.Errorf("%q gives no path", line)
		}
	})
}
