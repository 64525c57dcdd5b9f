package aggregate

import (
	"runtime"
	"slices"
	"sync/atomic"
)

// place is a location before it has a name.
type place struct {
	offset uint64
	// binary is a replay.Binary's ID plus firstBinary, or one of the values below.
	binary uint32
	// id is the place's number, once a placeTable has given it one.
	id uint32
}

const (
	// claimed marks a slot that is being filled.
	claimed = iota + 1
	unmapped
	truncation
	firstBinary
)

func (p place) hash() uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	h := (p.offset + uint64(p.binary)<<40) * goldenRatio
	return (h ^ h>>32) * goldenRatio
}

// placeTable numbers places. The numbers depend on which worker came first, so
// they are replaced when the profile is assembled.
type placeTable struct {
	table[place]
	count atomic.Uint32
}

// number appends the number of each place.
func (t *placeTable) number(ids []uint32, places []place) []uint32 {
	t.begin(len(places))
	first, unused := len(ids), len(places)
	// In a loop of their own, the cache misses overlap.
	for _, p := range places {
		at := t.home(p.hash())
		atomic.LoadUint32(&t.slots[at].binary)
		ids = append(ids, uint32(at))
	}
	for i, p := range places {
		for at := int(ids[first+i]); ; {
			slot := &t.slots[at]
			binary := atomic.LoadUint32(&slot.binary)
			if binary == p.binary && slot.offset == p.offset {
				ids[first+i] = slot.id
				break
			}
			switch {
			case binary > claimed:
				at = t.next(at)
			case binary == 0 && atomic.CompareAndSwapUint32(&slot.binary, 0, claimed):
				slot.offset, slot.id = p.offset, t.count.Add(1)-1
				atomic.StoreUint32(&slot.binary, p.binary)
				unused--
			default:
				runtime.Gosched()
			}
		}
	}
	t.end(unused)
	return ids
}

// drain returns the places, in no order. Nothing can be numbered afterwards.
func (t *placeTable) drain() []place {
	places := slices.DeleteFunc(t.slots, func(p place) bool { return p.binary == 0 })
	t.slots = nil
	return places
}
