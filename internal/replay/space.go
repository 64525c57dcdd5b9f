package replay

import (
	"math/rand/v2"

	"gperf/format"
)

// mapping is a range of addresses that shows part of a binary.
type mapping struct {
	start, end uint64
	// bias turns an address into the binary's offset by addition, so it
	// survives trimming.
	bias   uint64
	binary *Binary
	// record is the Mmap or Ksymbol that made the mapping.
	record     format.Body
	executable bool
	// generated marks JIT code, which is told apart by when it ran.
	generated bool
}

func (m *mapping) contains(addr uint64) bool { return addr-m.start < m.end-m.start }

// space is an address space: a treap of mappings that do not overlap. nil is
// the empty one.
//
// A space never changes; each update copies one path of the tree. So a fork
// costs nothing, and workers can resolve a sample against the space as it was
// while the replay has moved on.
type space struct {
	*mapping
	priority    uint32
	left, right *space
}

func (s *space) find(addr uint64) *mapping {
	for s != nil {
		switch {
		case addr < s.start:
			s = s.left
		case addr >= s.end:
			s = s.right
		default:
			return s.mapping
		}
	}
	return nil
}

// with returns the space in which m replaces whatever it overlaps.
func (s *space) with(m mapping) *space {
	if m.end <= m.start {
		return s
	}
	return s.without(m.start, m.end).insert(leaf(m))
}

// insert adds a new node that overlaps nothing.
func (s *space) insert(node *space) *space {
	if s == nil || node.priority > s.priority {
		node.left, node.right = s.below(node.start), s.startingFrom(node.end)
		return node
	}
	top := *s
	if node.start < s.start {
		top.left = s.left.insert(node)
	} else {
		top.right = s.right.insert(node)
	}
	return &top
}

// without copies nothing if the range is free, as most are.
func (s *space) without(start, end uint64) *space {
	for at := s; at != nil; {
		switch {
		case end <= at.start:
			at = at.left
		case start >= at.end:
			at = at.right
		default:
			return join(s.below(start), s.from(end))
		}
	}
	return s
}

// below returns the part of the space under addr.
func (s *space) below(addr uint64) *space {
	if s == nil {
		return nil
	}
	if s.start >= addr {
		return s.left.below(addr)
	}
	part := *s
	if part.right = s.right.below(addr); s.end > addr {
		part.mapping = new(*s.mapping)
		part.end = addr
	}
	return &part
}

// from returns the part of the space at and over addr.
func (s *space) from(addr uint64) *space {
	cut := s.find(addr)
	if cut == nil || cut.start == addr {
		return s.startingFrom(addr)
	}
	// Both halves of a cut mapping may live on. If they shared a priority,
	// many cuts of one mapping would turn the tree into a list.
	upper := *cut
	upper.start = addr
	return join(leaf(upper), s.startingFrom(addr))
}

func (s *space) startingFrom(addr uint64) *space {
	if s == nil {
		return nil
	}
	if s.start < addr {
		return s.right.startingFrom(addr)
	}
	part := *s
	part.left = s.left.startingFrom(addr)
	return &part
}

func leaf(m mapping) *space { return &space{mapping: &m, priority: rand.Uint32()} }

// join unites two spaces, of which low lies wholly under high.
func join(low, high *space) *space {
	switch {
	case low == nil:
		return high
	case high == nil:
		return low
	case low.priority > high.priority:
		top := *low
		top.right = join(low.right, high)
		return &top
	}
	top := *high
	top.left = join(low, high.left)
	return &top
}

// each visits the mappings in ascending order.
func (s *space) each(visit func(*mapping)) {
	if s != nil {
		s.left.each(visit)
		visit(s.mapping)
		s.right.each(visit)
	}
}
