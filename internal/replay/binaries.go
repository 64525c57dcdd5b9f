package replay

import (
	"path"
	"strconv"
	"strings"
	"sync"

	"gperf/internal/symbol"
	"gperf/internal/unwind"
)

// Binary is a file, or other body of code, that the recording maps.
type Binary struct {
	*symbol.Binary
	// ID numbers the replay's binaries in order of appearance.
	ID uint32
	// Name is the short name that perf shows.
	Name string

	// Start, Limit and Offset give one mapping that covers all of the
	// binary's code, placed as it first appeared. Read them only once the
	// replay is over.
	Start, Limit, Offset uint64
	placedCode           bool

	tableOnce sync.Once
	table     *unwind.Table
}

func (b *Binary) unwindTable() *unwind.Table {
	b.tableOnce.Do(func() { b.table = unwind.NewTable(b.Object()) })
	return b.table
}

// place widens the binary's one mapping to cover m. Data mappings count only
// until there is code.
func (b *Binary) place(m *mapping) {
	low, high := m.start+m.bias, m.end+m.bias
	switch {
	case b.Limit == 0, m.executable && !b.placedCode:
		b.Start, b.Limit, b.Offset, b.placedCode = m.start, m.end, low, m.executable
	case m.executable == b.placedCode:
		shift := b.Start - b.Offset
		high = max(high, b.Limit-shift)
		b.Offset = min(low, b.Offset)
		b.Start, b.Limit = b.Offset+shift, high+shift
	}
}

// attach gives a mapping the binary that ref describes.
func (m *Machine) attach(to *mapping, ref symbol.Ref) {
	symbols := m.store.Binary(ref)
	b := m.bySymbols[symbols]
	if b == nil {
		b = &Binary{Binary: symbols, ID: uint32(len(m.binaries)), Name: shortName(symbols)}
		m.bySymbols[symbols], m.binaries = b, append(m.binaries, b)
	}
	b.place(to)
	to.binary = b
}

func shortName(b *symbol.Binary) string {
	name := path.Base(b.Path())
	switch {
	case b.Ref.Kind == symbol.JIT:
		return "[JIT] tid " + strconv.Itoa(int(b.Ref.PID))
	case b.Ref.Kind == symbol.Module && strings.Contains(name, ".ko"):
		return "[" + symbol.ModuleName(name) + "]"
	}
	return name
}
