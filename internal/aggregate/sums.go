package aggregate

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"gperf/internal/parallel"
)

// sampleTable sums samples that agree in stack, thread, event and CPU.
// Goroutines add to it concurrently, each through an adder of its own.
type sampleTable struct {
	table[sampleSlot]
	seed maphash.Seed
	// blocks only ever grows, under growing; readers take no lock.
	blocks  atomic.Pointer[[]*block]
	growing sync.Mutex
}

// A sampleSlot holds the top of a sample's hash, and in its low placeBits the
// sample's block and its place in that.
type sampleSlot struct{ word uint64 }

func (s sampleSlot) hash() uint64 { return s.word &^ placeMask }

const (
	blockBits = 16
	placeBits = 36
	placeMask = 1<<placeBits - 1
)

// block holds samples end to end, up to the first that has no stack. Filling
// blocks in order keeps the writes, and every later pass, sequential.
type block [1 << blockBits]uint64

func (b *block) each(visit func(*Sample)) {
	for at := 0; sampleAt(b[at:]).order != 0; at += wordsFor(len(sampleAt(b[at:]).Stack())) {
		visit(sampleAt(b[at:]))
	}
}

func newSampleTable() *sampleTable {
	t := &sampleTable{seed: maphash.MakeSeed()}
	t.blocks.Store(new([]*block))
	return t
}

// adder takes samples a batch at a time. Only table needs to be set.
type adder struct {
	table *sampleTable
	// staged lists the samples of the batch, which lie in staging.
	staged  []staged
	staging []uint64
	sums    []*Sample

	block       *block
	index, used int
}

type staged struct {
	from, to int
	tag      uint64
}

// stage returns the batch's next sample. The caller fills in its exported
// fields at once.
func (a *adder) stage(depth int, serial uint64) *Sample {
	from, to := len(a.staging), len(a.staging)+wordsFor(depth)
	a.staging, a.staged = slices.Grow(a.staging, to-from)[:to], append(a.staged, staged{from: from, to: to})
	return placeSample(a.staging[from:], depth, serial)
}

// commit sums the batch in, given its stacks end to end. It returns the sum
// that each sample went to.
func (a *adder) commit(stacks []uint32) []*Sample {
	t := a.table
	for i := range a.staged {
		s := sampleAt(a.staging[a.staged[i].from:])
		stacks = stacks[copy(s.Stack(), stacks):]
		a.staged[i].tag = maphash.Bytes(t.seed, s.identity(uint64(len(s.Stack()))))&^placeMask | 1<<placeBits
	}
	t.begin(len(a.staged))
	// Nearly every slot misses the cache. In a loop of their own, the misses overlap.
	for i := range a.staged {
		atomic.LoadUint64(&t.slots[t.home(a.staged[i].tag)].word)
	}
	a.sums = a.sums[:0]
	unused := len(a.staged)
	for _, one := range a.staged {
		sum, isNew := a.add(a.staging[one.from:one.to], one.tag)
		if a.sums = append(a.sums, sum); isNew {
			unused--
		}
	}
	t.end(unused)
	a.staged, a.staging = a.staged[:0], a.staging[:0]
	return a.sums
}

func (a *adder) add(words []uint64, tag uint64) (sum *Sample, isNew bool) {
	t, sample := a.table, sampleAt(words)
	for at := t.home(tag); ; at = t.next(at) {
		word := &t.slots[at].word
		slot := atomic.LoadUint64(word)
		if slot == 0 {
			// The empty sample that ends the block needs room too.
			if a.block == nil || a.used+len(words)+sampleWords > len(a.block) {
				a.startBlock()
			}
			room := a.block[a.used:][:len(words)]
			if copy(room, words); atomic.CompareAndSwapUint64(word, 0, tag|uint64(a.index<<blockBits|a.used)) {
				a.used += len(words)
				return sampleAt(room), true
			}
			clear(room)
			slot = atomic.LoadUint64(word)
		}
		if slot&^placeMask == tag {
			block := (*t.blocks.Load())[slot&placeMask>>blockBits]
			if sum := sampleAt(block[slot%(1<<blockBits):]); sum.absorb(sample) {
				return sum, false
			}
		}
	}
}

// absorb adds other to s if they agree, while other goroutines do the same.
func (s *Sample) absorb(other *Sample) bool {
	order, depth := atomic.LoadUint64(&s.order), uint64(len(other.Stack()))
	if order%(1<<depthBits) != depth || !bytes.Equal(s.identity(depth), other.identity(depth)) {
		return false
	}
	atomic.AddUint64(&s.Count, other.Count)
	atomic.AddUint64(&s.Period, other.Period)
	for other.order < order && !atomic.CompareAndSwapUint64(&s.order, order, other.order) {
		order = atomic.LoadUint64(&s.order)
	}
	return true
}

func (a *adder) startBlock() {
	a.block, a.used = new(block), 0
	a.table.growing.Lock()
	defer a.table.growing.Unlock()
	blocks := append(*a.table.blocks.Load(), a.block)
	a.index = len(blocks) - 1
	a.table.blocks.Store(&blocks)
}

// drain returns the sums in order of first appearance, which no scheduling can
// change. It calls finish, concurrently, on each. serials bounds the serial
// numbers. Nothing can be added afterwards.
func (t *sampleTable) drain(serials uint64, finish func(*Sample)) []*Sample {
	t.slots = nil
	each := func(visit func(*Sample)) {
		blocks := *t.blocks.Load()
		parallel.For(len(blocks), 1, func(i, _ int) { blocks[i].each(visit) })
	}
	// Serial numbers are distinct and dense, so a bit set ranks them in linear
	// time: a sample's rank is the number of bits set before its own.
	seen := make([]uint64, serials/64+1)
	each(func(s *Sample) { atomic.OrUint64(&seen[s.serial()/64], 1<<(s.serial()%64)) })
	before, total := make([]int, len(seen)), 0
	for i, word := range seen {
		before[i] = total
		total += bits.OnesCount64(word)
	}
	samples := make([]*Sample, total)
	each(func(s *Sample) {
		serial := s.serial()
		rank := before[serial/64] + bits.OnesCount64(seen[serial/64]&(1<<(serial%64)-1))
		samples[rank], s.order = s, uint64(rank<<depthBits|len(s.Stack()))
		finish(s)
	})
	return samples
}

// pendingTick is a Tick whose sample has no index yet.
type pendingTick struct {
	time, period, serial uint64
	sum                  *Sample
}

// settle makes the timeline, once the table is drained.
func settle(ticks []pendingTick) []Tick {
	timeline := slices.Grow([]Tick(nil), len(ticks))
	for _, tick := range ticks {
		timeline = append(timeline, Tick{tick.time, tick.period, uint32(tick.sum.serial())})
	}
	return timeline
}
