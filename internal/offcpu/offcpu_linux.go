// Package offcpu adds to a recording the time that threads spend blocked.
//
// It samples every context switch, with the same stacks as any sampled event,
// and holds each sample back until its thread runs again. The wait becomes the
// sample's period. This needs neither BPF nor scheduler statistics.
package offcpu

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"gperf/format"
	"gperf/internal/capture"
	"gperf/internal/event"
)

// EventName is the event whose period is nanoseconds blocked.
const EventName = "offcpu-time"

// defaultStackSize is half the usual copy: threads can block far more often
// than they are sampled, and each switch sets this much aside in the ring.
const defaultStackSize = 32 << 10

// Source is both an extension of a capture session and a stage of its recorder.
type Source struct {
	graph   event.CallGraph
	session *capture.Session
	event   *capture.Event
	ownIDs  map[uint64]bool

	started atomic.Uint64
	// sleepers passes records from findSleepers to the drain.
	sleepers []byte
	mu       sync.Mutex

	layout  *format.Layout
	exited  map[int32]bool
	threads map[int32]*thread
	sample  format.Sample
}

type thread struct {
	// held is the sample of the present wait, or has no Body.
	held format.Record
	// since is when the wait began.
	since uint64
}

// New returns a source for a run whose --call-graph is graph.
func New(graph event.CallGraph) *Source {
	// Without a stack, every wait would be in the scheduler.
	if graph.Mode != event.StacksFP && graph.Mode != event.StacksDWARF {
		graph.Mode = event.StacksUnwind
	}
	return &Source{graph: graph, ownIDs: map[uint64]bool{}, threads: map[int32]*thread{}, exited: map[int32]bool{}}
}

// Extension returns the part that joins the session.
func (s *Source) Extension() capture.Extension {
	keepIDs := func(int) error { return nil } // a reopened event has its old ID
	return capture.Extension{Prepare: s.prepare, Attach: s.attach, Reattach: keepIDs, Enabled: s.findSleepers, Drain: s.drainSleepers}
}

func (s *Source) prepare(session *capture.Session) error {
	if session.Target.CPUs != "" {
		return errors.New("--off-cpu cannot be limited with -C, since a thread may wake on any CPU")
	}
	attr := format.Attr{
		Type: format.TypeSoftware, Config: unix.PERF_COUNT_SW_CONTEXT_SWITCHES, Period: 1,
		SampleType: format.SamplePeriod, Flags: format.FlagContextSwitch,
	}
	e, err := event.New(EventName, attr, nil)
	if err != nil {
		return err
	}
	// Switches happen in the kernel: in user mode only, the event would be silent.
	e.Spec.Modifiers, e.CallGraph = "uk", s.graph
	s.session, s.event = session, session.Add(e)
	e.BranchType, e.SampleType = 0, e.SampleType&^(format.SampleBranchStack|format.SampleAddr|format.SampleDataSrc)
	if s.graph.StackSize == 0 {
		e.StackUser = min(e.StackUser, defaultStackSize)
	}
	// A burst of switches must not cost the other events their samples.
	s.event.OwnRing = true
	return nil
}

func (s *Source) attach(*capture.Session) error {
	for _, descriptor := range s.event.Descriptors {
		s.ownIDs[descriptor.ID] = true
	}
	return nil
}

// Start takes the layout of the records that Filter will see.
func (s *Source) Start(layout *format.Layout) { s.layout = layout }

// Filter appends what a record becomes. Records must come in time order.
func (s *Source) Filter(dst, encoded []byte) []byte {
	switch record, _, _ := format.Split(encoded); record.Type {
	case format.RecordSample, format.RecordSwitch, format.RecordSwitchCPUWide:
		var origin format.Origin
		if s.layout.DecodeOrigin(record, &origin) == nil && s.ownIDs[origin.ID] {
			return s.follow(dst, record, &origin)
		}
	case format.RecordFork, format.RecordComm, format.RecordExit:
		s.followLife(record)
	}
	return append(dst, encoded...)
}

// followLife keeps the last switch of a thread, which only a CPU-wide event
// sees, from passing for a wait that never ends.
func (s *Source) followLife(record format.Record) {
	switch body, _, _ := s.layout.Decode(record); body := body.(type) {
	case *format.Exit:
		if delete(s.threads, body.TID); s.event.CPUWide {
			s.exited[body.TID] = true
		}
	case *format.Fork:
		delete(s.exited, body.TID)
	case *format.Comm: // a thread that execs takes over its dead leader's ID
		delete(s.exited, body.TID)
	}
}

func (s *Source) follow(dst []byte, record format.Record, origin *format.Origin) []byte {
	if origin.TID <= 0 || s.exited[origin.TID] {
		return dst
	}
	t, seen := s.threads[origin.TID]
	if !seen {
		t = new(thread)
		s.threads[origin.TID] = t
	}
	switch {
	case record.Type == format.RecordSample:
		s.hold(t, seen, record)
	case record.Misc&format.MiscSwitchOut == 0:
		dst = s.release(dst, t, origin.Time)
	case record.Misc&format.MiscSwitchPreempt != 0:
		t.held.Body = t.held.Body[:0] // it could have run on
	}
	return dst
}

func (s *Source) hold(t *thread, seen bool, record format.Record) {
	sample := &s.sample
	if s.layout.DecodeSample(record, sample) != nil {
		return
	}
	since := sample.Time
	if sample.Period == asleepAtStart {
		if seen {
			return // it has stirred since, and the kernel's records know better
		}
		since = s.started.Load()
	}
	t.held, t.since = format.Record{Type: record.Type, Misc: record.Misc, Body: t.held.Body[:0]}, since
	// A kernel thread is idle rather than blocked.
	if sample.RegsUser.ABI != format.RegsNone || slices.Contains(sample.Callchain, format.ContextUser) {
		t.held.Body = append(t.held.Body, record.Body...)
	}
}

// release appends the thread's sample, if it has one. The sample moves to the
// end of the wait, which keeps the recording in order.
func (s *Source) release(dst []byte, t *thread, now uint64) []byte {
	if len(t.held.Body) > 0 && now > t.since && s.layout.DecodeSample(t.held, &s.sample) == nil {
		s.sample.Time, s.sample.Period = now, now-t.since
		dst, _ = s.layout.AppendSample(dst, &s.sample)
	}
	t.held.Body = t.held.Body[:0]
	return dst
}

// Finish appends the waits that the end of the run cut short.
func (s *Source) Finish(dst []byte, now uint64) []byte {
	for _, tid := range slices.Sorted(maps.Keys(s.threads)) {
		dst = s.release(dst, s.threads[tid], now)
	}
	return dst
}
