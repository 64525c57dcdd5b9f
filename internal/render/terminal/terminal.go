package table

import (
	"os"

	"golang.org/x/term"

	"gperf/internal/render/calltree"
)

// Terminal describes where text goes. The zero value suits a pipe or a file:
// no colour, and no name is shortened.
type Terminal struct {
	Width int
	Color bool
}

// DetectTerminal describes f. It honours NO_COLOR and TERM=dumb.
func DetectTerminal(f *os.File) Terminal {
	if !term.IsTerminal(int(f.Fd())) {
		return Terminal{}
	}
	width, _, _ := term.GetSize(int(f.Fd()))
	return Terminal{Width: width, Color: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// Color is the escape sequence that starts a colour.
type Color string

// The colours that tables use.
const (
	Plain Color = ""
	Red   Color = "\x1b[31m"
	Green Color = "\x1b[32m"
)

// Paint returns text in a colour, if the terminal shows colours.
func (t Terminal) Paint(color Color, text string) string {
	if !t.Color || color == Plain {
		return text
	}
	return string(color) + text + "\x1b[m"
}

// Fit shortens text that starts at a column to the rest of the line. It keeps
// enough to recognize even if the line then wraps.
func (t Terminal) Fit(text string, column int) string {
	if t.Width == 0 {
		return text
	}
	return calltree.Shorten(text, max(t.Width-column, 32))
}

// heat is perf's colour for a percentage.
func heat(percent float64) Color {
	switch {
	case percent >= 5:
		return Red
	case percent > 0.5:
		return Green
	}
	return Plain
}
