package probe

import (
	"debug/dwarf"
	"errors"
	"slices"
	"sort"
	"strings"

	"github.com/cilium/ebpf/btf"
	"github.com/go-delve/delve/pkg/dwarf/frame"
)

// place is an address to probe.
type place struct {
	pc   uint64
	name string
	// entry marks the first instruction of a function that is not inlined.
	entry bool
	// inlined is the copy whose variables are in scope, or nil to go by pc.
	inlined *instance
}

// instance is one compiled copy of a function.
type instance struct {
	// outer is the function that holds an inlined copy, or else the copy itself.
	unit, outer, offset dwarf.Offset
}

// debugInfo finds functions, lines and variables in a file's DWARF.
type debugInfo struct {
	*dwarf.Data
	binary      *binary
	unitEntries []*dwarf.Entry
	sections    map[string][]byte
	frames      frame.FrameDescriptionEntries
	types       map[dwarf.Type]btf.Type
	checked     map[dwarf.Offset]bool // by typesEnd
}

func newDebugInfo(b *binary) (*debugInfo, error) {
	data, err := b.debugFile.DWARF()
	return &debugInfo{Data: data, binary: b, sections: map[string][]byte{}, types: map[dwarf.Type]btf.Type{}, checked: map[dwarf.Offset]bool{}}, err
}

func (d *debugInfo) entryAt(offset dwarf.Offset) *dwarf.Entry {
	reader := d.Reader()
	reader.Seek(offset)
	if entry, _ := reader.Next(); entry != nil {
		return entry
	}
	return &dwarf.Entry{}
}

// nextEntry skips the entries that end lists of children. Where a unit ends
// within a number, the reader makes those up for ever.
func nextEntry(reader *dwarf.Reader) (*dwarf.Entry, error) {
	const maxEnds = 1 << 16
	for range maxEnds {
		if entry, err := reader.Next(); entry == nil || entry.Tag != 0 {
			return entry, err
		}
	}
	return nil, errors.New("a unit has no end")
}

func (d *debugInfo) units() []*dwarf.Entry {
	if d.unitEntries == nil {
		reader := d.Reader()
		for unit, _ := nextEntry(reader); unit != nil; unit, _ = nextEntry(reader) {
			d.unitEntries = append(d.unitEntries, unit)
			reader.SkipChildren()
		}
	}
	return d.unitEntries
}

// unitOf returns the unit that holds the entry at an offset.
func (d *debugInfo) unitOf(offset dwarf.Offset) *dwarf.Entry {
	units := d.units()
	after := sort.Search(len(units), func(i int) bool { return units[i].Offset > offset })
	return units[max(after-1, 0)]
}

// origin returns the entry that describes entry further, if there is one.
func origin(entry *dwarf.Entry) (dwarf.Offset, bool) {
	if offset, found := entry.Val(dwarf.AttrAbstractOrigin).(dwarf.Offset); found {
		return offset, true
	}
	offset, found := entry.Val(dwarf.AttrSpecification).(dwarf.Offset)
	return offset, found
}

// maxOrigins stops at entries that name each other as their origin.
const maxOrigins = 8

// attribute returns an attribute of entry or of its origins, and who had it.
func (d *debugInfo) attribute(entry *dwarf.Entry, attr dwarf.Attr) (any, *dwarf.Entry) {
	for range maxOrigins {
		offset, derived := origin(entry)
		if entry.Val(attr) != nil || !derived {
			break
		}
		entry = d.entryAt(offset)
	}
	return entry.Val(attr), entry
}

func inherited[T any](d *debugInfo, entry *dwarf.Entry, attr dwarf.Attr) T {
	found, _ := d.attribute(entry, attr)
	typed, _ := found.(T)
	return typed
}

// walk visits the functions and inlined copies in one unit, or in all if unit
// is zero, outer ones first.
func (d *debugInfo) walk(unit dwarf.Offset, visit func(instance, *dwarf.Entry)) error {
	reader := d.Reader()
	reader.Seek(unit)
	at := instance{unit: unit}
	for {
		entry, err := nextEntry(reader)
		if entry == nil || err != nil {
			return err
		}
		switch entry.Tag {
		case dwarf.TagCompileUnit, dwarf.TagPartialUnit:
			if unit != 0 && entry.Offset != unit {
				return nil
			}
			at.unit = entry.Offset
		case dwarf.TagSubprogram:
			at.outer, at.offset = entry.Offset, entry.Offset
			visit(at, entry)
		case dwarf.TagInlinedSubroutine:
			at.offset = entry.Offset
			visit(at, entry)
		}
	}
}

