package debuginfo

import (
	"iter"
	"math"
)

// maxSpans bounds the address ranges that are kept for one index, since many
// entries can point to one long list.
const maxSpans = 1 << 22

// ranges yields the start and end of each piece of an entry's code, leaving
// out what the linker discarded.
func (u *unit) ranges(e *entry) iter.Seq2[uint64, uint64] {
	return func(yield func(start, end uint64) bool) {
		emit := func(start, end uint64) bool { return !u.in.data.isCode(start, end) || yield(start, end) }
		switch list, high := e[attrRanges], e[attrHighPC]; {
		case list.form != 0 && u.version >= 5:
			u.readRangeList(list, emit)
		case list.form != 0:
			u.readRangePairs(u.rangesBase+list.number, emit)
		case high.form == formAddr || high.isAddressIndex():
			emit(u.address(e[attrLowPC]), u.address(high))
		default:
			low := u.address(e[attrLowPC])
			emit(low, low+high.number)
		}
	}
}

// readRangePairs reads a list in .debug_ranges, from before DWARF 5.
func (u *unit) readRangePairs(offset uint64, emit func(start, end uint64) bool) {
	main := u.in.data.main
	c := main.scan(main.file.Section(".debug_ranges").Data(), offset)
	defer main.scanned(&c, offset)
	base, newBase := u.baseAddr, uint64(math.MaxUint64)>>(64-8*u.addrSize)
	for {
		switch start, end := c.Uint(u.addrSize), c.Uint(u.addrSize); {
		case start == newBase:
			base = end
		case start == 0 && end == 0 || !emit(base+start, base+end):
			return
		}
	}
}

// readRangeList reads a list in .debug_rnglists.
func (u *unit) readRangeList(list value, emit func(start, end uint64) bool) {
	const (
		baseIndex = iota + 1
		startIndexEndIndex
		startIndexLength
		offsetPair
		baseAddress
		startEnd
		startLength
	)
	offset := list.number
	if list.form == formRnglistx {
		relative, ok := u.offsetAt(u.in.rangeLists, u.rangeListsBase, list.number)
		if !ok {
			return
		}
		offset = u.rangeListsBase + relative
	}
	c := u.in.scan(u.in.rangeLists.Data(), offset)
	defer u.in.scanned(&c, offset)
	base, discarded := u.baseAddr, false
	for {
		var start, end uint64
		switch c.U8() {
		case baseIndex:
			base = u.indexedAddress(c.ULEB())
			discarded = !u.in.data.isCode(base, math.MaxUint64)
		case baseAddress:
			base = c.Uint(u.addrSize)
			discarded = !u.in.data.isCode(base, math.MaxUint64)
		case offsetPair:
			if start, end = base+c.ULEB(), base+c.ULEB(); discarded {
				continue
			}
		case startIndexEndIndex:
			start, end = u.indexedAddress(c.ULEB()), u.indexedAddress(c.ULEB())
		case startIndexLength:
			start = u.indexedAddress(c.ULEB())
			end = start + c.ULEB()
		case startEnd:
			start, end = c.Uint(u.addrSize), c.Uint(u.addrSize)
		case startLength:
			start = c.Uint(u.addrSize)
			end = start + c.ULEB()
		default:
			return
		}
		if !emit(start, end) {
			return
		}
	}
}
