package aggregate

import (
	"math/bits"
	"slices"
	"sync"

	"gperf/internal/parallel"
)

// sampleTable sums samples that agree in stack, thread, event and CPU.
// Goroutines add to it concurrently, each through an adder of its own.
type sampleTable struct {
	shards [shards]sampleShard
	adders []*adder
}

// sampleShard is an open-addressed hash table. A probe reads only hashes, of
// which many fit in a cache line; 0 marks a free slot.
type sampleShard struct {
	sync.Mutex
	used    int
	hashes  []uint32
	entries []*entry
}

type entry struct {
	Sample
	// first is the serial number of the earliest sample in the sum. drain
	// replaces it with the entry's rank.
	first uint64
}

// adder owns the memory of the entries that it made. Filling its blocks in
// order keeps both the writes and every later pass over the samples sequential.
type adder struct {
	table   *sampleTable
	entries [][]entry
	stacks  []uint32
}

// Blocks double in size up to these, so that small profiles stay small.
const (
	maxEntryBlock = 8 << 10
	maxStackBlock = 128 << 10
)

// newAdder must not be called concurrently.
func (t *sampleTable) newAdder() *adder {
	a := &adder{table: t, entries: [][]entry{nil}}
	t.adders = append(t.adders, a)
	return a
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
	wide := hashSample(sample)
	hash, s := max(uint32(wide), 1), &a.table.shards[wide>>(64-shardBits)]
	s.Lock()
	defer s.Unlock()
	if 4*s.used >= 3*len(s.hashes) {
		s.grow()
	}
	mask := uint32(len(s.hashes) - 1)
	at := hash & mask
	for ; s.hashes[at] != 0; at = (at + 1) & mask {
		if s.hashes[at] != hash {
			continue
		}
		if e := s.entries[at]; e.Thread == sample.Thread && e.Event == sample.Event && e.CPU == sample.CPU && slices.Equal(e.Stack, sample.Stack) {
			e.Count += sample.Count
			e.Period += sample.Period
			e.first = min(e.first, serial)
			return e
		}
	}
	e := a.newEntry(sample, serial)
	s.hashes[at], s.entries[at] = hash, e
	s.used++
	return e
}

func (a *adder) newEntry(sample *Sample, serial uint64) *entry {
	if len(a.stacks)+len(sample.Stack) > cap(a.stacks) {
		a.stacks = make([]uint32, 0, min(2*cap(a.stacks), maxStackBlock)+len(sample.Stack))
	}
	start := len(a.stacks)
	a.stacks = append(a.stacks, sample.Stack...)

	if last := a.entries[len(a.entries)-1]; len(last) == cap(last) {
		a.entries = append(a.entries, make([]entry, 0, min(2*cap(last)+16, maxEntryBlock)))
	}
	block := &a.entries[len(a.entries)-1]
	*block = append(*block, entry{*sample, serial})
	e := &(*block)[len(*block)-1]
	e.Stack = slices.Clip(a.stacks[start:])
	return e
}

func (s *sampleShard) grow() {
	hashes, entries := s.hashes, s.entries
	size := max(8, 2*len(hashes))
	s.hashes, s.entries = make([]uint32, size), make([]*entry, size)
	mask := uint32(size - 1)
	for i, hash := range hashes {
		if hash == 0 {
			continue
		}
		at := hash & mask
		for s.hashes[at] != 0 {
			at = (at + 1) & mask
		}
		s.hashes[at], s.entries[at] = hash, entries[i]
	}
}

// drain returns the sums in order of first appearance, which no scheduling can
// change. It calls finish, concurrently, on each. serials bounds the serial
// numbers. The table is empty afterwards.
func (t *sampleTable) drain(serials uint64, finish func(*Sample)) []Sample {
	var blocks [][]entry
	for _, a := range t.adders {
		blocks, a.entries = append(blocks, a.entries...), nil
	}
	clear(t.shards[:])

	// Serial numbers are distinct and dense, so a bit set ranks them in linear
	// time: an entry's rank is the number of bits set before its own.
	seen := make([]uint64, serials/64+1)
	for _, block := range blocks {
		for i := range block {
			seen[block[i].first/64] |= 1 << (block[i].first % 64)
		}
	}
	before, total := make([]int, len(seen)), 0
	for i, word := range seen {
		before[i] = total
		total += bits.OnesCount64(word)
	}

	samples := make([]Sample, total)
	parallel.For(len(blocks), 1, func(from, _ int) {
		for i := range blocks[from] {
			e := &blocks[from][i]
			e.first = uint64(before[e.first/64] + bits.OnesCount64(seen[e.first/64]&(1<<(e.first%64)-1)))
			finish(&e.Sample)
			samples[e.first] = e.Sample
		}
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
