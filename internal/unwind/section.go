package unwind

import (
	"cmp"
	"debug/elf"
	"math"
	"slices"
	"strings"

	"gperf/internal/objfile"
)

// A frameSection is an .eh_frame or .debug_frame section with an index of its
// frame description entries (FDEs). A nil one is empty.
type frameSection struct {
	file  *objfile.File
	data  []byte
	addr  uint64
	debug bool
	index []indexEntry // sorted by start
}

type indexEntry struct{ start, position uint64 }

// Pointer encodings: a format in the low four bits, a base in the next three.
const (
	pointerFormat  = 0x0f
	pointerSigned  = 0x08
	pointerULEB    = 0x01
	pointerSLEB    = 0x09
	pointerInt32   = 0x0b
	pointerPCRel   = 0x10
	pointerDataRel = 0x30
)

func loadEHFrame(file *objfile.File) *frameSection {
	s := &frameSection{file: file}
	if section := file.Section(".eh_frame"); section != nil {
		s.data, s.addr = section.Data(), section.Addr
	}
	for _, segment := range file.Segments {
		if segment.Type == elf.PT_GNU_EH_FRAME {
			header, _ := file.Read(segment.Offset, segment.FileSize)
			s.readHeader(header, segment.Addr)
			break
		}
	}
	if s.index == nil {
		s.scan()
	}
	return s
}

func loadDebugFrame(files ...*objfile.File) *frameSection {
	for _, file := range files {
		if file != nil && file.Section(".debug_frame") != nil {
			s := &frameSection{file: file, data: file.Section(".debug_frame").Data(), debug: true}
			s.scan()
			return s
		}
	}
	return nil
}

// readHeader takes the index from .eh_frame_hdr, and the section's place too
// if the file has lost its section table.
func (s *frameSection) readHeader(header []byte, addr uint64) {
	c := s.file.Cursor(header)
	version, sectionEncoding, countEncoding, tableEncoding := c.U8(), c.U8(), c.U8(), c.U8()
	sectionAddr := readPointer(&c, sectionEncoding, addr)
	if version != 1 || c.Failed() {
		return
	}
	if s.data == nil {
		s.data, s.addr = s.file.ReadAddress(sectionAddr, math.MaxInt32), sectionAddr
	}
	count := readPointer(&c, countEncoding, addr)
	if tableEncoding != pointerDataRel|pointerInt32 || count == 0 || count > uint64(c.Len()/8) {
		return
	}
	s.index = make([]indexEntry, count)
	for i := range s.index {
		s.index[i] = indexEntry{addr + uint64(int32(c.U32())), addr + uint64(int32(c.U32())) - s.addr}
	}
}

// scan builds the index from the entries themselves.
func (s *frameSection) scan() {
	for position := uint64(0); ; {
		e, ok := s.entryAt(position)
		if !ok {
			break
		}
		// Linkers leave the entries of discarded functions at address zero.
		if f, ok := s.parseFDE(e); ok && f.start != 0 && f.size != 0 {
			s.index = append(s.index, indexEntry{f.start, position})
		}
		position = e.end
	}
	slices.SortFunc(s.index, func(a, b indexEntry) int { return cmp.Compare(a.start, b.start) })
}

// find returns the FDE that covers a virtual address.
func (s *frameSection) find(addr uint64) (f fde, ok bool) {
	if s == nil {
		return f, false
	}
	low, high := 0, len(s.index)
	for low < high {
		if middle := (low + high) / 2; s.index[middle].start <= addr {
			low = middle + 1
		} else {
			high = middle
		}
	}
	if low == 0 {
		return f, false
	}
	if e, ok := s.entryAt(s.index[low-1].position); ok {
		f, ok = s.parseFDE(e)
		return f, ok && addr-f.start < f.size
	}
	return f, false
}

// maxEntrySize bounds the work for one address. The largest functions of real
// programs have a few tens of kilobytes of instructions.
const maxEntrySize = 1 << 20

// An entry is an FDE or a common information entry (CIE).
type entry struct {
	body  objfile.Cursor // positions count from the section's start
	end   uint64
	isCIE bool
	cieAt uint64
}

