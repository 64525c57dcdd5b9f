package capture

import (
	"gperf/format"
	"gperf/internal/event"
)

// Extension adds a source of events to a session. Any hook may be nil. They
// run in the order of the fields, and only Enabled may overlap another.
type Extension struct {
	// Prepare runs once the target's tasks are known and before any event is
	// opened. It may call Add, AddCarrier and WakeOn, and change any of Events.
	Prepare func(*Session) error
	// Attach runs once every event has its Descriptors, while all are still
	// disabled and the workload still waits.
	Attach func(*Session) error
	// Reattach repeats Attach for the descriptors of a CPU that went offline
	// and is back: they now stand for new events, still disabled. It runs
	// between rounds. With Attach and no Reattach, that CPU stays unsampled.
	Reattach func(cpu int) error
	// Enabled runs right after the events are turned on, which Config.Delay
	// postpones. Events that wait for the workload's exec are not on yet.
	Enabled func()
	// Drain appends whole records, encoded with Session.Layout, at the end of
	// every round after Start, and once more after Stop. A record must not be
	// older than the start of the previous call.
	Drain func(dst []byte) []byte
	// Stop runs just before the events are disabled and the last round begins.
	Stop func()
	// Notes returns lines for the summary, after the last round.
	Notes func() []string
	// Close runs on every way out, after the descriptors are closed, even if
	// Prepare failed or never ran.
	Close func() error
}

// Event is an event within a session. An Extension's Prepare may set its
// options, and change its attr.
type Event struct {
	*event.Event

	// CPUWide opens the event for all tasks on each of the session's CPUs,
	// whatever the target. Samples of gperf itself are dropped if it is Traced.
	CPUWide bool
	// Everywhere opens a CPUWide event on every online CPU and in no cgroup,
	// whatever -C and -G say, for a program that applies those itself.
	Everywhere bool
	// OwnRing gives the event a ring of its own on each CPU, of RingSize bytes
	// or, if that is 0, of the session's choosing.
	OwnRing  bool
	RingSize int
	// Carrier makes the kernel's event a bpf-output one, whatever type and
	// config the recording gives it.
	Carrier bool
	// Virtual events are never opened. They get one ID, for Extension.Drain.
	Virtual bool
	// CountLost, for an event that is Virtual or has its OwnRing, turns the
	// writes that the kernel refused into the number of samples really lost.
	// It runs once, after the last round. The ring's LOST records are dropped.
	CountLost func(refused uint64) uint64

	// Descriptors are the open events. They belong to the session.
	Descriptors []*Descriptor

	leader *Event
	// cgroup is a descriptor of the event's cgroup, or -1.
	cgroup int
	// watcher marks the session's own events, which only report on tasks and
	// code. They are not in the Layout; their IDs go to its first event.
	watcher bool
	rings   map[int]*ring // by CPU
	// skipOwn drops gperf's own samples.
	skipOwn bool
}

// Descriptor is an event opened on one CPU.
type Descriptor struct {
	FD, CPU int
	// TID is -1 for all tasks.
	TID int
	ID  uint64

	event *Event
	// reportedLost adds up the LOST records that carry this ID.
	reportedLost uint64
	// kernelID differs from ID once the event has been renewed, and
	// refusedEarlier is then what its forerunners lost.
	kernelID, refusedEarlier uint64
}

// Add makes e part of the session, with the session's rate, stacks and fields
// wherever e has none of its own. Events are listed in the order of their
// specs, and those without one come last.
func (s *Session) Add(e *event.Event) *Event {
	s.config.Sampling.Apply(e)
	added := &Event{Event: e, cgroup: -1}
	s.Events = append(s.Events, added)
	return added
}

// AddCarrier is Add for an event whose samples a BPF program writes with
// bpf_perf_event_output, such as a made-up tracepoint. It is a CPUWide Carrier
// with its OwnRing. Its samples have raw data, and no period field.
func (s *Session) AddCarrier(e *event.Event) *Event {
	added := s.Add(e)
	added.CPUWide, added.Carrier, added.OwnRing = true, true, true
	e.Period, e.Flags = 1, e.Flags&^format.FlagFreq
	e.SampleType = e.SampleType&^format.SamplePeriod | format.SampleRaw | format.SampleCPU
	return added
}

// WakeOn starts a round whenever fd is readable, as a BPF ring buffer is when
// it holds data. Rounds happen at least every 100 ms in any case.
func (s *Session) WakeOn(fd int) { s.wakeFDs = append(s.wakeFDs, fd) }
