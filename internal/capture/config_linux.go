package capture

import (
	"os"
	"time"

	"gperf/format"
	"gperf/internal/event"
)

// Config says what a session captures.
type Config struct {
	Target Target
	// Events come from event.Machine's Resolve or Default.
	Events     []*event.Event
	Sampling   event.Sampling
	Extensions []Extension

	// RingSize is the bytes in each CPU's ring; 0 suits it to the events.
	RingSize int
	// Clock stamps the records. The default is CLOCK_MONOTONIC, BPF's clock.
	Clock *int32
	// Delay postpones sampling, and Duration, if set, ends it.
	Delay, Duration time.Duration
	// StrictFrequency refuses a rate above the kernel's limit, which is
	// otherwise lowered to it.
	StrictFrequency bool
	// SwitchEvents adds a SWITCH record for each context switch.
	SwitchEvents bool
	// RateAdvice tells a user who lost samples how to ask for fewer. The
	// default names the flags of record.
	RateAdvice string
	// Stdout is the workload's standard output; the default is gperf's.
	Stdout *os.File

	// Mapped learns of each executable mapping of a process at once, long
	// before Read returns its record, while the process is likely to be alive.
	// It may give the record a build ID. Calls may overlap.
	Mapped func(m *format.Mmap, at time.Time)
	// Logf receives the details that -v shows.
	Logf func(format string, args ...any)
}
