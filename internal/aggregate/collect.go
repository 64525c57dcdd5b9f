package aggregate

import (
	"math"

	"gperf/format"
	"gperf/internal/replay"
	"gperf/internal/selection"
)

// collector interns the samples of one recording.
type collector struct {
	options Options
	filter  *selection.Filter
	player  *replay.Player
	places  placeTable
	samples *sampleTable
	scout   *scout
	workers []*worker
}

// worker is the state of one core.
type worker struct {
	*collector
	stacker *replay.Stacker
	sample  format.Sample
	leaf    [1]replay.Frame
	adder   adder
	// found holds the frames of all the batch's samples, and ids their numbers.
	found []place
	ids   []uint32

	threads     map[uint32]*replay.Thread
	lastThread  *replay.Thread
	ticks       []pendingTick
	first, last uint64
	serials     uint64
	unselected  uint64
	// hidden is Event.Hidden, by event.
	hidden map[int]uint64
}

func (c *collector) newWorker() func(*replay.Batch) {
	w := &worker{
		collector: c, stacker: c.player.NewStacker(), adder: adder{table: c.samples},
		threads: map[uint32]*replay.Thread{}, hidden: map[int]uint64{}, first: math.MaxUint64,
	}
	c.workers = append(c.workers, w)
	return w.take
}

func (w *worker) take(batch *replay.Batch) {
	w.serials = max(w.serials, batch.First+uint64(len(batch.Items)))
	for i := range batch.Items {
		item := &batch.Items[i]
		if !batch.Sample(item, &w.sample) {
			continue
		}
		if w.filter.KeepsOrigin(&w.sample.Origin) {
			w.add(item, batch.First+uint64(i))
			continue
		}
		w.unselected++
		if w.filter.Covers(&w.sample.Origin) {
			w.hidden[w.sample.Event.Index] += w.sample.Period
		}
	}
	w.commit()
}

func (w *worker) commit() {
	w.ids, w.found = w.places.number(w.ids[:0], w.found), w.found[:0]
	if sums := w.adder.commit(w.ids); w.options.Timeline {
		for i, sum := range sums {
			w.ticks[len(w.ticks)-len(sums)+i].sum = sum
		}
	}
}

// madeUpTimes is where perf puts its off-CPU samples, to sort them last.
const madeUpTimes = 1 << 63

func (w *worker) frames(item *replay.Item) (frames []replay.Frame, truncated bool) {
	if w.options.LeavesOnly && w.sample.Event.Samples(format.SampleIP) {
		w.leaf[0] = w.stacker.Leaf(item, &w.sample)
		return w.leaf[:], false
	}
	return w.stacker.FramesFromLeaf(item, &w.sample)
}

func (w *worker) add(item *replay.Item, serial uint64) {
	sample := &w.sample
	frames, truncated := w.frames(item)
	w.scout.offer(&frames[0])
	found := w.found
	for i := range frames {
		frame := &frames[i]
		p := place{offset: frame.Offset, binary: unmapped}
		if frame.Binary != nil {
			p.binary = frame.Binary.ID + firstBinary
		} else if frame.Address == 0 && i > 0 {
			// The null that ends a chain of frame pointers is no frame.
			continue
		}
		found = append(found, p)
	}
	if truncated {
		found = append(found, place{binary: truncation})
	}
	one := w.adder.stage(len(found)-len(w.found), serial)
	w.found = found
	one.Count, one.Period, one.Thread, one.Event, one.CPU = 1, sample.Period, item.Thread.ID, uint16(sample.Event.Index), NoCPU
	if w.options.CPU && sample.Event.Samples(format.SampleCPU) {
		one.CPU = int16(min(sample.CPU, math.MaxInt16))
	}
	if item.Thread != w.lastThread {
		w.threads[item.Thread.ID], w.lastThread = item.Thread, item.Thread
	}
	if sample.Time != 0 && sample.Time < madeUpTimes {
		w.first, w.last = min(w.first, sample.Time), max(w.last, sample.Time)
	}
	if w.options.Timeline {
		w.ticks = append(w.ticks, pendingTick{time: sample.Time, period: sample.Period, serial: serial})
	}
}
