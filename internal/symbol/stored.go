package symbol

import (
	"slices"
	"strings"

	"github.com/klauspost/compress/s2"

	"gperf/internal/objfile"
)

const (
	storedMagic   = "NAME"
	storedVersion = 1
)

// A storedBinary holds the names that a recording carries for one binary.
type storedBinary struct {
	buildID []byte
	problem string
	// final means that no file can be trusted to add to these names.
	final   bool
	offsets []uint64 // sorted
	symbols []Symbol
	jit     jitTable
}

func (b *storedBinary) lookup(offset uint64) (Symbol, bool) {
	if b != nil {
		if i, ok := slices.BinarySearch(b.offsets, offset); ok {
			return b.symbols[i], true
		}
	}
	return Symbol{}, false
}

// decodeStored returns nil for a section that is absent, damaged or of a later
// version. Names then come from the binaries, as for any other recording.
func decodeStored(section []byte) map[Ref]*storedBinary {
	const maxExpansion = 32 // more than Snappy can reach
	c := objfile.NewCursor(section, false)
	if string(c.Bytes(4)) != storedMagic || c.U32() != storedVersion {
		return nil
	}
	packed := section[c.Pos():]
	if size, err := s2.DecodedLen(packed); err != nil || size > maxExpansion*len(packed) {
		return nil
	}
	data, err := s2.Decode(nil, packed)
	if err != nil {
		return nil
	}
	d := decoder{Cursor: objfile.NewCursor(data, false)}
	binaries := make(map[Ref]*storedBinary)
	for range d.count() {
		ref := Ref{
			Path: d.text(), BuildID: d.text(), Kind: Kind(d.ULEB()),
			Major: uint32(d.ULEB()), Minor: uint32(d.ULEB()), Inode: d.ULEB(), Generation: d.ULEB(),
			PID: int32(d.ULEB()), Start: d.ULEB(), Size: d.ULEB(), Offset: d.ULEB(), Low: d.ULEB() != 0,
		}
		b := new(storedBinary)
		if id := d.text(); id != "" {
			b.buildID = []byte(id[:min(len(id), 64)])
		}
		b.problem, b.final = d.text(), d.ULEB() != 0
		d.symbols(b)
		d.jit(&b.jit)
		binaries[ref] = b
	}
	if d.Failed() {
		return nil
	}
	return binaries
}

type decoder struct {
	objfile.Cursor
	strings []string
	copied  int // bytes of JIT names
}

// count reads the length of a list and yields while there is data for it.
func (d *decoder) count() func(func() bool) {
	n := d.ULEB()
	return func(yield func() bool) {
		for ; n > 0 && !d.Failed() && yield(); n-- {
		}
	}
}

func (d *decoder) text() string {
	number := d.ULEB()
	if number == 0 {
		d.strings = append(d.strings, asString(d.Bytes(d.ULEB())))
		return d.strings[len(d.strings)-1]
	}
	if number > uint64(len(d.strings)) {
		d.Fail()
		return ""
	}
	return d.strings[number-1]
}

func (d *decoder) symbols(b *storedBinary) {
	offset := uint64(0)
	var frames []Frame
	for range d.count() {
		offset += d.ULEB()
		symbol := Symbol{Address: offset + d.ULEB(), Offset: d.ULEB()}
		frames = frames[:0]
		for range d.count() {
			frames = append(frames, Frame{Name: d.text(), SystemName: d.text(), File: d.text(), Line: int(uint32(d.ULEB())), StartLine: int(uint32(d.ULEB()))})
			if len(frames) > objfile.MaxInlineDepth+1 {
				d.Fail()
			}
		}
		symbol.Frames = slices.Clone(frames)
		b.offsets, b.symbols = append(b.offsets, offset), append(b.symbols, symbol)
	}
}

func (d *decoder) jit(t *jitTable) {
	const maxCopied = 256 << 20
	var text strings.Builder
	t.timed = d.ULEB() != 0
	for range d.count() {
		name := d.text()
		if d.copied += len(name); d.copied > maxCopied {
			d.Fail()
		}
		start, size, time := d.ULEB(), d.ULEB(), d.ULEB()
		entry := jitEntry{start: start, time: time, name: uint32(text.Len()), nameLength: uint32(len(name)), firstLine: uint32(len(t.lines))}
		text.WriteString(name)
		for range d.count() {
			t.lines = append(t.lines, jitLine{file: d.text(), offset: uint32(d.ULEB()), line: uint32(d.ULEB())})
		}
		entry.endLine = uint32(len(t.lines))
		t.add(entry, size)
	}
	t.text = text.String()
}
