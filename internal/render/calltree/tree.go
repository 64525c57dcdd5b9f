package calltree

import (
	"cmp"
	"slices"
)

// Path is the part of one sample's stack that a tree has yet to follow. It
// leads towards the leaf or, if Reversed, towards the root.
type Path struct {
	Weight  uint64
	Sample  uint32 // index into Stacks.Samples
	key     uint32 // see Children
	at, end uint32 // positions in Stacks.frames
}

// Path returns the path through Stack(sample)[from:to].
func (s *Stacks) Path(sample, from, to int, weight uint64) Path {
	start := s.starts[sample]
	return Path{Weight: weight, Sample: uint32(sample), at: uint32(start + from), end: uint32(start + to)}
}

// Paths returns every sample's whole stack, weighted by period.
func (s *Stacks) Paths() []Path {
	paths := make([]Path, len(s.Samples))
	for i := range paths {
		paths[i] = s.Path(i, 0, len(s.Stack(i)), s.Samples[i].Period)
	}
	return paths
}

// Reversed returns p from its leaf to its root. p must leave out the Command.
func (p Path) Reversed() Path {
	p.at, p.end = p.end-1, p.at-1
	return p
}

// Node is a frame together with the paths that reach it the same way.
//
// A tree is never stored. Children sorts a node's paths in place, so a tree
// needs no memory beyond its paths, and subtrees that a view does not show
// cost nothing.
type Node struct {
	Frame       uint32 // index into Stacks.Frames; none for a root
	Total, Self uint64
	// Paths pass through the node, and the first Ended of them end at it.
	Paths []Path
	Ended int
}

// Root returns the node above paths, none of which may be empty.
func Root(paths []Path) Node {
	root := Node{Paths: paths}
	for i := range paths {
		root.Total += paths[i].Weight
	}
	return root
}

// Children appends a node's children in the order of their names. It advances
// the node's paths, so it can be called only once for each node.
func (s *Stacks) Children(dst []Node, parent Node) []Node {
	const continues = 1
	paths := parent.Paths[parent.Ended:]
	sorted := true
	for i := range paths {
		p := &paths[i]
		p.key = s.frames[p.at] << 1
		if p.at += uint32(cmp.Compare(p.end, p.at)); p.at != p.end {
			p.key |= continues
		}
		sorted = sorted && (i == 0 || paths[i-1].key <= p.key)
	}
	if !sorted {
		sortPaths(paths, 12)
	}
	for len(paths) > 0 {
		child, n := Node{Frame: paths[0].key >> 1}, 0
		for ; n < len(paths) && paths[n].key>>1 == child.Frame; n++ {
			child.Total += paths[n].Weight
			if paths[n].key&continues == 0 {
				child.Self, child.Ended = child.Total, n+1
			}
		}
		child.Paths, paths = paths[:n], paths[n:]
		dst = append(dst, child)
	}
	return dst
}

// sortPaths sorts by key. Most paths share a few keys, so splitting three ways
// settles them in a pass or two; the library's sort takes what is left after
// that many splits, which bounds the worst case.
func sortPaths(paths []Path, splits int) {
	if len(paths) < 8 || splits == 0 {
		slices.SortFunc(paths, func(a, b Path) int { return cmp.Compare(a.key, b.key) })
		return
	}
	pivot, less, more := paths[len(paths)/2].key, 0, len(paths)
	for i := 0; i < more; {
		switch key := paths[i].key; {
		case key < pivot:
			paths[i], paths[less] = paths[less], paths[i]
			i, less = i+1, less+1
		case key > pivot:
			more--
			paths[i], paths[more] = paths[more], paths[i]
		default:
			i++
		}
	}
	sortPaths(paths[:less], splits-1)
	sortPaths(paths[more:], splits-1)
}

// Walk visits the nodes under root in preorder, siblings in the order of their
// names and the topmost at depth 0. It goes below a node if visit returns true.
func (s *Stacks) Walk(root Node, visit func(node Node, depth int) bool) {
	var pending []Node
	var walk func(parent Node, depth int)
	walk = func(parent Node, depth int) {
		first := len(pending)
		pending = s.Children(pending, parent)
		for i := first; i < len(pending); i++ {
			if visit(pending[i], depth) {
				walk(pending[i], depth+1)
			}
		}
		pending = pending[:first]
	}
	walk(root, 0)
}
