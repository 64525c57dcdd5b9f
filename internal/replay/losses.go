package replay

import "gperf/format"

// Losses counts what the kernel says that it dropped.
type Losses struct {
	// Throttles counts the times that an event was held back.
	Throttles uint64

	ring, recorderTotals, hardware uint64
}

// Lost counts each lost sample once. The totals that a recorder writes at exit
// repeat the ring's LOST records, and add the losses that came too late for one.
func (l *Losses) Lost() uint64 { return max(l.ring, l.recorderTotals) + l.hardware }

func (l *Losses) count(item *Item) {
	switch r := item.Decoded.(type) {
	case *format.Lost:
		l.ring += r.Count
	case *format.LostSamples:
		switch {
		case item.Misc&format.MiscLostToBPFFilter != 0:
			// The user asked for these to go.
		case item.Time == 0:
			l.recorderTotals += r.Count
		default:
			l.hardware += r.Count
		}
	case *format.Throttle:
		if !r.Ended {
			l.Throttles++
		}
	}
}
