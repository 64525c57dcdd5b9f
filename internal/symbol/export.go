package symbol

import (
	"cmp"
	"encoding/binary"
	"maps"
	"runtime"
	"slices"

	"github.com/klauspost/compress/s2"
	"golang.org/x/sync/errgroup"
)

// Export encodes the section of stored names, for Features.Other[FeatureNames].
// hits lists, in any order and with any repeats, the offsets that a report
// will look up in each binary. docs/symbols.md describes the layout.
func (s *Store) Export(hits map[*Binary][]uint64) []byte {
	binaries := slices.SortedFunc(maps.Keys(hits), func(a, b *Binary) int {
		return cmp.Or(cmp.Compare(a.Ref.Path, b.Ref.Path), slices.Compare(a.Ref.numbers(), b.Ref.numbers()), cmp.Compare(a.Ref.BuildID, b.Ref.BuildID))
	})
	// A BPF program's name and lines are in the recording already.
	binaries = slices.DeleteFunc(binaries, func(b *Binary) bool { return b.Ref.Kind == BPF })
	named := make([]*storedBinary, len(binaries))
	var group errgroup.Group
	group.SetLimit(2 * runtime.GOMAXPROCS(0))
	for i, b := range binaries {
		group.Go(func() error {
			named[i] = b.export(slices.Compact(slices.Sorted(slices.Values(hits[b]))))
			return nil
		})
	}
	_ = group.Wait() // no task fails

	e := encoder{strings: map[string]uint64{}}
	e.numbers(uint64(len(binaries)))
	for i, b := range binaries {
		e.binary(b.Ref, named[i])
	}
	section := binary.LittleEndian.AppendUint32([]byte(storedMagic), storedVersion)
	return append(section, s2.EncodeSnappyBetter(nil, e.data)...)
}

func (b *Binary) export(offsets []uint64) *storedBinary {
	if b.Ref.Kind == JIT {
		return b.exportJIT(offsets)
	}
	stored := &storedBinary{buildID: b.BuildID(), problem: b.Problem()}
	for _, offset := range offsets {
		if symbol := b.Lookup(offset); len(symbol.Frames) > 0 {
			stored.offsets, stored.symbols = append(stored.offsets, offset), append(stored.symbols, symbol)
		}
	}
	// What was just read may be a mix of two files.
	if object, _ := b.Object(); b.hold.overwritten() && (b.Ref.BuildID == "" || object == b.hold.object()) {
		return &storedBinary{problem: errOverwritten.Error(), final: b.Ref.BuildID == ""}
	}
	return stored
}

// exportJIT keeps every entry that ever held one of addrs. It reads the
// runtime's file afresh, since that has grown since the last export.
func (b *Binary) exportJIT(addrs []uint64) *storedBinary {
	t := b.readJIT()
	stored := &storedBinary{problem: b.jitProblem(t)}
	if t == nil {
		return stored
	}
	hit := make(map[int]bool)
	for _, addr := range addrs {
		t.visit(0, len(t.entries), addr, func(i int) { hit[i] = true })
	}
	stored.jit = jitTable{text: t.text, lines: t.lines, timed: t.timed}
	for i := range hit {
		stored.jit.entries = append(stored.jit.entries, t.entries[i])
	}
	slices.SortFunc(stored.jit.entries, func(a, b jitEntry) int { return cmp.Compare(a.order, b.order) })
	return stored
}

// numbers lists the numeric fields in the order in which they are stored.
func (r Ref) numbers() []uint64 {
	return []uint64{uint64(r.Kind), uint64(r.Major), uint64(r.Minor), r.Inode, r.Generation, uint64(uint32(r.PID)), r.Start, r.Size, r.Offset, flag(r.Low)}
}

func flag(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

type encoder struct {
	data    []byte
	strings map[string]uint64
}

func (e *encoder) numbers(values ...uint64) {
	for _, v := range values {
		e.data = binary.AppendUvarint(e.data, v)
	}
}

// text spells a string the first time, and afterwards gives its number.
func (e *encoder) text(s string) {
	number := e.strings[s]
	e.numbers(number)
	if number == 0 {
		e.strings[s] = uint64(len(e.strings)) + 1
		e.numbers(uint64(len(s)))
		e.data = append(e.data, s...)
	}
}

func (e *encoder) binary(ref Ref, b *storedBinary) {
	e.text(ref.Path)
	e.text(ref.BuildID)
	e.numbers(ref.numbers()...)
	e.text(string(b.buildID))
	e.text(b.problem)
	e.numbers(flag(b.final))

	e.numbers(uint64(len(b.offsets)))
	previous := uint64(0)
	for i, offset := range b.offsets {
		symbol := b.symbols[i]
		e.numbers(offset-previous, symbol.Address-offset, symbol.Offset, uint64(len(symbol.Frames)))
		previous = offset
		for _, f := range symbol.Frames {
			e.text(f.Name)
			e.text(f.SystemName)
			e.text(f.File)
			e.numbers(uint64(f.Line), uint64(f.StartLine))
		}
	}

	t := &b.jit
	e.numbers(flag(t.timed), uint64(len(t.entries)))
	for _, entry := range t.entries {
		e.text(t.name(&entry))
		e.numbers(entry.start, uint64(entry.size), entry.time, uint64(entry.endLine-entry.firstLine))
		for _, line := range t.lines[entry.firstLine:entry.endLine] {
			e.text(line.file)
			e.numbers(uint64(line.offset), uint64(line.line))
		}
	}
}
