// Package aggregate sums a recording's samples into the one in-memory profile
// that every view reads.
//
// Addresses and stacks are interned while the samples stream past, and each
// distinct address is named once afterwards. Memory therefore follows the
// number of distinct stacks, not the size of the recording.
package aggregate

import (
	"time"

	"gperf/internal/symbol"
)

// Profile is the sum of one or more recordings. Its contents and their order
// depend only on the input, never on the number of cores.
type Profile struct {
	// Events holds every event in attr order, with or without samples.
	Events    []Event
	Mappings  []Mapping
	Locations []Location
	Threads   []Thread
	// Samples are in order of first appearance. Two may be equal in all but
	// their values, so views add them up.
	Samples []*Sample
	// Timeline has an entry for each recorded sample, in time order, if
	// Options asked for it.
	Timeline []Tick

	// Start is the wall-clock time of the first sample, if the recording says.
	Start    time.Time
	Duration time.Duration
	// Lost counts the samples that the kernel dropped, and Throttles the times
	// that it held an event back.
	Lost, Throttles uint64
	// Unselected counts the samples that the selection left out.
	Unselected uint64
	// Faults say what was missing from the recordings or damaged in them.
	Faults []error
}

// Event is an event with its totals.
type Event struct {
	Name string
	// Unit is Nanoseconds or Count.
	Unit string
	// Clock marks cpu-clock and task-clock.
	Clock           bool
	Samples, Period uint64
	// Hidden is the period of the samples that were left out for their thread,
	// binary or function.
	Hidden uint64
}

// The units of an event's period.
const (
	Nanoseconds = "nanoseconds"
	Count       = "count"
)

// Mapping is a binary. All processes that mapped it share one, placed where
// it first appeared.
type Mapping struct {
	Kind symbol.Kind
	// Name is the short name, and Path the long one, as perf shows them.
	Name, Path, BuildID  string
	Start, Limit, Offset uint64
	// Problem says why names are missing and what to do, or is empty.
	Problem string
	// Unreadable marks a file that is missing or is another build, and so lent
	// no unwind tables either.
	Unreadable bool
}

// Location is one address.
type Location struct {
	// Mapping is an index into Mappings, or NoMapping.
	Mapping int32
	// Address lies within the mapping. For a caller it is inside the call.
	Address uint64
	// Frames is empty for an address without a name. Otherwise it starts with
	// the innermost inlined function and ends with the one that holds them all.
	Frames []symbol.Frame
}

// NoMapping is the Mapping of an address at which nothing was mapped, and of
// the location that marks a truncated stack.
const NoMapping = -1

// TruncatedName names the frame that ends a stack which was cut short.
const TruncatedName = "[truncated]"

// IsTruncation reports whether l marks the end of a stack that was cut short.
func (l *Location) IsTruncation() bool { return l.Mapping == NoMapping && len(l.Frames) > 0 }

// Thread is a thread under one name.
type Thread struct {
	Comm     string
	PID, TID int32
	// Host is set only in a profile that merges recordings.
	Host string
}

// Tick is one recorded sample.
type Tick struct {
	// Time is in nanoseconds since the profile's first sample.
	Time   uint64
	Period uint64
	// Sample is an index into Samples.
	Sample uint32
}

// MainEvent returns the index of the first event that has samples, or 0.
func (p *Profile) MainEvent() int {
	for i, event := range p.Events {
		if event.Samples > 0 {
			return i
		}
	}
	return 0
}

// SampleCount returns the number of recorded samples over all events.
func (p *Profile) SampleCount() (n uint64) {
	for _, event := range p.Events {
		n += event.Samples
	}
	return n
}
