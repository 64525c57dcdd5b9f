package flame

import (
	"bytes"
	"fmt"
	"html"
	"io"
	"strings"

	"gperf/internal/aggregate"
	"gperf/internal/render/calltree"
	"gperf/internal/text"
)

// The SVG's measures, in pixels.
const (
	pageWidth  = 1200
	margin     = 12
	graphWidth = pageWidth - 2*margin
	rowHeight  = 17
	// minWidth leaves out frames that nobody could see, which keeps the file
	// small whatever the size of the recording.
	minWidth = 0.4
	// Frames under spireWidth rise at most spireRows above all others, or a few
	// deep samples would fill the first screen with blank space.
	spireWidth = 6
	spireRows  = 3
	// charWidth is that of an 11-pixel monospace font.
	charWidth = 6.65
)

// Options describes a flame graph.
type Options struct {
	Title string
	// Event is an index into the profile's events: the one that the SVG shows,
	// and that the page shows first.
	Event int
	// Notes say what the reader must know to trust the graph, such as how many
	// samples were lost.
	Notes []string
}

// box is a frame in an SVG.
type box struct {
	name, details, color string
	x, width             float64
	depth                int
}

// layOut places the frames of paths, where whole is the weight of the graph's
// full width. describe gives the details and colour of those that can be seen.
func layOut(stacks *calltree.Stacks, paths []calltree.Path, whole uint64, describe func(calltree.Node) (details, color string)) []box {
	var boxes []box
	scale := graphWidth / float64(max(whole, 1))
	next := []float64{margin} // where the next box of each depth goes
	stacks.Walk(calltree.Root(paths), func(node calltree.Node, depth int) bool {
		b := box{name: stacks.Frames[node.Frame].Name, x: next[depth], width: float64(node.Total) * scale, depth: depth}
		next = append(next[:depth], b.x+b.width, b.x)
		if b.width < minWidth {
			return false
		}
		b.details, b.color = describe(node)
		boxes = append(boxes, b)
		return true
	})
	return boxes
}

// drawing is an SVG that grows downwards. It holds no script, since the sites
// that show pull requests run none.
type drawing struct {
	body   bytes.Buffer
	height int
}

func (d *drawing) line(class, content string) {
	d.height += 19
	fmt.Fprintf(&d.body, "<text class=%q x=\"%d\" y=\"%d\">%s</text>\n", class, margin, d.height+4, html.EscapeString(text.Safe(content)))
}

// legend adds a key to the right of the last line, and of earlier keys.
func (d *drawing) legend(x *float64, name, color string) {
	*x -= charWidth*float64(len(name)) + 26
	fmt.Fprintf(&d.body, `<rect x="%.0f" y="%d" width="10" height="10" rx="2" fill="%s"/><text x="%.0f" y="%d">%s</text>`+"\n",
		*x+12, d.height-5, color, *x+26, d.height+4, name)
}

func (d *drawing) graph(boxes []box) {
	rows, deepest := 0, 0
	for _, b := range boxes {
		if b.width >= spireWidth {
			rows = max(rows, b.depth+1+spireRows)
		}
		deepest = max(deepest, b.depth)
	}
	rows = min(max(rows, spireRows), deepest+1)
	d.height += 14 + rows*rowHeight
	for _, b := range boxes {
		if b.depth >= rows {
			continue
		}
		y, gap := d.height-(b.depth+1)*rowHeight, min(1, b.width/4)
		fmt.Fprintf(&d.body, `<g><title>%s (%s)</title><rect x="%.1f" y="%d" width="%.1f" height="%d" rx="2" fill="%s"/>`,
			html.EscapeString(b.name), b.details, b.x, y, b.width-gap, rowHeight-1, b.color)
		if label := fit(b.name, int((b.width-6)/charWidth)); label != "" {
			fmt.Fprintf(&d.body, `<text x="%.1f" y="%d">%s</text>`, b.x+3, y+12, html.EscapeString(label))
		}
		d.body.WriteString("</g>\n")
	}
}

// fit shortens a name to room characters, giving up a Go import path and
// receiver, or a C++ or Rust scope, first.
func fit(name string, room int) string {
	if room < 3 {
		return ""
	}
	if head := name[:strings.IndexAny(name+" ", " (<[")]; len(name) > room {
		name = name[strings.LastIndexByte(head, '/')+1:]
	}
	if _, method, ok := strings.Cut(name, ")."); ok && len(name) > room {
		name = method
	}
	if i := strings.LastIndex(name[:strings.IndexAny(name+" ", " (<[")], "::"); i >= 0 && len(name) > room {
		name = name[i+2:]
	}
	return text.Shorten(name, room)
}

func (d *drawing) write(w io.Writer) error {
	_, err := fmt.Fprintf(w, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d">
<style>
text { font: 11px ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; fill: #1c2128 }
.title, .about { font: 12px system-ui, sans-serif; fill: #626c79 }
.title { font-size: 15px; font-weight: 600; fill: #1c2128 }
</style>
<rect width="100%%" height="100%%" fill="#ffffff"/>
%[3]s</svg>
`, pageWidth, d.height+margin, &d.body)
	return err
}

// WriteSVG writes a static flame graph of one event, with its roots at the bottom.
func WriteSVG(w io.Writer, profile *aggregate.Profile, options Options) error {
	stacks := calltree.Build(calltree.ByFunction, calltree.Source{Profile: profile, Event: options.Event})
	event := profile.Events[options.Event]
	var shown [len(palettes)]bool
	boxes := layOut(stacks, stacks.Paths(), event.Period, func(node calltree.Node) (details, color string) {
		frame := stacks.Frames[node.Frame]
		shown[frame.Kind] = true
		details = fmt.Sprintf("%s, %.2f%%", calltree.Amount(node.Total, event.Unit), calltree.Percent(node.Total, event.Period))
		return details, palettes[frame.Kind].color(shade(frame.Name))
	})
	var d drawing
	d.line("title", options.Title)
	x := float64(pageWidth - margin)
	for kind := len(shown) - 1; kind >= 0; kind-- {
		if shown[kind] {
			d.legend(&x, palettes[kind].Name, palettes[kind].color(128))
		}
	}
	d.line("about", summary(event))
	for _, note := range options.Notes {
		d.line("about", note)
	}
	d.graph(boxes)
	return d.write(w)
}

func summary(event aggregate.Event) string {
	return fmt.Sprintf("%s · %d samples, %s", event.Name, event.Samples, calltree.Amount(event.Period, event.Unit))
}
