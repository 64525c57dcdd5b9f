package aggregate

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"gperf/internal/parallel"
)

// sampleTable sums samples that agree in stack, thread, event and CPU.
// Goroutines add to it concurrently, each through an adder of its own.
//
// It is the bulk of a report's memory, so it holds no pointers for the garbage
// collector to follow.
type sampleTable struct {
	shards [shards]sampleShard
	// blocks only ever grows, under growing; readers take no lock.
	blocks  atomic.Pointer[[]*block]
	growing sync.Mutex
}

// sampleShard is an open-addressed hash table. A slot is 0 if free, and else
// holds part of the hash above the entry's block and its place in that.
type sampleShard struct {
	sync.Mutex
	used  int
	slots []uint64
	_     [24]byte // keeps each lock on a cache line of its own
}

const (
	blockBits = 16
	hashShift = 40
)

// block holds entries end to end, each followed by its stack, up to the first
// that has no stack. Filling blocks in order keeps the writes, and every later
// pass over the samples, sequential.
type block [1 << blockBits]uint64

type entry struct {
	count, period uint64
	// first is the serial number of the earliest sample in the sum. drain
	// replaces it with the entry's rank.
	first  uint64
	thread uint32
	event  uint16
	cpu    int16
	// depth is far below a block's size, since a stack comes from two records
	// at most.
	depth uint64
}

const entryWords = int(unsafe.Sizeof(entry{}) / 8)

func wordsFor(depth int) int { return entryWords + (depth+1)/2 }

func (b *block) entry(at int) *entry { return (*entry)(unsafe.Pointer(&b[at])) }

func (e *entry) stack() []uint32 {
	return unsafe.Slice((*uint32)(unsafe.Add(unsafe.Pointer(e), 8*entryWords)), e.depth)
}

func (b *block) each(visit func(*entry)) {
	for at := 0; b.entry(at).depth > 0; at += wordsFor(int(b.entry(at).depth)) {
		visit(b.entry(at))
	}
}

// adder fills one block at a time. Only table needs to be set.
type adder struct {
	table       *sampleTable
	block       *block
	index, used int
}

func hashSample(s *Sample) uint64 {
	mix := func(h, v uint64) uint64 {
		high, low := bits.Mul64(h^v, goldenRatio)
		return high ^ low
	}
	stack := s.Stack
	h := mix(goldenRatio+uint64(len(stack)), uint64(s.Thread)<<32|uint64(s.Event)<<16|uint64(uint16(s.CPU)))
	for ; len(stack) >= 2; stack = stack[2:] {
		h = mix(h, uint64(stack[0])<<32|uint64(stack[1]))
	}
	if len(stack) == 1 {
		h = mix(h, uint64(stack[0]))
	}
	return mix(h, goldenRatio)
}

// add sums a sample in. It copies the stack if that is new.
func (a *adder) add(sample *Sample, serial uint64) *entry {
	hash := hashSample(sample)
	tag, s := max(hash>>hashShift, 1), &a.table.shards[hash%shards]
	s.Lock()
	defer s.Unlock()
	if 4*s.used >= 3*len(s.slots) {
		s.grow()
	}
	mask := uint64(len(s.slots) - 1)
	at := tag & mask
	for ; s.slots[at] != 0; at = (at + 1) & mask {
		slot := s.slots[at]
		if slot>>hashShift != tag {
			continue
		}
		e := (*a.table.blocks.Load())[slot%(1<<hashShift)>>blockBits].entry(int(slot % (1 << blockBits)))
		if e.thread == sample.Thread && e.event == sample.Event && e.cpu == sample.CPU && slices.Equal(e.stack(), sample.Stack) {
			e.count += sample.Count
			e.period += sample.Period
			e.first = min(e.first, serial)
			return e
		}
	}
	size := wordsFor(len(sample.Stack))
	// The empty entry that ends the block needs room too.
	if a.block == nil || a.used+size+entryWords > len(a.block) {
		a.startBlock()
	}
	e := a.block.entry(a.used)
	*e = entry{sample.Count, sample.Period, serial, sample.Thread, sample.Event, sample.CPU, uint64(len(sample.Stack))}
	copy(e.stack(), sample.Stack)
	s.slots[at] = tag<<hashShift | uint64(a.index<<blockBits|a.used)
	s.used++
	a.used += size
	return e
}

func (a *adder) startBlock() {
	a.block, a.used = new(block), 0
	a.table.growing.Lock()
	defer a.table.growing.Unlock()
	blocks := append(a.table.allBlocks(), a.block)
	a.index = len(blocks) - 1
	a.table.blocks.Store(&blocks)
}

func (t *sampleTable) allBlocks() []*block {
	if blocks := t.blocks.Load(); blocks != nil {
		return *blocks
	}
	return nil
}

func (s *sampleShard) grow() {
	old := s.slots
	s.slots = make([]uint64, max(8, 2*len(old)))
	mask := uint64(len(s.slots) - 1)
	for _, slot := range old {
		if slot == 0 {
			continue
		}
		at := slot >> hashShift & mask
		for s.slots[at] != 0 {
			at = (at + 1) & mask
		}
		s.slots[at] = slot
	}
}

// drain returns the sums in order of first appearance, which no scheduling can
// change. It calls finish, concurrently, on each. serials bounds the serial
// numbers. Nothing can be added afterwards.
func (t *sampleTable) drain(serials uint64, finish func(*Sample)) []Sample {
	clear(t.shards[:])
	eachEntry := func(visit func(*entry)) {
		blocks := t.allBlocks()
		parallel.For(len(blocks), 1, func(i, _ int) { blocks[i].each(visit) })
	}
	// Serial numbers are distinct and dense, so a bit set ranks them in linear
	// time: an entry's rank is the number of bits set before its own.
	seen := make([]uint64, serials/64+1)
	eachEntry(func(e *entry) { atomic.OrUint64(&seen[e.first/64], 1<<(e.first%64)) })
	before, total := make([]int, len(seen)), 0
	for i, word := range seen {
		before[i] = total
		total += bits.OnesCount64(word)
	}
	samples := make([]Sample, total)
	eachEntry(func(e *entry) {
		e.first = uint64(before[e.first/64] + bits.OnesCount64(seen[e.first/64]&(1<<(e.first%64)-1)))
		samples[e.first] = Sample{e.stack(), e.count, e.period, e.thread, e.event, e.cpu}
		finish(&samples[e.first])
	})
	return samples
}

// pendingTick is a Tick whose sample has no index yet.
type pendingTick struct {
	time, period, serial uint64
	entry                *entry
}

// settle makes the timeline, once the table is drained.
func settle(ticks []pendingTick) []Tick {
	timeline := slices.Grow([]Tick(nil), len(ticks))
	for _, tick := range ticks {
		timeline = append(timeline, Tick{tick.time, tick.period, uint32(tick.entry.first)})
	}
	return timeline
}
