package aggregate

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// A table is an open-addressed hash table that goroutines fill together, a
// batch at a time and with atomic operations. They wait for each other only
// while it grows. The zero Slot is a free one.
type table[Slot interface {
	comparable
	hash() uint64
}] struct {
	slots    []Slot
	resizing sync.RWMutex
	// promised counts the slots that are taken, or set aside for a batch.
	promised atomic.Int64
}

// home returns the slot at which the search for a hash begins. It keeps the
// order of hashes, so that growing is one sequential pass.
func (t *table[Slot]) home(hash uint64) int {
	at, _ := bits.Mul64(hash, uint64(len(t.slots)))
	return int(at)
}

func (t *table[Slot]) next(at int) int { return (at + 1) & (len(t.slots) - 1) }

// begin starts a batch that may take up to n slots.
func (t *table[Slot]) begin(n int) {
	needed := int(t.promised.Add(int64(n)))
	for t.resizing.RLock(); !t.holds(needed); t.resizing.RLock() {
		t.resizing.RUnlock()
		t.grow(needed)
	}
}

// end ends a batch, which left that many of its slots unused.
func (t *table[Slot]) end(unused int) {
	t.resizing.RUnlock()
	t.promised.Add(-int64(unused))
}

func (t *table[Slot]) holds(n int) bool { return 5*n <= 3*len(t.slots) }

func (t *table[Slot]) grow(needed int) {
	t.resizing.Lock()
	defer t.resizing.Unlock()
	if t.holds(needed) {
		return
	}
	var free Slot
	old := t.slots
	t.slots = make([]Slot, max(2*len(old), 1024))
	clear(t.slots) // a page that is read before it is written faults twice
	for _, slot := range old {
		if slot == free {
			continue
		}
		at := t.home(slot.hash())
		for t.slots[at] != free {
			at = t.next(at)
		}
		t.slots[at] = slot
	}
}
