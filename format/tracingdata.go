package format

import (
	"bytes"
	"strconv"
)

// TracingData holds the tracefs files that describe a recording's tracepoints.
// perf refuses a recording whose tracepoints are not all in it.
type TracingData struct {
	LongSize uint8
	PageSize uint32
	// HeaderPage and HeaderEvent are those files of tracefs's events folder.
	HeaderPage, HeaderEvent []byte
	// Ftrace holds the format files of the ftrace system.
	Ftrace                            [][]byte
	Systems                           []TraceSystem
	Kallsyms, PrintkFormats, Cmdlines []byte
}

// TraceSystem holds format files of one tracepoint system, such as sched.
type TraceSystem struct {
	Name    string
	Formats [][]byte
}

// Tracepoint is one format file.
type Tracepoint struct {
	System, Name string
	Format       []byte
}

// Tracepoints returns every tracepoint by its ID, which is its attr's Config.
// A nil TracingData has none.
func (t *TracingData) Tracepoints() map[uint64]Tracepoint {
	if t == nil {
		return nil
	}
	byID := map[uint64]Tracepoint{}
	for _, system := range append([]TraceSystem{{"ftrace", t.Ftrace}}, t.Systems...) {
		for _, text := range system.Formats {
			if id, err := strconv.ParseUint(lineAfter(text, "ID:"), 10, 64); err == nil {
				byID[id] = Tracepoint{system.Name, lineAfter(text, "name:"), text}
			}
		}
	}
	return byID
}

func lineAfter(text []byte, prefix string) string {
	for line := range bytes.Lines(text) {
		if rest, ok := bytes.CutPrefix(line, []byte(prefix)); ok {
			return string(bytes.TrimSpace(rest))
		}
	}
	return ""
}

func (c *codec) tracingData(t *TracingData) {
	c.literal("\x17\x08\x44tracing")
	version := "0.6"
	c.cString(&version)
	bigEndian := either[uint8](c.bigEndian, 1, 0)
	c.u8(&bigEndian)
	c.bigEndian = bigEndian != 0
	c.u8(&t.LongSize)
	c.u32(&t.PageSize)
	c.literal("header_page\x00")
	c.sized64(&t.HeaderPage)
	c.literal("header_event\x00")
	c.sized64(&t.HeaderEvent)
	list(c, &t.Ftrace, 8, c.sized64)
	list(c, &t.Systems, 5, func(system *TraceSystem) {
		c.cString(&system.Name)
		list(c, &system.Formats, 8, c.sized64)
	})
	c.sized32(&t.Kallsyms)
	c.sized32(&t.PrintkFormats)
	if version != "0.5" {
		c.sized64(&t.Cmdlines)
	}
}

// literal codes bytes that must be exactly these.
func (c *codec) literal(want string) {
	got := []byte(want)
	c.array(got)
	if string(got) != want {
		c.take(-1)
	}
}
