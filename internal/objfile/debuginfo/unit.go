package debuginfo

import (
	"slices"
	"sync"

	"gperf/internal/objfile"
)

// Unit types of DWARF 5.
const (
	unitType      = 2
	unitSkeleton  = 4
	unitSplit     = 5
	unitSplitType = 6
)

// A container is a file with units in it: the binary or its debug file, a dwz
// supplement, a .dwo or a .dwp.
type container struct {
	data *Data
	file *objfile.File

	info, abbrev, str, strOffsets, rangeLists *objfile.Section

	supplement  func() *container // nil except in the main file
	unitOffsets func() []uint64
	units       sync.Map // offset to *unit
	abbrevs     sync.Map // abbrevKey to func() abbrevTable
}

func (d *Data) newContainer(f *objfile.File, suffix string) *container {
	if f == nil {
		return nil
	}
	d.work.Grant(workPerByte * f.Size())
	c := &container{
		data: d, file: f,
		info:       f.Section(".debug_info" + suffix),
		abbrev:     f.Section(".debug_abbrev" + suffix),
		str:        f.Section(".debug_str" + suffix),
		strOffsets: f.Section(".debug_str_offsets" + suffix),
		rangeLists: f.Section(".debug_rnglists" + suffix),
	}
	c.unitOffsets = sync.OnceValue(c.findUnits)
	return c
}

// scan returns a cursor at an offset of data, or a failed one once the work is
// over budget. Pass it to scanned afterwards.
func (c *container) scan(data []byte, offset uint64) objfile.Cursor {
	cursor := c.file.Cursor(data)
	if cursor.MoveTo(offset); !c.data.work.Spend(0) {
		cursor.Fail()
	}
	return cursor
}

// scanned pays for the bytes that a cursor has passed since offset.
func (c *container) scanned(cursor *objfile.Cursor, offset uint64) {
	const cost = 4 // decoding a byte against copying it
	c.data.work.Spend(cost * (max(cursor.Pos(), offset) - offset))
}

// readLength reads the length that starts most DWARF structures, whose form
// also gives the size of their offsets.
func readLength(c *objfile.Cursor) (length uint64, offsetSize int) {
	if length = uint64(c.U32()); length == 0xffffffff {
		return c.U64(), 8
	}
	return length, 4
}

// sizeAt returns the size, length field included, of the structure at an
// offset of a section, or zero if there is none.
func sizeAt(f *objfile.File, s *objfile.Section, offset uint64) uint64 {
	c := f.Cursor(s.Range(offset, 12))
	length, _ := readLength(&c)
	if length == 0 || length > 1<<40 {
		return 0
	}
	return c.Pos() + length
}

func (c *container) findUnits() (offsets []uint64) {
	for offset := uint64(0); ; {
		size := sizeAt(c.file, c.info, offset)
		if size == 0 {
			return offsets
		}
		offsets = append(offsets, offset)
		offset += size
	}
}

// unit returns the unit that starts at an offset, or nil if it is damaged.
func (c *container) unit(offset uint64) *unit {
	u, ok := c.units.Load(offset)
	if !ok {
		u, _ = c.units.LoadOrStore(offset, c.readUnit(contribution{info: offset}))
	}
	return u.(*unit)
}

// unitHolding returns the unit that an offset of .debug_info lies in, or nil.
func (c *container) unitHolding(offset uint64) *unit {
	if c == nil {
		return nil
	}
	offsets := c.unitOffsets()
	i, _ := slices.BinarySearch(offsets, offset)
	if i == 0 {
		return nil
	}
	return c.unit(offsets[i-1])
}

// A contribution says where a unit's part of each section starts. Only in a
// .dwp file are any but info nonzero.
type contribution struct {
	info, abbrev, strOffsets, rangeLists uint64
}

// An encoding holds the sizes that forms depend on.
type encoding struct {
	version, addrSize, offsetSize int
}

// A unit is a compilation unit, or a partial one that dwz made.
type unit struct {
	in *container
	encoding
	kind         uint8
	offset, size uint64
	splitID      uint64
	abbrevOffset uint64
	rootOffset   uint64
	root         entry
	head         []byte // the start of the unit, with all of root

	baseAddr, addrBase, strOffsetsBase, rangeListsBase, rangesBase uint64

	body         func() []byte
	abbrevs      func() abbrevTable
	code         func() *unitCode
	declarations sync.Map // entry offset to *declaration
}

