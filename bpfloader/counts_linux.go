package bpfloader

import (
	"encoding/binary"

	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// Counts is what happened beside the records.
type Counts struct {
	// Fallbacks counts the times that a program returned the error of a full
	// output ring, so that its plain event was kept instead.
	Fallbacks uint64
	// RingLosses counts the records for which BPF ring buffers had no room.
	RingLosses uint64
}

// Counts reads the counts so far.
func (l *Loaded) Counts() Counts {
	var counts Counts
	if counters, _ := l.counters.LookupBytes(uint32(0)); counters != nil {
		counts.Fallbacks = binary.NativeEndian.Uint64(counters[fallbackCounter:])
		counts.RingLosses = binary.NativeEndian.Uint64(counters[ringLossCounter:])
	}
	return counts
}

// Misses counts by program the hits, of any task, that the kernel skipped
// because another probe or program was running. Call it before [Loaded.Detach].
func (l *Loaded) Misses() map[*Program]uint64 {
	misses := map[*Program]uint64{}
	for _, h := range l.hooks {
		if stats, err := h.wrapper.Stats(); err == nil {
			misses[h.program] += stats.RecursionMisses
		}
	}
	for _, a := range l.attachments {
		if len(a.hook.sites) > 0 && a.hook.sites[0].Path == "" {
			misses[a.hook.program] += kprobeMisses(a.link)
		}
	}
	return misses
}

// kprobeMisses returns the kernel's count, which it shows from Linux 6.7 on.
func kprobeMisses(raw *link.RawLink) uint64 {
	fd, err := unix.FcntlInt(uintptr(raw.FD()), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	typed, err := link.NewFromFD(fd)
	if err != nil {
		return 0
	}
	defer typed.Close()
	info, err := typed.Info()
	if err != nil || info.PerfEvent() == nil || info.PerfEvent().Kprobe() == nil {
		return 0
	}
	return info.PerfEvent().Kprobe().Missed
}
