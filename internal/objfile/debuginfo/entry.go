package debuginfo

import (
	"sync"
	"unsafe"

	"gperf/internal/objfile"
)

const (
	tagInlinedSubroutine = 0x1d
	tagSubprogram        = 0x2e
)

// An attr is one of the few attributes that matter here.
type attr uint8

const (
	attrIgnored attr = iota
	attrName
	attrLinkageName
	attrLowPC
	attrHighPC
	attrRanges
	attrOrigin
	attrDeclLine
	attrCallFile
	attrCallLine
	attrLineTable
	attrBuildDir
	attrSplitName
	attrSplitID
	attrAddrBase
	attrStrOffsetsBase
	attrRangeListsBase
	attrRangesBase
	attrSibling
	attrCount
)

func attrFor(code uint64) attr {
	switch code {
	case 0x01:
		return attrSibling
	case 0x03:
		return attrName
	case 0x6e, 0x2007: // the second is the MIPS extension that came before
		return attrLinkageName
	case 0x11:
		return attrLowPC
	case 0x12:
		return attrHighPC
	case 0x55:
		return attrRanges
	case 0x31, 0x47: // abstract origin, specification
		return attrOrigin
	case 0x3b:
		return attrDeclLine
	case 0x58:
		return attrCallFile
	case 0x59:
		return attrCallLine
	case 0x10:
		return attrLineTable
	case 0x1b:
		return attrBuildDir
	case 0x76, 0x2130: // codes from 0x2130 on are GNU's split DWARF 4
		return attrSplitName
	case 0x2131:
		return attrSplitID
	case 0x73, 0x2133:
		return attrAddrBase
	case 0x72:
		return attrStrOffsetsBase
	case 0x74:
		return attrRangeListsBase
	case 0x2132:
		return attrRangesBase
	}
	return attrIgnored
}

// An entry holds the attributes of a debugging information entry.
type entry [attrCount]value

// An abbrev describes the shape that many entries share.
type abbrev struct {
	code        uint64
	tag         uint64
	hasChildren bool
	hasSibling  bool
	hasCode     bool // its entries have addresses
	fields      []field
	tailSize    uint64 // of the fixed-size fields after the last variable one
	variable    int    // the number of fields up to that one
}

type field struct {
	attr     attr
	size     int8
	form     form
	constant uint64
}

// readAbbrev decodes one abbreviation, appending its fields to pool. The code
// is zero at the end of a table.
func (e encoding) readAbbrev(c *objfile.Cursor, pool []field) (abbrev, []field) {
	const maxFields = 256
	a := abbrev{code: c.ULEB()}
	if a.code == 0 {
		return a, pool
	}
	a.tag, a.hasChildren = c.ULEB(), c.U8() != 0
	for first := len(pool); len(pool)-first < maxFields; {
		f := field{attr: attrFor(c.ULEB()), form: form(c.ULEB())}
		if f.form == 0 {
			a.fields = pool[first:]
			return a, pool
		}
		if f.form == formImplicitConst {
			f.constant = uint64(c.SLEB())
		}
		f.size = int8(e.sizeOf(f.form))
		pool = append(pool, f)
		a.hasSibling = a.hasSibling || f.attr == attrSibling && f.form == formRef4
		a.hasCode = a.hasCode || f.attr == attrLowPC || f.attr == attrRanges
		if a.tailSize += uint64(f.size); f.size == variableSize {
			a.tailSize, a.variable = 0, len(pool)-first
		}
	}
	return abbrev{}, pool
}

// maxAbbrevs bounds a table; those of whole programs hold a few thousand.
const maxAbbrevs = 1 << 16

// findAbbrev searches a table without keeping it, for units that may never be hit.
func (c *container) findAbbrev(offset, code uint64, e encoding) (a abbrev, ok bool) {
	cursor := c.scan(c.abbrev.Data(), offset)
	defer c.scanned(&cursor, offset)
	var pool []field
	for range maxAbbrevs {
		if a, pool = e.readAbbrev(&cursor, pool[:0]); a.code == code || a.code == 0 {
			return a, a.code != 0
		}
	}
	return a, false
}

// An abbrevTable is indexed by code; unused codes have a zero abbrev.
type abbrevTable []abbrev

type abbrevKey struct {
	offset uint64
	encoding
}

// abbrevTable returns a function that reads a table once for all the units
// that share it.
func (c *container) abbrevTable(offset uint64, e encoding) func() abbrevTable {
	read, _ := c.abbrevs.LoadOrStore(abbrevKey{offset, e}, sync.OnceValue(func() abbrevTable {
		cursor := c.scan(c.abbrev.Data(), offset)
		table, pool := make(abbrevTable, 0, 128), make([]field, 0, 512)
		for range maxAbbrevs {
			var a abbrev
			if a, pool = e.readAbbrev(&cursor, pool); a.code == 0 || a.code >= maxAbbrevs {
				break
			}
			for uint64(len(table)) <= a.code {
				table = append(table, abbrev{})
			}
			table[a.code] = a
		}
		c.data.work.Spend(uint64(len(table))*uint64(unsafe.Sizeof(abbrev{})) + uint64(len(pool))*uint64(unsafe.Sizeof(field{})))
		return table
	}))
	return read.(func() abbrevTable)
}

// next reads the code that starts an entry. It returns nil for the code that
// ends a list of children, and on damage.
func (t abbrevTable) next(c *objfile.Cursor) *abbrev {
	code := c.ULEB()
	if code == 0 {
		return nil
	}
	if code >= uint64(len(t)) || t[code].code == 0 {
		c.Fail()
		return nil
	}
	return &t[code]
}

func (e encoding) readEntry(c *objfile.Cursor, a *abbrev, into *entry) {
	*into = entry{}
	for _, f := range a.fields {
		v := e.readValue(c, f.form)
		v.number |= f.constant
		into[f.attr] = v
	}
}

func (e encoding) skipEntry(c *objfile.Cursor, a *abbrev) {
	fixed := uint64(0)
	for _, f := range a.fields[:a.variable] {
		if f.size != variableSize {
			fixed += uint64(f.size)
			continue
		}
		c.Skip(fixed)
		fixed = 0
		e.readValue(c, f.form)
	}
	c.Skip(a.tailSize)
}
