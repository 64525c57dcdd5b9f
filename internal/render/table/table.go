// Package table writes the text of perf report --stdio: the table with its call
// trees.
package table

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"gperf/internal/aggregate"
	"gperf/internal/parallel"
	"gperf/internal/render/terminal"
	"gperf/internal/text"
)

const (
	// defaultThreshold is the least percentage that perf shows in a call tree.
	defaultThreshold = 0.5
	// maxPadding keeps one long name from pushing every row's later columns away.
	maxPadding = 80
	// rowsAtOnce bounds the call trees that wait in memory to be written.
	rowsAtOnce = 256
)

// Write writes a table for each event that has samples.
func Write(w io.Writer, profile *aggregate.Profile, options Options) error {
	if !slices.ContainsFunc(profile.Samples, func(s *aggregate.Sample) bool { return len(s.Stack()) > 1 }) {
		options.Children, options.Graph.none = false, true
	}
	if options.Graph.threshold < 0 {
		options.Graph.threshold = cmp.Or(options.PercentLimit, defaultThreshold)
	}
	if options.Graph.order == "" && !options.Children {
		options.Graph.order = "callee"
	}
	if !options.Bare {
		if _, err := fmt.Fprintf(w, "# Total Lost Samples: %d\n", profile.Lost); err != nil {
			return err
		}
	}
	names := nameTasks(profile)
	for i, event := range profile.Events {
		if event.Samples == 0 {
			continue
		}
		if err := newTally(profile, i, names, options).write(w); err != nil {
			return err
		}
	}
	return nil
}

func (t *tally) write(w io.Writer) error {
	widths := t.widths()
	var out []byte
	if !t.options.Bare {
		out = t.appendHeading(out, widths)
	}
	for rows := range slices.Chunk(t.rows, rowsAtOnce) {
		trees := make([][]byte, len(rows))
		parallel.For(len(rows), 1, func(i, _ int) {
			if rows[i].samples != nil {
				trees[i], rows[i].samples = t.appendTree(nil, &rows[i]), nil
			}
		})
		for i := range rows {
			out = append(t.appendRow(out, &rows[i], widths), trees[i]...)
		}
		if _, err := w.Write(out); err != nil {
			return err
		}
		out = out[:0]
	}
	_, err := w.Write(append(out, '\n'))
	return err
}

// widths returns the width of each sort key's column. On a terminal the widest
// give way until a row fits.
func (t *tally) widths() []int {
	widths, line := make([]int, len(t.options.Sort)), 0
	for i, key := range t.options.Sort {
		widths[i] = len(keyTitles[key])
		for r := range t.rows {
			if cell := t.cell(&t.rows[r], key); len(cell) > widths[i] {
				widths[i] = max(widths[i], min(utf8.RuneCountInString(cell), cmp.Or(t.options.Terminal.Width, maxPadding)))
			}
		}
	}
	for _, title := range t.numberTitles() {
		line += len(title) + 2
	}
	for _, width := range widths {
		line += width + 2
	}
	for ; t.options.Terminal.Width > 0 && line > t.options.Terminal.Width; line-- {
		// A symbol needs about three times the room of the others.
		demand := func(i int) int {
			if t.options.Sort[i] == keySymbol {
				return widths[i] / 3
			}
			return widths[i]
		}
		widest := -1
		for i, key := range t.options.Sort {
			if widths[i] > max(len(keyTitles[key]), 10) && (widest < 0 || demand(i) > demand(widest)) {
				widest = i
			}
		}
		if widest < 0 {
			break
		}
		widths[widest]--
	}
	return widths
}

func (t *tally) numberTitles() []string {
	titles := []string{"Overhead"}
	if t.options.Children {
		titles = []string{"Children", "    Self"}
	}
	if t.options.ShowSamples {
		titles = append(titles, "     Samples")
	}
	return titles
}

func (t *tally) appendHeading(dst []byte, widths []int) []byte {
	titles := t.numberTitles()
	for i, key := range t.options.Sort {
		titles = append(titles, fmt.Sprintf("%-*s", widths[i], keyTitles[key]))
	}
	dots := make([]string, len(titles))
	for i, title := range titles {
		dots[i] = strings.Repeat(".", len(title))
	}
	return fmt.Appendf(dst, "#\n# Samples: %d  of event '%s'\n# Event count (approx.): %d\n#\n# %s\n# %s\n#\n",
		t.event.Samples, text.Safe(t.event.Name), t.event.Period,
		strings.TrimRight(strings.Join(titles, "  "), " "), strings.Join(dots, "  "))
}

func (t *tally) appendRow(dst []byte, r *row, widths []int) []byte {
	periods := []uint64{r.total, r.self}
	if !t.options.Children {
		periods = periods[1:]
	}
	for _, period := range periods {
		percent := t.percent(period)
		dst = append(dst, t.options.Terminal.Paint(heat(percent), fmt.Sprintf("%9.2f%%", percent))...)
	}
	if t.options.ShowSamples {
		dst = fmt.Appendf(dst, "%14d", r.count)
	}
	padding := 0
	for i, key := range t.options.Sort {
		cell := t.cell(r, key)
		if t.options.Terminal.Width > 0 {
			cell = text.Shorten(cell, widths[i])
		}
		dst = fmt.Appendf(dst, "%*s%s", padding+2, "", cell)
		padding = max(0, widths[i]-utf8.RuneCountInString(cell))
	}
	return append(dst, '\n')
}

// heat is perf's colour for a percentage.
func heat(percent float64) terminal.Color {
	switch {
	case percent >= 5:
		return terminal.Red
	case percent > 0.5:
		return terminal.Green
	}
	return terminal.Plain
}
