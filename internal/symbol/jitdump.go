package symbol

import (
	"bufio"
	"io"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"gperf/internal/objfile"
)

// The kinds of record in a jitdump file that matter here.
const (
	dumpCodeLoad  = 0
	dumpCodeMove  = 1
	dumpDebugInfo = 2
)

// A dumpReader adds the records of a jitdump file to a table.
type dumpReader struct {
	table   *jitTable
	text    strings.Builder
	files   map[string]string
	pending map[uint64][2]uint32 // the lines that await the code at an address
	loaded  map[uint64]int       // entries by the runtime's index
	// lineBias is what the runtime added to the address of each line.
	lineBias uint64
}

// readDump reads up to the first record that is damaged or not yet complete.
func (t *jitTable) readDump(file io.Reader) {
	const (
		headerSize      = 40
		flagProcessorTS = 1
		v8Padding       = 0xdeadbeef
		// Of a load only the start is needed, not the instructions.
		maxLoad, maxRecord = 64 << 10, 64 << 20
	)
	in := bufio.NewReaderSize(file, maxLoad)
	header, err := in.Peek(headerSize)
	if err != nil || string(header[:4]) != "DTiJ" && string(header[:4]) != "JiTD" {
		return
	}
	bigEndian := header[0] == 'J'
	c := objfile.NewCursor(header[8:], bigEndian)
	r := dumpReader{table: t, files: map[string]string{}, pending: map[uint64][2]uint32{}, loaded: map[uint64]int{}}
	defer func() { t.text = r.text.String() }()
	skip := int(c.U32())
	c.Skip(4) // machine
	if c.U32() == v8Padding {
		r.lineBias = 64 // the size of the header that perf inject puts before the code
	}
	c.Skip(12) // pid, time
	t.timed = c.U64()&flagProcessorTS == 0

	var body []byte
	for r.text.Len() < math.MaxInt32 {
		if _, err := in.Discard(skip); err != nil {
			return
		}
		head, _ := in.Peek(16)
		c = objfile.NewCursor(head, bigEndian)
		kind, length, time := c.U32(), int(c.U32()), c.U64()
		if c.Failed() || length < 16 {
			return
		}
		needed := min(length, maxLoad)
		if kind == dumpDebugInfo && length <= maxRecord {
			needed = length
		}
		body, skip = slices.Grow(body[:0], needed)[:needed], length-needed
		if _, err := io.ReadFull(in, body); err != nil {
			return
		}
		r.record(kind, max(time, 1), objfile.NewCursor(body[16:], bigEndian))
	}
}

func (r *dumpReader) record(kind uint32, time uint64, c objfile.Cursor) {
	t := r.table
	switch kind {
	case dumpCodeLoad:
		c.Skip(16) // pid, tid, mapping
		start, size, index, name := c.U64(), c.U64(), c.U64(), c.CString()
		lines := r.pending[start]
		delete(r.pending, start)
		before := len(t.entries)
		t.add(jitEntry{start: start, time: time, name: uint32(r.text.Len()), nameLength: uint32(len(name)), firstLine: lines[0], endLine: lines[1]}, size)
		if len(t.entries) > before {
			r.text.WriteString(name)
			r.loaded[index] = before
		}
	case dumpCodeMove:
		c.Skip(24) // pid, tid, mapping, old address
		start, size, index := c.U64(), c.U64(), c.U64()
		if i, ok := r.loaded[index]; ok && !c.Failed() {
			moved := t.entries[i]
			moved.start, moved.time = start, time
			t.add(moved, size)
		}
	case dumpDebugInfo:
		r.readLines(c)
	}
}

func (r *dumpReader) readLines(c objfile.Cursor) {
	const sameFile = "\xff"
	t := r.table
	start, count, first, file := c.U64(), c.U64(), len(t.lines), ""
	for range count {
		addr, line := c.U64(), c.U32()
		c.Skip(4) // column or discriminator
		name := c.CString()
		if name != sameFile && name != file {
			if file = r.files[name]; file == "" && isText(name) {
				file = strings.Clone(name) // the record's buffer is reused
				r.files[file] = file
			}
		}
		// Some versions of V8 write stray memory in place of the name, and the
		// zeros in it make nonsense of the entries that follow.
		if c.Failed() || file == "" {
			t.lines = t.lines[:first]
			return
		}
		if offset := addr - r.lineBias - start; offset <= math.MaxUint32 {
			t.lines = append(t.lines, jitLine{uint32(offset), line, file})
		}
	}
	objfile.SortByAddress(t.lines[first:], func(l *jitLine) uint64 { return uint64(l.offset) })
	r.pending[start] = [2]uint32{uint32(first), uint32(len(t.lines))}
}

func isText(s string) bool { return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl) }
