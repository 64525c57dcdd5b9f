package symbol

import (
	"iter"
	"math"
	"strings"

	"gperf/format"
	"gperf/internal/objfile"
)

// Android's simpleperf lists, for each binary, the symbols that its samples
// hit. Both sections are runs of entries behind 32-bit sizes.
const (
	featureSimpleperfPacked format.Feature = 128 // fixed fields
	featureSimpleperfProto  format.Feature = 132 // protocol buffers
)

// simpleperf's types of binary, where they bear on addresses.
const (
	simpleperfModule = 1
	simpleperfELF    = 2
	simpleperfDex    = 3
)

// unknownOffset is the offset of a simpleperfFile from before Android 10.
const unknownOffset = math.MaxUint64

// A simpleperfFile holds one binary's symbols.
type simpleperfFile struct {
	path string
	kind uint64
	// The code starts at address. That is at offset in an ELF file, or in a
	// loaded module.
	address, offset uint64
	list            []objfile.Span[string]
	symbols         objfile.Spans[string]
}

// decodeSimpleperf returns the binaries by path, without damaged ones.
func decodeSimpleperf(sections map[format.Feature][]byte) map[string]*simpleperfFile {
	files := map[string]*simpleperfFile{}
	for _, id := range []format.Feature{featureSimpleperfPacked, featureSimpleperfProto} {
		for c := objfile.NewCursor(sections[id], false); c.Len() > 0; {
			entry, f := c.Sub(uint64(c.U32())), new(simpleperfFile)
			if id == featureSimpleperfPacked {
				f.decodePacked(&entry)
			} else {
				f.decodeProto(&entry)
			}
			if !entry.Failed() && len(f.list) > 0 {
				f.symbols, files[f.path] = objfile.NewSpans(f.list), f
			}
		}
	}
	return files
}

func (f *simpleperfFile) add(start, size uint64, name string) {
	if name != "" {
		f.list = append(f.list, objfile.Span[string]{Start: start, End: start + min(size, math.MaxUint64-start), Value: name})
	}
}

func (f *simpleperfFile) decodePacked(c *objfile.Cursor) {
	f.path, f.kind, f.address, f.offset = c.CString(), uint64(c.U32()), c.U64(), unknownOffset
	for n := c.U32(); n > 0 && !c.Failed(); n-- {
		f.add(c.U64(), uint64(c.U32()), c.CString())
	}
	if f.kind != simpleperfDex && c.Len() >= 8 {
		f.offset = c.U64()
	}
}

func (f *simpleperfFile) decodeProto(c *objfile.Cursor) {
	const path, kind, address, symbol, elfFile, module = 1, 2, 3, 4, 6, 7
	for number, field := range protoFields(c) {
		switch number {
		case path:
			f.path = asString(field.data)
		case kind:
			f.kind = field.value
		case address:
			f.address = field.value
		case symbol:
			parts := firstProtoFields(field.data)
			f.add(parts[1].value, parts[2].value, asString(parts[3].data))
		case elfFile, module:
			f.offset = firstProtoFields(field.data)[1].value
		}
	}
}

// A protoField is a number or a run of bytes in a protocol buffer.
type protoField struct {
	value uint64
	data  []byte
}

func protoFields(c *objfile.Cursor) iter.Seq2[uint64, protoField] {
	const varint, fixed64, sized, fixed32 = 0, 1, 2, 5
	return func(yield func(uint64, protoField) bool) {
		for c.Len() > 0 {
			var field protoField
			tag := c.ULEB()
			switch tag & 7 {
			case varint:
				field.value = c.ULEB()
			case fixed64:
				field.value = c.U64()
			case sized:
				field.data = c.Bytes(c.ULEB())
			case fixed32:
				field.value = uint64(c.U32())
			default:
				c.Fail()
			}
			if c.Failed() || !yield(tag>>3, field) {
				return
			}
		}
	}
}

// firstProtoFields returns a small message's fields by number.
func firstProtoFields(message []byte) (fields [4]protoField) {
	c := objfile.NewCursor(message, false)
	for number, field := range protoFields(&c) {
		if number < uint64(len(fields)) {
			fields[number] = field
		}
	}
	return fields
}

// addressOf turns an offset in a mapped binary into the address that its
// symbols are listed by.
func (f *simpleperfFile) addressOf(ref Ref, offset uint64) uint64 {
	switch {
	case ref.Kind == File && ref.Start != 0:
		return offset - ref.Offset + ref.Start
	case f.kind == simpleperfELF && f.offset == unknownOffset:
		return offset - ref.Offset + f.address
	case f.kind == simpleperfELF:
		return offset - f.offset + f.address
	case f.kind == simpleperfModule && f.offset != unknownOffset:
		return offset - ref.Start - f.offset + f.address
	}
	return offset
}

// simpleperfFiles returns the lists that may name the binary, best first. A
// module whose file simpleperf did not have is listed with the kernel.
func (b *Binary) simpleperfFiles() []*simpleperfFile {
	all := b.store.simpleperf()
	var files []*simpleperfFile
	if f := all[b.Path()]; f != nil {
		files = append(files, f)
	}
	if f := all[kernelPath]; f != nil && b.Ref.Kind == Module {
		files = append(files, f)
	}
	return files
}

func (b *Binary) lookupSimpleperf(offset uint64) (Symbol, bool) {
	for _, f := range b.simpleperfFiles() {
		address := f.addressOf(b.Ref, offset)
		instruction := address
		if f.kind == simpleperfDex {
			// An interpreted caller is recorded at its call, which may be a method's
			// first instruction. All are at even addresses: undo the step back.
			instruction += address & 1
		}
		if span := f.symbols.Find(instruction); span != nil {
			// Android's linker prefixes its own symbols, mangled or not.
			name := b.store.names.display(strings.TrimPrefix(span.Value, "__dl_"))
			return Symbol{Frames: []Frame{{Name: name, SystemName: span.Value}}, Offset: address - span.Start, Address: address}, true
		}
	}
	return Symbol{}, false
}
