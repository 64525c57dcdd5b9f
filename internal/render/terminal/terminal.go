// Package terminal fits tables to where they are shown.
package terminal

import (
	"os"

	"golang.org/x/term"

	"gperf/internal/text"
)

// Terminal describes where text goes. The zero value suits a pipe or a file:
// no colour, and no name is shortened.
type Terminal struct {
	Width int
	Color bool
}

// Detect describes f. It honours NO_COLOR and TERM=dumb.
func Detect(f *os.File) Terminal {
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

// Paint returns s in a colour, if the terminal shows colours.
func (t Terminal) Paint(color Color, s string) string {
	if !t.Color || color == Plain {
		return s
	}
	return string(color) + s + "\x1b[m"
}

// Fit shortens text that starts at a column to the rest of the line. It keeps
// enough to recognize even if the line then wraps.
func (t Terminal) Fit(s string, column int) string {
	if t.Width == 0 {
		return s
	}
	return text.Shorten(s, max(t.Width-column, 32))
}
