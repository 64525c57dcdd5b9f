// Package diff lists the functions that got slower and faster between two profiles.
package diff

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"

	"gperf/internal/render/calltree"
	"gperf/internal/render/terminal"
)

// Options chooses what the list holds.
type Options struct {
	// Children counts a function's callees as well as the function itself.
	Children bool
	// PercentLimit hides changes below this share of the earlier total.
	PercentLimit float64
	Terminal     terminal.Terminal
}

type row struct {
	name       string
	weights    calltree.Weights
	counts     calltree.Weights
	lastSample int // plus one; recursion must not count a sample twice
}

// withinNoise reports whether sampling alone could well explain the change: it
// is within twice the standard error of counts that vary as Poisson's law says.
func (r *row) withinNoise() bool {
	variance := 0.0
	for side, count := range r.counts {
		variance += math.Pow(float64(r.weights[side]), 2) / float64(max(count, 1))
	}
	return math.Abs(r.weights.Change()) <= 2*math.Sqrt(variance)
}

func sum(c *calltree.Comparison, children bool) []row {
	rows := make([]row, len(c.Frames))
	for i, sample := range c.Samples {
		stack := c.Stack(i)[1:]
		if !children {
			stack = stack[len(stack)-1:]
		}
		side, weight := c.Side(i), c.Weight(i)
		for _, frame := range stack {
			if r := &rows[frame]; r.lastSample != i+1 {
				r.name, r.lastSample = c.Frames[frame].Name, i+1
				r.weights[side] += weight
				r.counts[side] += sample.Count
			}
		}
	}
	return rows
}

// Write lists the changes, largest first.
func Write(w io.Writer, c *calltree.Comparison, options Options) error {
	whole := float64(max(c.Totals[calltree.Before], 1))
	rows := slices.DeleteFunc(sum(c, options.Children), func(r row) bool {
		return r.weights.Change() == 0 || 100*math.Abs(r.weights.Change())/whole < options.PercentLimit
	})
	slices.SortStableFunc(rows, func(a, b row) int {
		return cmp.Compare(math.Abs(b.weights.Change()), math.Abs(a.weights.Change()))
	})

	var out bytes.Buffer
	fmt.Fprintf(&out, "# %s\n", c.Summary())
	if slices.ContainsFunc(rows, func(r row) bool { return r.withinNoise() }) {
		out.WriteString("# ~ marks a change that sampling noise could explain.\n")
	}
	const columns = "%s %s %12s %12s %12s %9s  "
	for _, section := range []struct {
		title, sign string
		color       terminal.Color
	}{{"Slower", "+", terminal.Red}, {"Faster", "-", terminal.Green}} {
		fmt.Fprintf(&out, "\n%s\n", section.title)
		listed := 0
		for _, r := range rows {
			change := r.weights.Change()
			if change > 0 != (section.sign == "+") {
				continue
			}
			if listed++; listed == 1 {
				fmt.Fprintf(&out, columns+"Symbol\n", " Of total", " ", "Change", "Before", "After", "Growth")
			}
			mark, color := " ", section.color
			if r.withinNoise() {
				mark, color = "~", terminal.Plain
			}
			fmt.Fprintf(&out, columns+"%s\n", options.Terminal.Paint(color, fmt.Sprintf("%+8.2f%%", 100*change/whole)), mark,
				section.sign+c.Amount(uint64(math.Abs(change))), c.Amount(r.weights[0]), c.Amount(r.weights[1]),
				r.weights.Growth(), options.Terminal.Fit(r.name, 62))
		}
		if listed == 0 {
			fmt.Fprintf(&out, "  nothing, by %g%% of the total or more\n", options.PercentLimit)
		}
	}
	_, err := w.Write(out.Bytes())
	return err
}