// readUnit reads a unit's header and root entry, and nothing more.
func (c *container) readUnit(at contribution) *unit {
	u := &unit{in: c, offset: at.info, size: sizeAt(c.file, c.info, at.info)}
	const unitCost = 1024
	if !c.data.work.Spend(unitCost) {
		return nil
	}
	for size := uint64(512); !u.readHead(c.info.Range(u.offset, min(size, u.size)), at); size *= 32 {
		if size >= min(u.size, 1<<19) || !c.data.work.Spend(min(32*size, u.size)) {
			return nil
		}
	}
	u.addrBase = u.root[attrAddrBase].number
	u.strOffsetsBase = at.strOffsets + u.root[attrStrOffsetsBase].number
	u.rangeListsBase = at.rangeLists + u.root[attrRangeListsBase].number
	u.baseAddr = u.address(u.root[attrLowPC])
	if u.root[attrSplitID].form != 0 {
		u.splitID = u.root[attrSplitID].number
	}
	u.body = sync.OnceValue(func() []byte {
		if !c.data.work.Spend(0) {
			return nil
		}
		body := c.info.Range(u.offset, u.size)
		c.data.work.Spend(uint64(len(body)))
		return body
	})
	u.abbrevs = c.abbrevTable(u.abbrevOffset, u.encoding)
	u.code = sync.OnceValue(u.readCode)
	return u
}

func (u *unit) readHead(head []byte, at contribution) bool {
	c := u.in.file.Cursor(head)
	_, u.offsetSize = readLength(&c)
	if u.version = int(c.U16()); u.version >= 5 {
		u.kind, u.addrSize, u.abbrevOffset = c.U8(), int(c.U8()), c.Uint(u.offsetSize)
	} else {
		u.abbrevOffset, u.addrSize = c.Uint(u.offsetSize), int(c.U8())
	}
	u.abbrevOffset += at.abbrev
	switch u.kind {
	case unitSkeleton, unitSplit:
		u.splitID = c.U64()
	case unitType, unitSplitType:
		c.Skip(8 + uint64(u.offsetSize))
	}
	u.head, u.rootOffset = head, c.Pos()
	if u.version < 2 || u.version > 5 || u.addrSize != 4 && u.addrSize != 8 {
		return false
	}
	a, ok := u.in.findAbbrev(u.abbrevOffset, c.ULEB(), u.encoding)
	if ok {
		u.readEntry(&c, &a, &u.root)
	}
	return ok && !c.Failed()
}

// address resolves an attribute of the address class.
func (u *unit) address(v value) uint64 {
	if v.isAddressIndex() {
		return u.indexedAddress(v.number)
	}
	return v.number
}

// indexedAddress reads .debug_addr, which stays in the binary even when the
// unit does not, because the linker must fill it in.
func (u *unit) indexedAddress(index uint64) uint64 {
	f := u.in.data.main.file
	c := f.Cursor(f.Section(".debug_addr").Data())
	c.MoveTo(u.addrBase + index*uint64(u.addrSize))
	return c.Uint(u.addrSize)
}

// offsetAt reads an entry of a table of offsets.
func (u *unit) offsetAt(s *objfile.Section, base, index uint64) (offset uint64, ok bool) {
	c := u.in.file.Cursor(s.Data())
	c.MoveTo(base + index*uint64(u.offsetSize))
	return c.Uint(u.offsetSize), !c.Failed()
}

// text resolves an attribute of the string class that was read from data.
func (u *unit) text(v value, data []byte) string {
	work := &u.in.data.work
	if v.form == 0 || !work.Spend(0) {
		return ""
	}
	s := u.findText(v, data)
	work.Spend(uint64(len(s)))
	return s
}

func (u *unit) findText(v value, data []byte) string {
	switch v.form {
	case formString:
		return objfile.StringAt(data, v.number)
	case formStrp:
		return u.in.str.String(v.number)
	case formLineStrp:
		return objfile.StringAt(u.in.file.Section(".debug_line_str").Data(), v.number)
	case formStrpSup, formGNUStrpAlt:
		if other := u.in.supplementary(); other != nil {
			return other.str.String(v.number)
		}
	case formStrx, formStrx1, formStrx2, formStrx3, formStrx4, formGNUStrIndex:
		if offset, ok := u.offsetAt(u.in.strOffsets, u.strOffsetsBase, v.number); ok {
			return u.in.str.String(offset)
		}
	}
	return ""
}

func (c *container) supplementary() *container {
	if c.supplement == nil {
		return nil
	}
	return c.supplement()
}

// follow resolves a reference to a unit and an offset within it.
func (u *unit) follow(v value) (*unit, uint64) {
	var target *unit
	switch v.form {
	case formRef1, formRef2, formRef4, formRef8, formRefUdata:
		return u, v.number
	case formRefAddr:
		if target = u; v.number-u.offset >= u.size {
			target = u.in.unitHolding(v.number)
		}
	case formRefSup4, formRefSup8, formGNURefAlt:
		target = u.in.supplementary().unitHolding(v.number)
	}
	if target == nil {
		return nil, 0
	}
	return target, v.number - target.offset
}
