package probe

import (
	"debug/dwarf"
	"errors"
	"io"
	"slices"

	"gperf/internal/objfile"
	"gperf/internal/objfile/debuginfo"
)

// relativeLinePlaces finds a line that is counted from its function's first.
func (d *debugInfo) relativeLinePlaces(spec *Spec, copies []instance) ([]place, error) {
	var places []place
	var failure error
	type source struct {
		unit dwarf.Offset
		file string
		line int
	}
	seen := map[source]bool{}
	for _, at := range copies {
		entry := d.entryAt(at.offset)
		wanted := source{at.unit, d.declaredIn(entry), int(inherited[int64](d, entry, dwarf.AttrDeclLine)) + spec.Line}
		if seen[wanted] {
			continue
		}
		seen[wanted] = true
		found, err := d.linePlaces(spec, wanted.unit, wanted.file, wanted.line)
		if err != nil {
			failure = err
		}
		for _, p := range found {
			if slices.Contains(copies, *p.inlined) {
				places = append(places, p)
			} else {
				failure = spec.fail(ErrNoFunction, "line %d of %s is outside %s", wanted.line, wanted.file, spec.Function)
			}
		}
	}
	if len(places) == 0 {
		return nil, failure
	}
	return places, nil
}

// linePlaces returns where each copy of a source line starts, in one unit or,
// if only is zero, in all.
func (d *debugInfo) linePlaces(spec *Spec, only dwarf.Offset, file string, line int) ([]place, error) {
	var places []place
	nearest := 0
	for _, unit := range d.units() {
		if only != 0 && unit.Offset != only {
			continue
		}
		var starts []uint64
		err := d.rows(unit, func(row *dwarf.LineEntry) {
			if !row.IsStmt || row.File == nil || !isFile(row.File.Name, file) {
				return
			}
			if row.Line == line {
				starts = append(starts, row.Address)
			} else if row.Line > line && (nearest == 0 || row.Line < nearest) {
				nearest = row.Line
			}
		})
		if err != nil {
			return nil, spec.fail(ErrNoDebugInfo, "%s: %v", d.binary.path, err)
		}
		slices.Sort(starts)
		for _, pc := range starts {
			at, found := d.ownerOfLine(unit.Offset, pc, file, line)
			if !found || spec.NoInlines && at.offset != at.outer ||
				slices.ContainsFunc(places, func(p place) bool { return *p.inlined == at }) {
				continue
			}
			entry := d.entryAt(at.offset)
			places = append(places, place{
				pc: pc, name: inherited[string](d, entry, dwarf.AttrName), inlined: &at,
				entry: at.offset == at.outer && pc == d.entryPC(entry),
			})
		}
	}
	switch {
	case len(places) > 0:
		return places, nil
	case nearest != 0:
		return nil, spec.fail(ErrNoFunction, "line %d of %s has no code; the next that has is %d", line, file, nearest)
	}
	return nil, spec.fail(ErrNoFunction, "%s has no code from line %d of %s", d.binary.path, line, file)
}

// ownerOfLine picks, among the nested copies at pc, the one that the line is
// part of: that which is declared in its file, and last before it.
func (d *debugInfo) ownerOfLine(unit dwarf.Offset, pc uint64, file string, line int) (owner instance, found bool) {
	best := int64(-1)
	for _, at := range d.instancesAt(unit, pc) {
		entry := d.entryAt(at.offset)
		declared := inherited[int64](d, entry, dwarf.AttrDeclLine)
		if declared > int64(line) || !isFile(d.declaredIn(entry), file) {
			declared = 0
		}
		if declared > best {
			owner, best, found = at, declared, true
		}
	}
	return owner, found
}

// instancesAt returns the function at pc, then the copies inlined there.
func (d *debugInfo) instancesAt(unit dwarf.Offset, pc uint64) []instance {
	var nested []instance
	_ = d.walk(unit, func(at instance, entry *dwarf.Entry) {
		if (at.offset == at.outer || len(nested) > 0 && nested[0].outer == at.outer) && (d.covers(entry, pc) || d.entryPC(entry) == pc) {
			nested = append(nested, at)
		}
	})
	return nested
}

// lineReader returns nil for a unit without lines.
func (d *debugInfo) lineReader(unit *dwarf.Entry) (*dwarf.LineReader, error) {
	offset, found := unit.Val(dwarf.AttrStmtList).(int64)
	c := objfile.NewCursor(d.section("line"), d.Reader().ByteOrder().Uint16([]byte{0, 1}) == 1)
	if c.MoveTo(uint64(offset)); found && !debuginfo.PathsFit(c) {
		return nil, errors.New("a line table's list of files is damaged")
	}
	return d.LineReader(unit)
}

func (d *debugInfo) rows(unit *dwarf.Entry, visit func(*dwarf.LineEntry)) error {
	lines, err := d.lineReader(unit)
	if lines == nil {
		return err
	}
	var row dwarf.LineEntry
	for {
		if err := lines.Next(&row); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if !row.EndSequence {
			visit(&row)
		}
	}
}

// afterPrologue returns the first address of a function at which its frame is
// built: the marked one, or else the start of its second row of lines.
func (d *debugInfo) afterPrologue(at instance, entry uint64) uint64 {
	function := d.entryAt(at.outer)
	ranges, _ := d.Ranges(function)
	var second, marked uint64
	_ = d.rows(d.entryAt(at.unit), func(row *dwarf.LineEntry) {
		if !slices.ContainsFunc(ranges, func(r [2]uint64) bool { return r[0] == entry && r[0] <= row.Address && row.Address < r[1] }) {
			return
		}
		if row.PrologueEnd && marked == 0 {
			marked = row.Address
		}
		if row.IsStmt && row.Address > entry && second == 0 {
			second = row.Address
		}
	})
	for _, pc := range []uint64{marked, second} {
		if pc != 0 {
			return pc
		}
	}
	return entry
}