func (s *frameSection) entryAt(position uint64) (e entry, ok bool) {
	c := s.file.Cursor(s.data)
	c.MoveTo(position)
	size, idSize := uint64(c.U32()), 4
	if size == math.MaxUint32 {
		if size = c.U64(); s.debug {
			idSize = 8
		}
	}
	if size == 0 || size > maxEntrySize || size > uint64(c.Len()) {
		return e, false
	}
	idAt := c.Pos()
	e.end = idAt + size
	e.body = s.file.Cursor(s.data[:e.end])
	e.body.MoveTo(idAt)
	if id := e.body.Uint(idSize); s.debug {
		e.isCIE, e.cieAt = id == math.MaxUint64>>(64-8*idSize), id
	} else {
		e.isCIE, e.cieAt = id == 0, idAt-id
	}
	return e, !e.body.Failed()
}

// A cie is what several FDEs have in common.
type cie struct {
	codeFactor      uint64
	dataFactor      int64
	returnColumn    uint64
	encoding        uint8
	hasAugmentation bool
	signal          bool
	instructions    objfile.Cursor
}

// An fde describes the frames of one range of code.
type fde struct {
	cie          cie
	start, size  uint64
	instructions objfile.Cursor
}

func (s *frameSection) parseFDE(e entry) (f fde, ok bool) {
	if e.isCIE || !s.parseCIE(e.cieAt, &f.cie) {
		return f, false
	}
	c := &e.body
	f.start = readPointer(c, f.cie.encoding, s.addr)
	f.size = readPointer(c, f.cie.encoding&pointerFormat, 0)
	if f.cie.hasAugmentation {
		c.Skip(c.ULEB())
	}
	f.instructions = *c
	return f, !c.Failed()
}

func (s *frameSection) parseCIE(position uint64, common *cie) bool {
	// Every FDE pays for its CIE, so a long one would take quadratic time.
	const maxCIESize = 1024
	e, ok := s.entryAt(position)
	if !ok || !e.isCIE || e.body.Len() > maxCIESize {
		return false
	}
	c := &e.body
	version, augmentation := c.U8(), c.CString()
	if version < 1 || version > 4 || version == 4 && (c.U8() != 8 || c.U8() != 0) { // address and segment sizes
		return false
	}
	common.codeFactor, common.dataFactor = c.ULEB(), c.SLEB()
	if version == 1 {
		common.returnColumn = uint64(c.U8())
	} else {
		common.returnColumn = c.ULEB()
	}
	var data objfile.Cursor
	if augmentation, common.hasAugmentation = strings.CutPrefix(augmentation, "z"); common.hasAugmentation {
		data = c.Sub(c.ULEB())
	}
	for _, letter := range augmentation {
		switch letter {
		case 'R':
			common.encoding = data.U8()
		case 'S':
			common.signal = true
		case 'L': // exception tables
			data.U8()
		case 'P': // personality routine
			readPointer(&data, data.U8()&pointerFormat, 0)
		case 'B', 'G': // arm64's second signing key and tagged frames
		default:
			return false
		}
	}
	common.instructions = *c
	return !c.Failed() && !data.Failed() && common.returnColumn < registerCount
}

// readPointer reads an encoded pointer from bytes that are loaded at base.
func readPointer(c *objfile.Cursor, encoding uint8, base uint64) uint64 {
	var value uint64
	switch encoding &^ pointerFormat {
	case 0:
	case pointerPCRel:
		value = base + c.Pos()
	default:
		c.Fail()
	}
	switch format := encoding & pointerFormat; format {
	case pointerULEB:
		return value + c.ULEB()
	case pointerSLEB:
		return value + uint64(c.SLEB())
	default:
		size := [8]int{0: 8, 2: 2, 3: 4, 4: 8}[format&^pointerSigned]
		return value + readInteger(c, size, format&pointerSigned != 0)
	}
}

func readInteger(c *objfile.Cursor, size int, signed bool) uint64 {
	value := c.Uint(size)
	if unused := 64 - 8*size; signed {
		return uint64(int64(value) << unused >> unused)
	}
	return value
}
