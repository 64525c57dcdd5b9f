package symbol

import (
	"cmp"
	"math"
	"sort"
	"strings"

	"gperf/internal/objfile"
)

// A jitEntry is one piece of generated code. It holds no pointers, since a
// table may have millions.
type jitEntry struct {
	start, time        uint64 // time is zero in a perf map
	size               uint32
	name, nameLength   uint32 // in the table's text
	firstLine, endLine uint32 // in the table's lines
	order              uint32 // in which it was written
}

// A jitLine holds from its offset in the code to that of the next.
type jitLine struct {
	offset, line uint32
	file         string
}

// A jitTable holds the code that one process generated. Entries may overlap,
// because a runtime reuses the memory of code that it has discarded.
type jitTable struct {
	text    string
	lines   []jitLine
	entries []jitEntry // sorted by start, and read as a balanced binary tree
	reach   []uint64   // the greatest end in the subtree of each entry
	// timed means that the entries' times are on the recording's clock.
	timed bool
	names *demangler
}

// entryOffset marks an offset that holds an entry's index, in the bits from
// 32 up, and a position in it. No address in user space has this bit.
const entryOffset = 1 << 63

// JITOffset returns the offset under which Lookup names the generated code
// that was at addr at some time. It allocates nothing once the table is read.
func (b *Binary) JITOffset(addr, time uint64) uint64 {
	addr &^= entryOffset
	// A live table is still growing; Export keeps all that was ever at addr.
	if b.store.options.Live || b.jitDump.Load() == nil && b.storedNames() == nil {
		return addr
	}
	t, ok := b.load().(*jitTable)
	if !ok {
		return addr
	}
	if i := t.find(addr, time); i >= 0 {
		return entryOffset | uint64(i)<<32 | (addr - t.entries[i].start)
	}
	return addr
}

func (b *Binary) loadJIT() (source, string) {
	if stored := b.storedNames(); stored != nil && len(stored.jit.entries) > 0 {
		stored.jit.names = &b.store.names
		return stored.jit.index(), ""
	}
	t := b.readJIT()
	if t == nil {
		return nil, b.jitProblem(t)
	}
	return t, b.jitProblem(t)
}

func (b *Binary) jitProblem(t *jitTable) string {
	switch {
	case t == nil:
		return "generated code needs a perf map or jitdump; use node --perf-basic-prof, python -X perf or the like"
	case !t.timed && b.jitDump.Load() != nil:
		return "the recording's clock cannot tell which code was at a reused address; record with -k mono"
	}
	return "the runtime did not list this code"
}

// readJIT reads the process's jitdump or, if it has none, its perf map.
func (b *Binary) readJIT() *jitTable {
	s := b.store
	t := &jitTable{names: &s.names}
	if dump := b.jitDump.Load(); dump != nil {
		if file := dump.openJITFile(dump.Ref.filePath()); file != nil {
			const clockMonotonic = 1
			t.readDump(whole(file))
			_ = file.Close()
			if len(t.entries) > 0 {
				t.timed = t.timed && (s.options.Monotonic || s.features.Clock.ClockID == clockMonotonic)
				return t.index()
			}
		}
	}
	file := b.openJITFile(b.Path())
	if file == nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	contents := whole(file)
	data, _ := readTable(contents, contents.Size())
	t.parseMap(data)
	return t.index()
}

// parseMap reads lines of the form "START SIZE NAME".
func (t *jitTable) parseMap(data []byte) {
	t.text = asString(data)
	t.entries = make([]jitEntry, 0, min(strings.Count(t.text, "\n")+1, len(data)/6))
	for line, end := range objfile.Lines(t.text) {
		start, rest, _ := objfile.CutHex(line)
		if size, name, ok := objfile.CutHex(rest); ok && start != 0 {
			t.add(jitEntry{start: start, name: uint32(end - len(name)), nameLength: uint32(len(name))}, size)
		}
	}
}

func (t *jitTable) add(e jitEntry, size uint64) {
	if size > 0 && size <= math.MaxUint32 && e.start < entryOffset && e.nameLength > 0 {
		e.size, e.order = uint32(size), uint32(len(t.entries))
		t.entries = append(t.entries, e)
	}
}

func (t *jitTable) index() *jitTable {
	objfile.SortByAddress(t.entries, func(e *jitEntry) uint64 { return e.start })
	t.reach = make([]uint64, len(t.entries))
	t.measure(0, len(t.entries))
	return t
}

func (t *jitTable) measure(low, high int) uint64 {
	if low == high {
		return 0
	}
	root := (low + high) / 2
	t.reach[root] = max(t.entries[root].start+uint64(t.entries[root].size), t.measure(low, root), t.measure(root+1, high))
	return t.reach[root]
}

// visit calls found for each entry from low to high that holds addr.
func (t *jitTable) visit(low, high int, addr uint64, found func(int)) {
	for low < high {
		root := (low + high) / 2
		if t.reach[root] <= addr {
			return
		}
		e := &t.entries[root]
		if e.start > addr {
			high = root
			continue
		}
		t.visit(low, root, addr, found)
		if addr-e.start < uint64(e.size) {
			found(root)
		}
		low = root + 1
	}
}

// find returns the index of the entry that was at addr at a time, or -1. In a
// perf map the later entry wins. If times cannot be compared, entries of a
// jitdump that disagree give no name.
func (t *jitTable) find(addr, time uint64) int {
	best, disputed := -1, false
	t.visit(0, len(t.entries), addr, func(i int) {
		e := &t.entries[i]
		if t.timed && time != 0 && e.time > time {
			return
		}
		if best >= 0 {
			disputed = disputed || e.time != 0 && (!t.timed || time == 0) && t.name(e) != t.name(&t.entries[best])
		}
		if best < 0 || cmp.Or(cmp.Compare(e.time, t.entries[best].time), cmp.Compare(e.order, t.entries[best].order)) > 0 {
			best = i
		}
	})
	if disputed {
		return -1
	}
	return best
}

func (t *jitTable) name(e *jitEntry) string { return t.text[e.name:][:e.nameLength] }

func (t *jitTable) lookup(offset uint64) Symbol {
	i, into := int(offset&^entryOffset>>32), uint64(uint32(offset))
	if offset&entryOffset == 0 {
		// JITOffset has found nothing in a jitdump, or has not looked at a map.
		if i = t.find(offset, 0); i < 0 || t.entries[i].time != 0 {
			return Symbol{}
		}
		into = offset - t.entries[i].start
	}
	if i >= len(t.entries) {
		return Symbol{}
	}
	e := &t.entries[i]
	frames := t.names.named(t.name(e))
	if lines := t.lines[e.firstLine:e.endLine]; len(lines) > 0 {
		at := lines[sort.Search(len(lines)-1, func(i int) bool { return uint64(lines[i+1].offset) > into })]
		frames[0].File, frames[0].Line = at.file, int(at.line)
	}
	return Symbol{Frames: frames, Offset: into, Address: e.start + into}
}
