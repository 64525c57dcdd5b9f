// Package replay turns a recording's records into samples with their threads
// and stacks.
//
// One goroutine reads the records, puts them in time order and follows the
// threads and mappings. Everything that costs more (decoding, unwinding,
// whatever the caller does) runs on batches, on every core.
package replay

import (
	"errors"
	"fmt"
	"io"
	"math"

	"gperf/format"
	"gperf/internal/symbol"
)

// Source supplies records as a [format.Reader] does.
type Source interface {
	// Next returns a record that stays valid until the next call.
	Next() (format.Record, error)
	Layout() *format.Layout
}

// Player replays one Source, once.
type Player struct {
	*Machine
	// Live passes batches on at every round marker, full or not, for a Source
	// that may block.
	Live bool

	// Losses and Faults are complete once Run returns. Faults say what was
	// missing or damaged; every whole record has been delivered all the same.
	Losses Losses
	Faults []error

	source   Source
	features *format.Features
	pipeline *pipeline
	batch    *Batch
	arena    arena
	sorter   sorter[queued]
	// queuedBytes is the size of the records in the sorter.
	queuedBytes int
	head        format.SampleHead
	counters    map[counterKey]uint64
	awaiting    map[int32][]awaitingSample
	damage      damage
}

// queued is a record that waits for its turn.
type queued struct {
	format.Record
	origin format.Origin
	chunk  *chunk
	offset int64
	// special marks a sample that reads counters or defers its callchain.
	special bool
}

const (
	// A batch is large enough to be worth handing over, and small enough to
	// stay in cache.
	batchItems = 256
	batchBytes = 512 << 10
	// maxQueuedBytes bounds the wait for a round marker. Old recorders and
	// simpleperf write none.
	maxQueuedBytes = 1 << 30
)

// NewPlayer prepares a replay. Its binaries get their names from store.
func NewPlayer(source Source, features *format.Features, store *symbol.Store) *Player {
	return &Player{
		Machine: NewMachine(store), source: source, features: features,
		counters: map[counterKey]uint64{}, awaiting: map[int32][]awaitingSample{},
	}
}

// Run replays the source. It calls newWorker once for each core, before any
// work starts, and gives each batch to one of the results. inOrder, which may
// be nil, then sees the batches one at a time in time order; its error stops
// the replay and is returned.
func (p *Player) Run(newWorker func() func(*Batch), inOrder func(*Batch) error) error {
	p.pipeline = startPipeline(newWorker, inOrder)
	p.batch = <-p.pipeline.free
	readErr := p.readAll()
	p.sorter.releaseAll(p.dequeue)
	p.releaseAwaiting()
	p.submit()
	if err := p.pipeline.wait(); err != nil {
		return err
	}
	p.damage.add(p.pipeline.damage)
	// The caller's largest allocations are still to come.
	p.pipeline, p.batch, p.arena, p.sorter = nil, nil, arena{}, sorter[queued]{}
	if p.damage.records > 0 {
		p.Faults = append(p.Faults, fmt.Errorf("%d records were skipped; the first: %w", p.damage.records, p.damage.first))
	}
	switch {
	case errors.Is(readErr, format.ErrTruncated), errors.Is(readErr, format.ErrCorrupt):
		p.Faults = append(p.Faults, readErr)
	case !errors.Is(readErr, io.EOF):
		return readErr
	}
	return nil
}

func (p *Player) readAll() error {
	dequeue := p.dequeue
	for !p.pipeline.failed.Load() {
		record, err := p.source.Next()
		switch {
		case err != nil:
			return err
		case record.Type == format.RecordFinishedRound:
			p.sorter.finishRound(dequeue)
			if p.Live {
				p.batch.EndsRound = true
				p.submit()
			}
		default:
			p.enqueue(record)
			if p.queuedBytes > maxQueuedBytes {
				p.sorter.releaseOlderHalf(dequeue)
			}
		}
	}
	return nil
}

func (p *Player) enqueue(record format.Record) {
	q := queued{Record: record}
	if file, ok := p.source.(*format.Reader); ok {
		q.offset = file.Offset()
	}
	layout := p.source.Layout()
	var err error
	if record.Type == format.RecordSample {
		if err = layout.DecodeSampleHead(record, &p.head); err == nil {
			q.origin, q.special = p.head.Origin, p.head.Deferred || len(p.head.Read.Counters) > 0
		}
	} else if record.Type.FromKernel() {
		err = layout.DecodeOrigin(record, &q.origin)
	}
	if err != nil {
		p.damage.skip(q.offset, err)
		return
	}
	q.Body, q.chunk = p.arena.store(record.Body)
	p.queuedBytes += q.size()
	// Without sample_id_all only samples have times, and sorting them would
	// move them past the mappings that they need.
	if time := q.origin.Time; time == 0 || time == math.MaxUint64 || !q.origin.Event.Has(format.FlagSampleIDAll) {
		p.dequeue(&q)
	} else {
		p.sorter.push(time, q)
	}
}

// size is the memory that a waiting record takes, roughly.
func (q *queued) size() int { return len(q.Body) + 128 }

// dequeue acts on a record whose turn has come.
func (p *Player) dequeue(q *queued) {
	p.queuedBytes -= q.size()
	item := Item{Record: q.Record, Origin: q.origin, chunk: q.chunk, offset: q.offset}
	if q.Type != format.RecordSample && !p.apply(&item) {
		p.arena.release(q.chunk)
		return
	}
	if item.Event != nil {
		t := p.task(item.subject())
		item.Thread, item.view = t.thread, p.view(t)
	}
	if q.special {
		p.deliverSpecial(&item)
	} else {
		p.deliver(&item)
	}
}

// apply decodes a record other than a sample and takes in what it says.
func (p *Player) apply(item *Item) (ok bool) {
	var err error
	if item.Decoded, _, err = p.source.Layout().Decode(item.Record); err != nil {
		p.damage.skip(item.offset, err)
		return false
	}
	item.Binary = p.Apply(item.Decoded, item.Misc)
	p.Losses.count(item)
	if chain, ok := item.Decoded.(*format.DeferredCallchain); ok {
		p.completeAwaiting(item.TID, chain)
	}
	return true
}

func (p *Player) deliver(item *Item) {
	b := p.batch
	b.Items = append(b.Items, *item)
	if b.bytes += len(item.Body); len(b.Items) == batchItems || b.bytes >= batchBytes {
		p.submit()
	}
}

// submit sends off the current batch and takes back a finished one.
func (p *Player) submit() {
	first := p.batch.First + uint64(len(p.batch.Items))
	p.batch.layout = p.source.Layout()
	p.pipeline.submit(p.batch)
	b := <-p.pipeline.free
	for i := range b.Items {
		p.arena.release(b.Items[i].chunk)
	}
	*b = Batch{Items: b.Items[:0], First: first, Out: b.Out[:0], done: b.done}
	p.batch = b
}
