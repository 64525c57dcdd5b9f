package unwind

import "math/bits"

// A ruleCache remembers the rule of every address that it was asked about, in
// an open-addressed hash table: a Go map would triple the cost of a frame.
type ruleCache struct {
	slots       []slot
	used        int
	distinct    map[rule]*rule
	interpreter interpreter
}

type slot struct {
	table *Table
	key   uint64 // the file offset, doubled, plus one for a return address
	rule  *rule
	call  callCheck
}

// callCheck is whether a call precedes a return address. Finding out takes a
// read of the file, and only guessed rules ask.
type callCheck uint8

const (
	unchecked callCheck = iota
	afterCall
	notAfterCall
)

// The cache starts over when it is full, which bounds a long recording's memory.
const minSlots, maxSlots = 1 << 11, 1 << 19

// lookup returns a slot that is valid until the next call.
func (c *ruleCache) lookup(table *Table, offset uint64, returning bool) *slot {
	key := offset << 1
	if returning {
		key++
	}
	s := c.probe(table, key)
	if s.table != nil {
		return s
	}
	if c.used++; c.used > len(c.slots)/2 {
		c.grow()
		s = c.probe(table, key)
	}
	*s = slot{table: table, key: key, rule: c.intern(table.rule(&c.interpreter, offset, returning))}
	return s
}

// probe returns the key's slot, or the empty one where it belongs.
func (c *ruleCache) probe(table *Table, key uint64) *slot {
	const goldenRatio = 0x9e3779b97f4a7c15
	i, _ := bits.Mul64((key^table.hash)*goldenRatio, uint64(len(c.slots)))
	for ; ; i = (i + 1) & uint64(len(c.slots)-1) {
		if s := &c.slots[i]; s.key == key && s.table == table || s.table == nil {
			return s
		}
	}
}

func (c *ruleCache) grow() {
	if len(c.slots) == maxSlots {
		clear(c.slots)
		clear(c.distinct)
		c.used = 1
		return
	}
	old := c.slots
	c.slots = make([]slot, 4*len(old))
	for _, s := range old {
		if s.table != nil {
			*c.probe(s.table, s.key) = s
		}
	}
}

// intern keeps the rules few enough to stay in the processor's cache.
func (c *ruleCache) intern(r rule) *rule {
	shared := c.distinct[r]
	if shared == nil {
		shared = new(r)
		c.distinct[r] = shared
	}
	return shared
}

func (s *slot) followsCall() bool {
	if s.call == unchecked {
		s.call = notAfterCall
		if s.table.followsCall(s.key >> 1) {
			s.call = afterCall
		}
	}
	return s.call == afterCall
}
