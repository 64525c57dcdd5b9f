package capture

import (
	"bytes"
	"slices"

	"golang.org/x/sys/unix"

	"gperf/format"
)

// uncoveredCPUs returns the CPUs whose samples are missing because of hotplug:
// those that came online during the run, and those that went offline, which
// ends a CPU-wide event for good. The events must still be enabled.
func (s *Session) uncoveredCPUs() []int {
	online, _, _ := s.Target.selectCPUs()
	cpus := slices.DeleteFunc(online, func(cpu int) bool { return s.Target.CPUs != "" || slices.Contains(s.online, cpu) })
	if !slices.ContainsFunc(s.Events, func(e *Event) bool { return e.CPUWide && !e.Virtual }) {
		return cpus
	}
	for _, watcher := range s.watchers {
		for _, d := range watcher.Descriptors {
			if watcher.CPUWide && watcher.Has(format.FlagKsymbol) && slices.Contains(s.CPUs, d.CPU) && !d.ticks() {
				cpus = append(cpus, d.CPU)
			}
		}
	}
	slices.Sort(cpus)
	return cpus
}

// ticks reports whether the time for which a watcher has been enabled still
// grows. It tries often enough to outlast a step of a coarse clock.
func (d *Descriptor) ticks() bool {
	var first, next [32]byte
	_, _ = unix.Read(d.FD, first[:])
	for range 20 {
		if _, _ = unix.Read(d.FD, next[:]); !bytes.Equal(first[:], next[:]) {
			return true
		}
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 1e6}, nil)
	}
	return false
}
