package aggregate

import (
	"sync"
	"sync/atomic"
)

// shardBits splits each intern table 256 ways, so that many cores rarely want
// the same lock.
const (
	shardBits = 8
	shards    = 1 << shardBits
)

// place is a location before it has a name.
type place struct {
	offset uint64
	// binary is a replay.Binary's ID plus firstBinary, or one of the two below.
	binary uint64
}

const (
	unmapped = iota + 1
	truncation
	firstBinary
)

const goldenRatio = 0x9e3779b97f4a7c15

func (p place) hash() uint64 { return (p.offset + p.binary<<40) * goldenRatio }

// placeTable numbers places. The numbers depend on which worker came first, so
// they are replaced when the profile is assembled.
type placeTable struct {
	count  atomic.Uint32
	shards [shards]struct {
		sync.Mutex
		ids map[place]uint32
		_   [48]byte // keeps each lock on a cache line of its own
	}
}

func (t *placeTable) intern(p place) uint32 {
	shard := &t.shards[p.hash()>>(64-shardBits)]
	shard.Lock()
	defer shard.Unlock()
	id, ok := shard.ids[p]
	if !ok {
		if shard.ids == nil {
			shard.ids = map[place]uint32{}
		}
		id = t.count.Add(1) - 1
		shard.ids[p] = id
	}
	return id
}

// list returns the places by their number.
func (t *placeTable) list() []place {
	places := make([]place, t.count.Load())
	for i := range t.shards {
		for p, id := range t.shards[i].ids {
			places[id] = p
		}
	}
	return places
}

const placeCacheBits = 16

// placeCache answers nearly all of one worker's lookups without a lock. No
// place has binary 0, so its zero entries match nothing.
type placeCache [1 << placeCacheBits]struct {
	offset     uint64
	binary, id uint32
}

func (c *placeCache) intern(table *placeTable, p place) uint32 {
	entry := &c[p.hash()>>(64-placeCacheBits)]
	if entry.offset != p.offset || entry.binary != uint32(p.binary) {
		entry.offset, entry.binary, entry.id = p.offset, uint32(p.binary), table.intern(p)
	}
	return entry.id
}
