package debuginfo

import (
	"slices"

	"gperf/internal/objfile"
)

// A unitIndex maps addresses to the offsets of units.
type unitIndex struct {
	spans objfile.Spans[uint64]
	units map[uint64]bool
}

func newUnitIndex(spans []objfile.Span[uint64]) unitIndex {
	units := make(map[uint64]bool)
	for _, s := range spans {
		units[s.Value] = true
	}
	// Several units may claim a function that the linker merged. The copy
	// that it kept is the first.
	slices.Reverse(spans)
	return unitIndex{objfile.NewSpans(spans), units}
}

func (d *Data) unitAt(addr uint64) *unit {
	index := d.listed()
	span := index.spans.Find(addr)
	if span == nil {
		index = d.unlisted()
		if span = index.spans.Find(addr); span == nil {
			return nil
		}
	}
	return d.main.unit(span.Value)
}

// readAddressRanges reads .debug_aranges. Clang writes none by default, so a
// binary can have it for only some of its units.
func (d *Data) readAddressRanges() unitIndex {
	var spans []objfile.Span[uint64]
	f := d.main.file
	for all := f.Cursor(f.Section(".debug_aranges").Data()); all.Len() > 0; {
		start := all.Pos()
		length, offsetSize := readLength(&all)
		lengthSize := all.Pos() - start
		c := all.Sub(length)
		c.Skip(2) // version
		unit, addrSize := c.Uint(offsetSize), int(c.U8())
		c.Skip(1) // segment size
		c.Skip(-(lengthSize + c.Pos()) & uint64(2*addrSize-1))
		for c.Len() > 0 {
			if addr, size := c.Uint(addrSize), c.Uint(addrSize); d.isCode(addr, addr+size) {
				spans = append(spans, objfile.Span[uint64]{Start: addr, End: addr + size, Value: unit})
			}
		}
	}
	return newUnitIndex(spans)
}

func (d *Data) scanUnits() unitIndex {
	var spans []objfile.Span[uint64]
	listed := d.listed().units
	for _, offset := range d.main.unitOffsets() {
		if listed[offset] || len(spans) > maxSpans {
			continue
		}
		if u := d.main.unit(offset); u != nil {
			for start, end := range u.ranges(&u.root) {
				spans = append(spans, objfile.Span[uint64]{Start: start, End: end, Value: offset})
			}
		}
	}
	return newUnitIndex(spans)
}
