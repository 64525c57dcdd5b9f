package aggregate

import (
	"math/bits"
	"slices"
	"sync"

	"gperf/internal/parallel"
)

// sampleTable sums samples that agree in stack, thread, event and CPU. It is
// safe for concurrent use.
type sampleTable struct{ shards [shards]sampleShard }

// sampleShard holds no pointers in its bulk, so the collector skips it.
type sampleShard struct {
	sync.Mutex
	// slots is an open-addressed table. A slot is 0, or the hash's low half
	// above an entry's index plus one.
	slots   []uint64
	entries []entry
	// stacks holds the entries' stacks in blocks, which are never moved.
	stacks [][]uint32
	_      [48]byte // keeps each lock on a cache line of its own
}

type entry struct {
	labels
	count, period uint64
	// first is the serial number of the earliest sample in the sum.
	first        uint64
	block        uint32
	start, depth uint16
}

type labels struct {
	thread uint32
	event  uint16
	cpu    int16
}

// sampleID locates an entry: its index above its shard.
type sampleID uint32

// A block of stacks grows to maxBlock; a deeper stack gets a block of its own.
const (
	minBlock = 256
	maxBlock = 8 << 10
)

func hashSample(l labels, stack []uint32) uint64 {
	mix := func(h, v uint64) uint64 {
		high, low := bits.Mul64(h^v, goldenRatio)
		return high ^ low
	}
	h := mix(goldenRatio+uint64(len(stack)), uint64(l.thread)<<32|uint64(l.event)<<16|uint64(uint16(l.cpu)))
	for ; len(stack) >= 2; stack = stack[2:] {
		h = mix(h, uint64(stack[0])<<32|uint64(stack[1]))
	}
	if len(stack) == 1 {
		h = mix(h, uint64(stack[0]))
	}
	return mix(h, goldenRatio)
}

// add sums samples in. It copies stack if it is new.
func (t *sampleTable) add(l labels, stack []uint32, count, period, serial uint64) sampleID {
	hash := hashSample(l, stack)
	shardIndex := hash >> (64 - shardBits)
	s := &t.shards[shardIndex]
	s.Lock()
	index := s.intern(uint32(hash), l, stack)
	e := &s.entries[index]
	e.count += count
	e.period += period
	e.first = min(e.first, serial)
	s.Unlock()
	return sampleID(index<<shardBits | uint32(shardIndex))
}

func (s *sampleShard) intern(hash uint32, l labels, stack []uint32) uint32 {
	if 2*len(s.entries) >= len(s.slots) {
		s.grow()
	}
	mask := uint32(len(s.slots) - 1)
	at := hash & mask
	for ; s.slots[at] != 0; at = (at + 1) & mask {
		if uint32(s.slots[at]>>32) != hash {
			continue
		}
		index := uint32(s.slots[at]) - 1
		if e := &s.entries[index]; e.labels == l && slices.Equal(s.stack(e), stack) {
			return index
		}
	}
	last := len(s.stacks) - 1
	if last < 0 || len(s.stacks[last])+len(stack) > min(cap(s.stacks[last]), maxBlock) {
		size := min(minBlock<<min(len(s.stacks), 8), maxBlock)
		s.stacks, last = append(s.stacks, make([]uint32, 0, max(size, len(stack)))), last+1
	}
	s.entries = append(s.entries, entry{
		labels: l, first: ^uint64(0), block: uint32(last), start: uint16(len(s.stacks[last])), depth: uint16(len(stack)),
	})
	s.stacks[last] = append(s.stacks[last], stack...)
	s.slots[at] = uint64(hash)<<32 | uint64(len(s.entries))
	return uint32(len(s.entries) - 1)
}

func (s *sampleShard) stack(e *entry) []uint32 {
	end := int(e.start) + int(e.depth)
	return s.stacks[e.block][e.start:end:end]
}

func (s *sampleShard) grow() {
	old := s.slots
	s.slots = make([]uint64, max(16, 2*len(old)))
	mask := uint32(len(s.slots) - 1)
	for _, slot := range old {
		if slot == 0 {
			continue
		}
		at := uint32(slot>>32) & mask
		for s.slots[at] != 0 {
			at = (at + 1) & mask
		}
		s.slots[at] = slot
	}
}

// order ranks the entries by first appearance, which no scheduling can change.
// Serial numbers are distinct and dense, so a bit set ranks them in linear time.
type order struct {
	seen []uint64
	// before counts the bits set in earlier words.
	before []uint32
	total  int
}

func (t *sampleTable) order(serials uint64) *order {
	o := &order{seen: make([]uint64, serials/64+1), before: make([]uint32, serials/64+1)}
	for i := range t.shards {
		for j := range t.shards[i].entries {
			first := t.shards[i].entries[j].first
			o.seen[first/64] |= 1 << (first % 64)
		}
	}
	for i, word := range o.seen {
		o.before[i] = uint32(o.total)
		o.total += bits.OnesCount64(word)
	}
	return o
}

func (o *order) rank(e *entry) uint32 {
	return o.before[e.first/64] + uint32(bits.OnesCount64(o.seen[e.first/64]&(1<<(e.first%64)-1)))
}

// drain returns the sums in order of first appearance, with each stack's
// numbers replaced through renumber, and points the timeline at them. serials
// bounds the serial numbers. The table is not usable afterwards.
func (t *sampleTable) drain(serials uint64, renumber []uint32, timeline []Tick) []Sample {
	o := t.order(serials)
	for i := range timeline {
		id := timeline[i].Sample
		timeline[i].Sample = o.rank(&t.shards[id%shards].entries[id>>shardBits])
	}
	samples := make([]Sample, o.total)
	parallel.For(shards, 8, func(from, to int) {
		for i := from; i < to; i++ {
			s := &t.shards[i]
			for j := range s.entries {
				e := &s.entries[j]
				stack := s.stack(e)
				for k, id := range stack {
					stack[k] = renumber[id]
				}
				samples[o.rank(e)] = Sample{stack, e.count, e.period, e.thread, e.event, e.cpu}
			}
			s.slots, s.entries = nil, nil
		}
	})
	return samples
}
