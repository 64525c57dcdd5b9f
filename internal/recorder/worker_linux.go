package recorder

import (
	"math"
	"slices"

	"gperf/format"
	"gperf/internal/capture"
	"gperf/internal/event"
	"gperf/internal/replay"
)

// fileLayout describes the session's events as the file has them: those that
// are unwound carry neither registers nor stack bytes.
func fileLayout(session *capture.Session) *format.Layout {
	events := make([]*format.Event, len(session.Events))
	for i, e := range session.Events {
		stored := e.Event.Event
		if e.CallGraph.Mode == event.StacksUnwind {
			stored.SampleType &^= format.SampleRegsUser | format.SampleStackUser
			stored.RegsUser, stored.StackUser = 0, 0
			// Readers take a chain of exactly MaxStack frames to be cut short.
			stored.MaxStack = math.MaxUint16
		}
		events[i] = &stored
	}
	return format.NewLayout(events)
}

// worker encodes batches of records as the file stores them.
type worker struct {
	*recorder
	stacker *replay.Stacker
	sample  format.Sample
	noted   hitNotes
}

func (r *recorder) newWorker(player *replay.Player) *worker {
	return &worker{recorder: r, stacker: player.NewStacker()}
}

func (w *worker) work(batch *replay.Batch) {
	for i := range batch.Items {
		switch item := &batch.Items[i]; {
		case item.Type != format.RecordSample:
			batch.Out = w.layout.AppendRecord(batch.Out, item.Record)
		case item.Event.Period == 0:
			// A group's leader has written this sample for all its members.
		case batch.Sample(item, &w.sample):
			batch.Out = w.appendSample(batch.Out, item)
		}
	}
	w.hits.add(&w.noted)
}

func (w *worker) appendSample(dst []byte, item *replay.Item) []byte {
	sample := &w.sample
	stored := w.layout.Events[sample.Event.Index]
	if stored.SampleType == sample.Event.SampleType {
		dst = w.layout.AppendRecord(dst, item.Record)
		// A stack that is stored is for the reader to unwind.
		sample.RegsUser.ABI = format.RegsNone
	} else {
		sample.Callchain = append(sample.Callchain[:0], w.stacker.Callchain(item, sample)...)
		sample.Event = stored
		dst = w.appendUnwound(dst, sample)
	}
	frames, _ := w.stacker.Frames(item, sample)
	for i := range frames {
		w.noted.note(&frames[i])
	}
	if frames[0].Address != sample.IP {
		w.noted.note(new(w.stacker.Leaf(item, sample)))
	}
	return dst
}

// appendUnwound cuts a chain short if it has outgrown a record. The sample fit
// with the kernel's chain, so the halving ends.
func (w *worker) appendUnwound(dst []byte, sample *format.Sample) []byte {
	for {
		encoded, fits := w.layout.AppendSample(dst, sample)
		if fits || len(sample.Callchain) <= 2 {
			return encoded
		}
		sample.Callchain = append(slices.Clip(sample.Callchain[:len(sample.Callchain)/2]), format.ChainTruncated)
	}
}
