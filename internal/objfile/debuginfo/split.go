package debuginfo

import "gperf/internal/objfile"

const splitSuffix = ".dwo"

// splitHalf returns the unit that holds the entries of a skeleton unit, from
// the .dwp file or the unit's own .dwo file. It returns nil if u is no
// skeleton, or if no unit with its ID is found, as after a rebuild.
func (u *unit) splitHalf() *unit {
	if u.root[attrSplitName].form == 0 {
		return nil
	}
	d := u.in.data
	if pkg := d.pkg(); pkg != nil {
		if at, ok := pkg.findInPackage(u.splitID); ok {
			return u.adopt(pkg.readUnit(at))
		}
	}
	for _, path := range d.sources.Split(u.text(u.root[attrBuildDir], u.head), u.text(u.root[attrSplitName], u.head)) {
		if split := u.readSplitFile(path); split != nil {
			return split
		}
	}
	return nil
}

func (u *unit) readSplitFile(path string) *unit {
	f, err := objfile.Open(path)
	if err != nil {
		return nil
	}
	// All is read at once, because a program can have more of these files than
	// a process has descriptors.
	defer func() { _ = f.Close() }()
	dwo := u.in.data.newContainer(f, splitSuffix)
	dwo.str.Data()
	dwo.strOffsets.Data()
	dwo.rangeLists.Data()
	// Type units may each have a section of the same name.
	for _, dwo.info = range f.Sections {
		if dwo.info.Name != ".debug_info"+splitSuffix {
			continue
		}
		dwo.info.Data()
		for _, offset := range dwo.findUnits() {
			if split := u.adopt(dwo.readUnit(contribution{info: offset})); split != nil {
				return split
			}
		}
	}
	return nil
}

// adopt gives a split unit the bases that only its skeleton knows.
func (u *unit) adopt(split *unit) *unit {
	if split == nil || split.splitID != u.splitID {
		return nil
	}
	split.baseAddr, split.addrBase, split.rangesBase = u.baseAddr, u.addrBase, u.root[attrRangesBase].number
	if split.version >= 5 {
		// Its tables start right after their headers.
		lengthSize := uint64(2*split.offsetSize - 4)
		split.strOffsetsBase += lengthSize + 4
		split.rangeListsBase += lengthSize + 8
	}
	return split
}

// findInPackage looks a unit up in the hash table of a .dwp file.
func (c *container) findInPackage(id uint64) (at contribution, ok bool) {
	const (
		headerSize       = 16
		columnInfo       = 1
		columnAbbrev     = 3
		columnStrOffsets = 6
		columnRangeLists = 8 // before DWARF 5 it is the macros, and goes unused
		maxColumns       = 16
	)
	index := c.file.Cursor(c.file.Section(".debug_cu_index").Data())
	read := func(offset uint64, size int) uint64 {
		index.MoveTo(offset)
		return index.Uint(size)
	}
	columns, slots := read(4, 4), read(12, 4)
	if columns > maxColumns || slots > uint64(index.Len())/12 {
		return at, false
	}
	row, slot := uint64(0), id
	for range slots {
		slot &= slots - 1
		if found := read(headerSize+8*slots+4*slot, 4); found == 0 || read(headerSize+8*slot, 8) == id {
			row = found
			break
		}
		slot += id>>32 | 1
	}
	table := headerSize + 12*slots
	for column := range columns {
		switch offset := read(table+4*(row*columns+column), 4); read(table+4*column, 4) {
		case columnInfo:
			at.info = offset
		case columnAbbrev:
			at.abbrev = offset
		case columnStrOffsets:
			at.strOffsets = offset
		case columnRangeLists:
			at.rangeLists = offset
		}
	}
	return at, row != 0 && !index.Failed()
}
