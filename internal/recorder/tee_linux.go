package recorder

import (
	"hash/maphash"
	"slices"

	"gperf/format"
	"gperf/internal/capture"
	"gperf/internal/event"
)

// needsOrder reports whether what the file holds depends on the replay. If not,
// the replay only has to find the addresses that were hit.
func (r *recorder) needsOrder() bool {
	return len(r.Stages) > 0 || r.Split() ||
		slices.ContainsFunc(r.session.Events, func(e *capture.Event) bool { return e.CallGraph.Mode == event.StacksUnwind })
}

// tee writes the session's records as they come, and is the replay's source.
// It spares the replay the samples whose stack it has had in this round, which
// in a storm of tracepoints is nearly all.
type tee struct {
	*recorder
	block []byte
	// block is written up to written, and looked at up to seen.
	written, seen int

	id    uint64
	event *format.Event
	seed  maphash.Seed
	// round is mixed into each hash, so that the table forgets.
	round  uint64
	recent [1 << 14]uint64
}

func (r *recorder) newTee() *tee { return &tee{recorder: r, seed: maphash.MakeSeed()} }

func (t *tee) Layout() *format.Layout { return t.session.Layout }

func (t *tee) Next() (format.Record, error) {
	for {
		record, rest, ok := format.Split(t.block[t.seen:])
		start := t.seen
		t.seen = len(t.block) - len(rest)
		switch {
		case !ok:
			err := t.output.write(t.block[t.written:])
			if err == nil {
				t.block, err = t.session.Read()
			}
			if t.written, t.seen = 0, 0; err != nil {
				return record, err
			}
		case record.Type == format.RecordFinishedRound:
			records := t.block[t.written:start]
			t.written, t.round = t.seen, t.round+1
			if err := t.output.write(records); err != nil {
				return record, err
			}
			return record, t.output.endRound(false)
		case record.Type != format.RecordSample || t.isNew(record):
			return record, nil
		}
	}
}

func (t *tee) isNew(sample format.Record) bool {
	if id := capture.SampleID(sample); id != t.id || t.event == nil {
		t.id, t.event = id, t.layout.EventByID(id)
	}
	where, callchain := capture.SamplePlace(sample, t.event)
	hash := maphash.Bytes(t.seed, where) + 3*maphash.Bytes(t.seed, callchain) + t.round
	slot := &t.recent[hash%uint64(len(t.recent))]
	if *slot == hash {
		return false
	}
	*slot = hash
	return true
}
