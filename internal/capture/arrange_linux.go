package capture

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"gperf/format"
	"gperf/internal/event"
)

const (
	taskFlags = format.FlagMmap | format.FlagMmap2 | format.FlagComm | format.FlagCommExec | format.FlagTask
	codeFlags = format.FlagKsymbol | format.FlagBPFEvent
)

// arrange puts the events in their final order, finds their groups, fits
// their attrs to the target and adds the session's own events.
func (s *Session) arrange() {
	s.sortEvents()
	var readLost format.ReadFormat
	if event.Host().Try(dummy(format.Attr{ReadFormat: format.ReadLost}), -1) == nil { // from Linux 6.0
		readLost = format.ReadLost
	}

	var leader *Event
	dataMappings := false
	for _, e := range s.Events {
		switch {
		case e.Spec.Group == nil || e.Carrier || e.Virtual:
			leader = nil
		case leader != nil && leader.Spec.Group == e.Spec.Group && leader.Core == e.Core:
			e.join(leader)
		default:
			leader = e
		}
		e.ReadFormat |= format.ReadID | readLost
		s.fitToTarget(e, s.config.Delay == 0)
		e.skipOwn = e.CPUWide && (e.Traced() || isScheduling(e))
		// perf's unwinder looks for a binary's first segment, which is data.
		dataMappings = dataMappings || e.CallGraph.Mode == event.StacksDWARF || e.Samples(format.SampleAddr)
	}

	flags := taskFlags
	if dataMappings {
		flags |= format.FlagMmapData
	}
	s.tracker = s.addWatcher(flags, false)
	if s.config.SwitchEvents {
		s.addWatcher(format.FlagContextSwitch, false)
	}
	// Any task may load a BPF program that the target then runs.
	s.addWatcher(codeFlags, true).ReadFormat |= format.ReadTimeEnabled
}

// sortEvents orders the events as their specs are, keeping groups together.
func (s *Session) sortEvents() {
	starts := map[*event.Group]int{}
	for _, e := range s.Events {
		if start, seen := starts[e.Spec.Group]; !seen || e.Spec.Index < start {
			starts[e.Spec.Group] = e.Spec.Index
		}
	}
	place := func(e *Event) int {
		if e.Spec.Group != nil {
			return starts[e.Spec.Group]
		}
		return e.Spec.Index
	}
	slices.SortStableFunc(s.Events, func(a, b *Event) int { return cmp.Compare(place(a), place(b)) })
}

func (e *Event) join(leader *Event) {
	e.leader = leader
	e.Flags &^= format.FlagPinned | format.FlagExclusive
	e.Flags = e.Flags&^format.FlagInherit | leader.Flags&format.FlagInherit
	if leader.Samples(format.SampleRead) {
		// Only the leader samples; each sample reads the whole group.
		leader.ReadFormat |= format.ReadGroup
		e.ReadFormat |= format.ReadGroup
		e.SampleType = leader.SampleType
		e.RegsUser, e.StackUser, e.BranchType, e.CallGraph = leader.RegsUser, leader.StackUser, leader.BranchType, leader.CallGraph
		e.Period, e.Flags = 0, e.Flags&^format.FlagFreq
	}
}

func isScheduling(e *Event) bool {
	name := format.GenericEventName(e.Type, e.Config)
	return name == "context-switches" || name == "cpu-migrations"
}

func (s *Session) fitToTarget(e *Event, atOnce bool) {
	e.ClockID, e.Flags = s.Clock, e.Flags|format.FlagUseClockID
	if e.leader == nil {
		e.Flags |= format.FlagDisabled
	}
	switch e.CPUWide = e.CPUWide || s.Target.SystemWide(); {
	case e.CPUWide:
		e.Flags &^= format.FlagInherit
		if !e.watcher {
			e.SampleType |= format.SampleCPU
		}
	case !s.Target.Attached() && atOnce && e.leader == nil:
		e.Flags |= format.FlagEnableOnExec
	}
}

func (s *Session) limitFrequencies() error {
	limit := MaxFrequency()
	for _, e := range s.Events {
		if limit == 0 || !e.Has(format.FlagFreq) || e.Period <= limit {
			continue
		}
		if s.config.StrictFrequency {
			return fmt.Errorf("%d Hz is above the %d that kernel.perf_event_max_sample_rate allows; lower -F, or raise that sysctl", e.Period, limit)
		}
		e.Period = limit
		s.notef("sampled at %d Hz, the limit that kernel.perf_event_max_sample_rate sets", limit)
	}
	return nil
}

// MaxFrequency returns the highest rate at which the kernel samples.
func MaxFrequency() uint64 {
	limit, _ := sysctl("perf_event_max_sample_rate")
	return uint64(limit)
}

// addWatcher adds an event that takes no samples. Its records pass for those of
// the first event, so they must end with the same fields.
func (s *Session) addWatcher(flags format.AttrFlags, cpuWide bool) *Event {
	attr := dummy(format.Attr{Flags: flags | format.FlagSampleIDAll, ReadFormat: s.Events[0].ReadFormat &^ format.ReadGroup})
	attr.SampleType = s.Events[0].SampleType &
		(format.SampleTID | format.SampleTime | format.SampleID | format.SampleStreamID | format.SampleCPU | format.SampleIdentifier)
	if !s.config.Sampling.NoInherit {
		attr.Flags |= format.FlagInherit
	}
	inner, _ := event.New("the events of tasks", attr, nil) // without terms it cannot fail
	e := &Event{Event: inner, CPUWide: cpuWide, watcher: true, cgroup: -1}
	s.fitToTarget(e, true)
	s.watchers = append(s.watchers, e)
	return e
}

// dummy turns attr into an event that counts nothing, which any user may open.
func dummy(attr format.Attr) format.Attr {
	attr.Type, attr.Config = format.TypeSoftware, format.SoftwareDummy
	attr.Flags |= format.FlagDisabled | format.FlagExcludeKernel | format.FlagExcludeHV
	return attr
}

func sysctl(name string) (value int, ok bool) {
	text, _ := os.ReadFile("/proc/sys/kernel/" + name)
	value, err := strconv.Atoi(strings.TrimSpace(string(text)))
	return value, err == nil
}
