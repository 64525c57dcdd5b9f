// Package folded writes stacks in the format that flame graph tools share: a
// line for each stack, with its frames joined by semicolons, and its weight.
package folded

import (
	"io"
	"strconv"
	"strings"

	"gperf/internal/aggregate"
	"gperf/internal/render/calltree"
)

// Options chooses what the lines hold.
type Options struct {
	// Event is an index into the profile's events. The format has room for one.
	Event int
	// Counts weighs stacks by their number of samples, not by summed period.
	Counts bool
}

// Write writes each distinct stack once, in order, with the command as its root.
func Write(w io.Writer, profile *aggregate.Profile, options Options) error {
	stacks := calltree.Build(foldedFrame, calltree.Source{Profile: profile, Event: options.Event})
	paths := stacks.Paths()
	if options.Counts {
		for i := range paths {
			paths[i].Weight = stacks.Samples[i].Count
		}
	}
	var (
		line []byte
		ends = []int{0} // of the line's prefix above each depth
		err  error
	)
	stacks.Walk(calltree.Root(paths), func(node calltree.Node, depth int) bool {
		line = append(append(line[:ends[depth]], stacks.Frames[node.Frame].Name...), ';')
		ends = append(ends[:depth+1], len(line))
		if node.Ended > 0 && err == nil {
			line = append(strconv.AppendUint(append(line[:len(line)-1], ' '), node.Self, 10), '\n')
			_, err = w.Write(line)
			line[ends[depth+1]-1] = ';'
		}
		return err == nil
	})
	return err
}

// foldedFrame spells names as FlameGraph's stackcollapse-perf does.
func foldedFrame(f calltree.Frame) calltree.Frame {
	name := strings.ReplaceAll(f.Name, ";", ":")
	if f.Kind == calltree.Command {
		name = strings.ReplaceAll(name, " ", "_")
	}
	return calltree.Frame{Name: name}
}
