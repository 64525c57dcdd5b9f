package flame

import (
	"fmt"
	"io"

	"gperf/internal/render/calltree"
)

// WriteDifferential writes an SVG with a flame graph of each side of a
// comparison, at one scale and coloured by how each frame's weight changed. A
// single graph would hide the code that only the other side ran.
func WriteDifferential(w io.Writer, c *calltree.Comparison, title string) error {
	var d drawing
	d.line("title", title)
	x := float64(pageWidth - margin)
	d.legend(&x, "slower", changeColor(1))
	d.legend(&x, "same", changeColor(0))
	d.legend(&x, "faster", changeColor(-1))
	d.line("about", c.Summary())
	for _, side := range []int{calltree.After, calltree.Before} {
		// The other side's paths weigh nothing, but still reach each node.
		paths := c.Paths()
		for i := range paths {
			if c.Side(int(paths[i].Sample)) != side {
				paths[i].Weight = 0
			}
		}
		d.height += 6
		d.line("title", [...]string{calltree.Before: "Before", calltree.After: "After"}[side])
		d.graph(layOut(c.Stacks, paths, max(c.Totals[0], c.Totals[1]), func(node calltree.Node) (details, color string) {
			var weights calltree.Weights
			for _, path := range node.Paths {
				weights[c.Side(int(path.Sample))] += c.Weight(int(path.Sample))
			}
			details = fmt.Sprintf("%s before, %s after, %s", c.Amount(weights[0]), c.Amount(weights[1]), weights.Growth())
			return details, changeColor(weights.Change() / float64(max(weights[0], weights[1])))
		}))
	}
	return d.write(w)
}
