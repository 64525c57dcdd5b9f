package table

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gperf/internal/render/calltree"
)

// treeMargin is where perf starts a row's call tree.
const treeMargin = "            "

// paths returns the stacks behind a row, as perf cuts them. A sample taken in
// the row's own place shows whole. Any other starts at that place, and leads
// down to the leaf in caller order and up to the root in callee order.
func (t *tally) paths(r *row) []calltree.Path {
	paths := make([]calltree.Path, len(r.samples))
	callee := t.options.Graph.order == "callee"
	for i, sample := range r.samples {
		stack := t.stacks.Stack(int(sample))
		from, to := 1, len(stack)
		switch {
		case t.placeOf[stack[t.own(stack)]] == r.place:
		case callee:
			for t.placeOf[stack[to-1]] != r.place {
				to--
			}
		default:
			for t.placeOf[stack[from]] != r.place {
				from++
			}
		}
		if paths[i] = t.stacks.Path(int(sample), from, to, t.sums[sample].period); callee {
			paths[i] = paths[i].Reversed()
		}
	}
	return paths
}

// appendTree appends a row's call tree in perf's drawing.
func (t *tally) appendTree(dst []byte, r *row) []byte {
	root := calltree.Root(t.paths(r))
	if t.options.Graph.folded {
		return t.appendFolded(dst, root)
	}
	children := t.stacks.Children(nil, root)
	if len(children) == 1 {
		dst = append(dst, treeMargin+"|\n"+treeMargin+"---"...)
		dst = t.appendChain(dst, children[0], treeMargin+"   ")
	} else {
		dst = t.appendBranches(dst, root.Total, children, treeMargin)
	}
	return append(dst, '\n')
}

// appendChain appends a node's name, then those of the calls that all its
// samples go on to, a line each, and then the branches that follow.
func (t *tally) appendChain(dst []byte, node calltree.Node, indent string) []byte {
	var children []calltree.Node
	for {
		dst = append(append(dst, t.options.Terminal.Fit(t.nodeName(node), len(indent))...), '\n')
		if children = t.stacks.Children(children[:0], node); len(children) != 1 || node.Ended > 0 {
			return t.appendBranches(dst, node.Total, children, indent)
		}
		dst, node = append(dst, indent...), children[0]
	}
}

func (t *tally) appendBranches(dst []byte, parent uint64, branches []calltree.Node, indent string) []byte {
	whole := t.whole
	if t.options.Graph.fractal {
		whole = parent
	}
	branches = slices.DeleteFunc(branches, func(n calltree.Node) bool {
		return calltree.Percent(n.Total, whole) < t.options.Graph.threshold
	})
	slices.SortStableFunc(branches, func(a, b calltree.Node) int { return cmp.Compare(b.Total, a.Total) })
	for i, branch := range branches {
		stem := "|"
		if i == len(branches)-1 {
			stem = " "
		}
		dst = fmt.Appendf(dst, "%s|\n%[1]s%s--%s--", indent, stem, t.value(branch.Paths, branch.Total, whole))
		dst = t.appendChain(dst, branch, indent+stem+"          ")
	}
	return dst
}

// appendFolded appends a line for each stack, heaviest first.
func (t *tally) appendFolded(dst []byte, root calltree.Node) []byte {
	type line struct {
		period uint64
		text   string
	}
	var lines []line
	var names []string
	t.stacks.Walk(root, func(node calltree.Node, depth int) bool {
		names = append(names[:depth], strings.ReplaceAll(t.nodeName(node), ";", ":"))
		if node.Ended > 0 && t.percent(node.Self) >= t.options.Graph.threshold {
			lines = append(lines, line{node.Self, t.value(node.Paths[:node.Ended], node.Self, t.whole) + " " + strings.Join(names, ";")})
		}
		return t.percent(node.Total) >= t.options.Graph.threshold
	})
	slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(b.period, a.period) })
	for _, line := range lines {
		dst = append(append(dst, line.text...), '\n')
	}
	return dst
}

func (t *tally) nodeName(node calltree.Node) string {
	frame := t.stacks.Frames[node.Frame]
	if frame.File == "" {
		return frame.Name
	}
	return frame.Name + " " + frameCell(keySourceLine, frame)
}

// value writes the weight of paths, whose summed period is part of whole.
func (t *tally) value(paths []calltree.Path, period, whole uint64) string {
	switch t.options.Graph.value {
	case "period":
		return strconv.FormatUint(period, 10)
	case "count":
		var count uint64
		for _, path := range paths {
			count += t.sums[path.Sample].count
		}
		return strconv.FormatUint(count, 10)
	}
	percent := calltree.Percent(period, whole)
	return t.options.Terminal.Paint(heat(percent), fmt.Sprintf("%.2f%%", percent))
}