// instances returns the compiled copies of the functions that spec names.
func (d *debugInfo) instances(spec *Spec) ([]instance, error) {
	var compiled []instance
	wanted := map[dwarf.Offset]bool{}
	origins := map[dwarf.Offset]dwarf.Offset{}
	err := d.walk(0, func(at instance, entry *dwarf.Entry) {
		name, _ := entry.Val(dwarf.AttrName).(string)
		linkage, _ := entry.Val(dwarf.AttrLinkageName).(string)
		if name != "" && matches(spec.Function, name) || linkage != "" && (spec.Function == linkage || matches(spec.Function, sourceName(linkage))) {
			wanted[entry.Offset] = true
		}
		if offset, derived := origin(entry); derived {
			origins[entry.Offset] = offset
		}
		if entry.Val(dwarf.AttrLowpc) != nil || entry.Val(dwarf.AttrRanges) != nil {
			compiled = append(compiled, at)
		}
	})
	return slices.DeleteFunc(compiled, func(at instance) bool {
		offset := at.offset
		for i := 0; i < maxOrigins && offset != 0 && !wanted[offset]; i++ {
			offset = origins[offset]
		}
		return !wanted[offset] || spec.File != "" && !isFile(d.declaredIn(d.entryAt(at.offset)), spec.File)
	}), err
}

func isFile(path, ending string) bool {
	return path == ending || strings.HasSuffix(path, "/"+strings.TrimPrefix(ending, "./"))
}

// declaredIn returns the source file of a function.
func (d *debugInfo) declaredIn(function *dwarf.Entry) string {
	found, owner := d.attribute(function, dwarf.AttrDeclFile)
	index, _ := found.(int64)
	lines, _ := d.lineReader(d.unitOf(owner.Offset))
	if lines == nil || index < 0 || index >= int64(len(lines.Files())) || lines.Files()[index] == nil {
		return ""
	}
	return lines.Files()[index].Name
}

// entryPC returns where a copy starts. The linker leaves zero for dropped ones.
func (d *debugInfo) entryPC(entry *dwarf.Entry) uint64 {
	if pc, found := entry.Val(dwarf.AttrEntrypc).(uint64); found {
		return pc
	}
	if ranges, _ := d.Ranges(entry); len(ranges) > 0 {
		return ranges[0][0]
	}
	return 0
}

func (d *debugInfo) covers(entry *dwarf.Entry, pc uint64) bool {
	ranges, _ := d.Ranges(entry)
	return slices.ContainsFunc(ranges, func(r [2]uint64) bool { return r[0] <= pc && pc < r[1] })
}

// places adds what only DWARF knows to the places that symbols gave.
func (d *debugInfo) places(spec *Spec, bySymbol []place) ([]place, error) {
	if spec.Function == "" {
		return d.linePlaces(spec, 0, spec.File, spec.Line)
	}
	copies, err := d.instances(spec)
	if err != nil {
		return nil, spec.fail(ErrNoDebugInfo, "%s: %v", d.binary.path, err)
	}
	if spec.Line != 0 {
		return d.relativeLinePlaces(spec, copies)
	}
	var places []place
	var tails []uint64
	if spec.File == "" {
		places = bySymbol
	}
	for _, at := range copies {
		entry := d.entryAt(at.offset)
		found := place{pc: d.entryPC(entry) + spec.Offset, name: inherited[string](d, entry, dwarf.AttrName)}
		holder, inCode := d.binary.symbols.holding(found.pc)
		if at.offset == at.outer {
			found.entry = spec.Offset == 0 && !spec.Return
		} else if found.inlined = &at; !spec.wantsInlines() {
			continue
		}
		// gcc splits a function in two, and describes the tail as a copy of the
		// whole, out of line or inlined back. Probing it would count calls twice.
		switch {
		case !inCode:
		case found.inlined == nil && strings.Contains(holder.name, ".part."):
			tails = append(tails, found.pc)
		case found.inlined != nil && entry.Val(dwarf.AttrCallLine) == inherited[int64](d, entry, dwarf.AttrDeclLine) &&
			entry.Val(dwarf.AttrCallColumn) == inherited[int64](d, entry, dwarf.AttrDeclColumn):
		case !slices.ContainsFunc(places, func(p place) bool { return p.pc == found.pc }):
			places = append(places, found)
		}
	}
	whole := slices.DeleteFunc(slices.Clone(places), func(p place) bool { return slices.Contains(tails, p.pc) })
	if len(whole) == 0 {
		return places, nil
	}
	return whole, nil
}
