package replay

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"gperf/format"
)

// Two kinds of sample depend on other records: those that read counters, whose
// period is the change since the last reading, and those whose user callchain
// comes later.

// counterKey names a counter. An inherited one counts for each thread apart.
type counterKey struct {
	id  uint64
	tid int32
}

type awaitingSample struct {
	item   Item
	cookie uint64
}

// maxAwaiting bounds the samples that one thread may have waiting.
const maxAwaiting = 1 << 16

// deliverSpecial takes over item's share of its chunk.
func (p *Player) deliverSpecial(item *Item) {
	defer p.arena.release(item.chunk)
	layout := p.source.Layout()
	head := &p.head
	if err := layout.DecodeSampleHead(item.Record, head); err != nil {
		p.damage.skip(item.offset, err)
		return
	}
	if n := len(head.Read.Counters); n > len(layout.Events) {
		p.damage.skip(item.offset, fmt.Errorf("%w: a sample reads %d counters of %d events", format.ErrCorrupt, n, len(layout.Events)))
		return
	}
	if head.Deferred {
		// A copy, because the wait may be long and would pin the whole chunk.
		item.Body, item.chunk = bytes.Clone(item.Body), nil
	}
	if item.Event.ReadFormat&format.ReadID == 0 || len(head.Read.Counters) == 0 {
		p.deliverOrHold(*item, head)
		return
	}
	for _, counter := range head.Read.Counters {
		member := *item
		member.ID = counter.ID
		if member.Event = layout.EventByID(counter.ID); member.Event == nil {
			continue
		}
		key := counterKey{id: counter.ID}
		if member.Event.Has(format.FlagInherit) {
			key.tid = item.TID
		}
		member.counted = counter.Value - p.counters[key]
		if counter.Value < p.counters[key] {
			// The thread's ID was reused, and its counter began anew.
			member.counted = counter.Value
		}
		p.counters[key] = counter.Value
		if member.counted != 0 {
			p.deliverOrHold(member, head)
		}
	}
}

func (p *Player) deliverOrHold(item Item, head *format.SampleHead) {
	if !head.Deferred || len(p.awaiting[item.TID]) >= maxAwaiting {
		if item.chunk != nil {
			item.chunk.users++
		}
		p.deliver(&item)
		return
	}
	p.awaiting[item.TID] = append(p.awaiting[item.TID], awaitingSample{item, head.Cookie})
}

func (p *Player) completeAwaiting(tid int32, chain *format.DeferredCallchain) {
	for _, held := range p.awaiting[tid] {
		if held.cookie == chain.Cookie {
			held.item.userChain = chain.Callchain
		}
		p.deliver(&held.item)
	}
	delete(p.awaiting, tid)
}

// releaseAwaiting delivers the samples whose user callchain never came.
func (p *Player) releaseAwaiting() {
	var left []awaitingSample
	for _, held := range p.awaiting {
		left = append(left, held...)
	}
	slices.SortStableFunc(left, func(a, b awaitingSample) int {
		return cmp.Or(cmp.Compare(a.item.Time, b.item.Time), cmp.Compare(a.item.TID, b.item.TID))
	})
	for i := range left {
		p.deliver(&left[i].item)
	}
}
