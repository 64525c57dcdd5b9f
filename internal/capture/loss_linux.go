package capture

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"gperf/format"
	"gperf/internal/tracefs"
)

// Summary is what the user should know about a finished run.
type Summary struct {
	// Lost counts the samples that found no room. With those that Read
	// delivered, they add up to the events' hits.
	Lost uint64
	// End is the time at which the events were turned off.
	End uint64
	// Notes are whole lines: limits that applied, throttling, hits that the
	// kernel skipped, and what the extensions have to say.
	Notes []string
}

// Summary is valid once Read has returned io.EOF.
func (s *Session) Summary() Summary {
	return Summary{Lost: s.summary.Lost, End: s.summary.End, Notes: slices.Concat(s.notes, s.summary.Notes)}
}

// Lost returns the losses that are known so far.
func (s *Session) Lost() uint64 { return s.lost.Load() }

// settleLosses appends the records that make the count of losses exact. The
// kernel reports a loss only with its next successful write, so the last ones
// have to be read from the events.
func (s *Session) settleLosses(dst []byte) []byte {
	refusedBy := map[*ring]uint64{}
	var totals []byte
	for _, e := range s.Events {
		var lost uint64
		for _, d := range e.Descriptors {
			refused, r := d.refused(), e.rings[d.CPU]
			lost += refused
			if refusedBy[r] += refused; refusedBy[r] > r.reportedLost && !r.ownLoss {
				origin := format.Origin{Event: &e.Event.Event, PID: -1, TID: -1, Time: s.Now(), ID: d.ID, CPU: uint32(d.CPU)}
				dst = s.Layout.Append(dst, &format.Lost{ID: d.ID, Count: refusedBy[r] - r.reportedLost}, 0, origin)
				r.reportedLost = refusedBy[r]
			}
		}
		if e.CountLost != nil {
			lost = e.CountLost(lost)
		}
		if lost > 0 {
			totals = s.Layout.Append(totals, &format.LostSamples{Count: lost}, 0, format.Origin{Event: &e.Event.Event, ID: e.IDs[0]})
			s.summary.Lost += lost
		}
	}
	return s.Layout.AppendRecord(append(dst, totals...), format.Record{Type: format.RecordFinishedRound})
}

// refused returns how many of the descriptor's records found the ring full.
func (d *Descriptor) refused() uint64 {
	if d.event.ReadFormat&format.ReadLost == 0 {
		return d.reportedLost // before Linux 6.0, the last losses stay unknown
	}
	// Alone or in a group, the reading ends with (value, ID, lost) triples.
	const triple = 24
	reading := make([]byte, 4096)
	n, _ := unix.Read(d.FD, reading)
	for ; n >= triple; n -= triple {
		if binary.NativeEndian.Uint64(reading[n-16:]) == d.kernelID {
			return d.refusedEarlier + binary.NativeEndian.Uint64(reading[n-8:])
		}
	}
	return d.reportedLost
}

func (s *Session) summarize(lastingGaps, briefGaps []int) {
	note := func(count uint64, format string, args ...any) {
		if count > 0 {
			s.summary.Notes = append(s.summary.Notes, fmt.Sprintf(format, args...))
		}
	}
	cause := "the rings overflowed"
	if len(lastingGaps)+len(briefGaps) > 0 {
		cause = "samples were lost to hotplug, or the rings overflowed" // a BPF program counts both alike
	}
	note(s.summary.Lost, "%s; %s, or %s", cause, s.ringAdvice(), cmp.Or(s.config.RateAdvice, "lower the rate with -F, -c or --filter"))
	var throttles, sideLost uint64
	for _, r := range s.rings {
		throttles += r.throttles
	}
	for _, watcher := range s.watchers {
		for _, d := range watcher.Descriptors {
			sideLost += d.refused()
		}
	}
	note(throttles, "the kernel throttled sampling %d times, so busy moments are undercounted; lower -F, or raise kernel.perf_event_max_sample_rate", throttles)
	note(sideLost, "%d records of tasks, mappings or switches were lost, so some samples may lack names", sideLost)
	note(uint64(len(lastingGaps)), "CPUs %v went offline or came online during the run, and were not sampled from then on", lastingGaps)
	note(uint64(len(briefGaps)), "CPUs %v went offline and came back; their first moments back were not sampled, and programs started there then may lack names", briefGaps)
	if s.misses.dir != "" {
		now := s.misses.dir.KprobeMisses()
		for _, e := range s.Events {
			if e.Tracepoint != nil && !e.Carrier && !e.Virtual && now[e.Tracepoint.Name] > s.misses.before[e.Tracepoint.Name] {
				missed := now[e.Tracepoint.Name] - s.misses.before[e.Tracepoint.Name]
				note(missed, "%s: the kernel skipped %d hits that came while another kprobe was running", e.Name, missed)
			}
		}
	}
	for _, extension := range s.config.Extensions {
		if extension.Notes != nil {
			s.summary.Notes = append(s.summary.Notes, extension.Notes()...)
		}
	}
}

// kprobeMisses holds the kernel's counts from before the run.
type kprobeMisses struct {
	dir    tracefs.FS
	before map[string]uint64
}
