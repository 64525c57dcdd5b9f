package objfile

import (
	"debug/elf"
	"strings"
)

// A Symbol is a named range of code.
type Symbol struct {
	Name       string
	Start, End uint64
}

// A SymbolTable finds the code symbols of one or more files by address.
type SymbolTable struct {
	symbols []Span[symbolName] // sorted
	groups  Spans[aliases]
	names   [][]byte // the string table of each source
	display func(string) string
}

// aliases are the indexes of the symbols that start at one address. They are
// ranked on lookup, because ranking demangles and few symbols are ever hit.
type aliases struct{ first, end int32 }

// symbolName locates a name without a pointer, which keeps large tables out
// of the garbage collector's way.
type symbolName struct {
	offset uint32
	table  uint8
	bind   elf.SymBind
	sized  bool
}

// rawSymbol is an entry of a symbol table section.
type rawSymbol struct {
	name        uint32
	info, other uint8
	section     elf.SectionIndex
	addr, size  uint64
}

func (f *File) symbolAt(table []byte, index uint64) (s rawSymbol, ok bool) {
	c := f.Cursor(table)
	c.MoveTo(index * uint64(8+2*f.WordSize))
	s.name = c.U32()
	if f.WordSize == 4 {
		s.addr, s.size = c.Uint(4), c.Uint(4)
	}
	s.info, s.other, s.section = c.U8(), c.U8(), elf.SectionIndex(c.U16())
	if f.WordSize == 8 {
		s.addr, s.size = c.U64(), c.U64()
	}
	return s, !c.Failed()
}

// NewSymbolTable merges the .symtab and .dynsym sections of files, which must
// describe the same binary; nil files are skipped. Aliases are ranked as perf
// ranks them, by the names that display gives them.
func NewSymbolTable(display func(string) string, files ...*File) *SymbolTable {
	t := &SymbolTable{display: display}
	var spans []Span[symbolName]
	for _, name := range []string{".symtab", ".dynsym"} {
		for _, f := range files {
			if f != nil {
				spans = t.appendSymbols(spans, f, f.Section(name))
			}
		}
	}
	SortByAddress(spans, func(s *Span[symbolName]) uint64 { return s.Start })
	t.symbols = spans

	groups, covered := make([]Span[aliases], 0, len(spans)), uint64(0)
	for i := 0; i < len(spans); {
		group := Span[aliases]{Start: spans[i].Start, Value: aliases{first: int32(i)}}
		var sizedEnd, openEnd uint64
		for ; i < len(spans) && spans[i].Start == group.Start; i++ {
			if spans[i].Value.sized {
				sizedEnd = max(sizedEnd, spans[i].End)
			} else {
				openEnd = max(openEnd, spans[i].End)
			}
		}
		group.Value.end = int32(i)
		switch {
		case sizedEnd != 0:
			group.End, covered = sizedEnd, max(covered, sizedEnd)
		case group.Start < covered:
			continue // a label inside a function
		case i < len(spans):
			group.End = min(openEnd, spans[i].Start)
		default:
			group.End = openEnd
		}
		groups = append(groups, group)
	}
	t.groups = NewSpans(groups)
	return t
}

func (t *SymbolTable) appendSymbols(spans []Span[symbolName], f *File, section *Section) []Span[symbolName] {
	table := section.Data()
	if table == nil {
		return spans
	}
	names := f.SectionAt(section.Link).Data()
	t.names = append(t.names, names)
	spans = append(make([]Span[symbolName], 0, len(spans)+len(table)/(8+2*f.WordSize)), spans...)
	first, hasLocals := len(spans), false
	for i := uint64(1); ; i++ {
		s, ok := f.symbolAt(table, i)
		if !ok {
			break
		}
		code := f.codeSection(s, names)
		if code == nil {
			continue
		}
		if f.Machine == elf.EM_ARM {
			s.addr &^= 1 // the Thumb bit
		}
		name := symbolName{s.name, uint8(len(t.names) - 1), elf.ST_BIND(s.info), s.size != 0}
		hasLocals = hasLocals || name.bind == elf.STB_LOCAL
		end := s.addr + s.size
		if !name.sized {
			end = code.Addr + code.Size
		}
		spans = append(spans, Span[symbolName]{s.addr, end, name})
	}
	// A symbol without a size runs up to the next one, but only in a table
	// that lists every function. Elsewhere it would swallow the missing ones.
	if !hasLocals || section.Type == elf.SHT_DYNSYM {
		for i := first; i < len(spans); i++ {
			if !spans[i].Value.sized {
				spans[i].End = min(spans[i].End, spans[i].Start+1)
			}
		}
	}
	return spans
}

// codeSection returns the section of a symbol that names code, or else nil.
func (f *File) codeSection(s rawSymbol, names []byte) *Section {
	section := f.SectionAt(uint32(s.section))
	if section == nil || s.section >= elf.SHN_LORESERVE || section.Flags&elf.SHF_EXECINSTR == 0 ||
		uint64(s.name) >= uint64(len(names)) || names[s.name] == 0 {
		return nil
	}
	// Every section of a kernel module starts at zero; mappings describe .text.
	if f.Type == elf.ET_REL && section.Name != ".text" {
		return nil
	}
	switch elf.ST_TYPE(s.info) {
	case elf.STT_FUNC, elf.STT_GNU_IFUNC, elf.STT_OBJECT:
		return section
	case elf.STT_NOTYPE:
		// Hidden labels are annotations, and $x or $d tell code from data.
		if elf.ST_VISIBILITY(s.other) != elf.STV_HIDDEN && names[s.name] != '$' {
			return section
		}
	}
	return nil
}

// outranks reports whether a is a better name for an address than the earlier b.
func (t *SymbolTable) outranks(a, b symbolName) bool {
	switch {
	case a.sized != b.sized:
		return a.sized
	case (a.bind == elf.STB_WEAK) != (b.bind == elf.STB_WEAK):
		return b.bind == elf.STB_WEAK
	case (a.bind == elf.STB_GLOBAL) != (b.bind == elf.STB_GLOBAL):
		return a.bind == elf.STB_GLOBAL
	}
	nameA, nameB := t.name(a), t.name(b)
	if nameA == nameB {
		return false
	}
	nameA, nameB = t.display(nameA), t.display(nameB)
	underscores := func(name string) int { return len(name) - len(strings.TrimLeft(name, "_")) }
	if underscores(nameA) != underscores(nameB) {
		return underscores(nameA) < underscores(nameB)
	}
	return len(nameA) > len(nameB)
}

func (t *SymbolTable) name(n symbolName) string {
	return StringAt(t.names[n.table], uint64(n.offset))
}

// Find returns the symbol whose extent holds addr.
func (t *SymbolTable) Find(addr uint64) (Symbol, bool) {
	const maxAliases = 256 // folded identical functions can have thousands
	group := t.groups.Find(addr)
	if group == nil {
		return Symbol{}, false
	}
	var best *Span[symbolName]
	for i := group.Value.first; i < min(group.Value.end, group.Value.first+maxAliases); i++ {
		if s := &t.symbols[i]; addr < s.End && (best == nil || t.outranks(s.Value, best.Value)) {
			best = s
		}
	}
	if best == nil {
		return Symbol{}, false
	}
	return Symbol{t.name(best.Value), group.Start, min(best.End, group.End)}, true
}

// SymbolAddress returns the address of the first .symtab entry with a name.
func (f *File) SymbolAddress(name string) (uint64, bool) {
	section := f.Section(".symtab")
	if section == nil {
		return 0, false
	}
	names := f.SectionAt(section.Link).Data()
	for i := uint64(1); ; i++ {
		s, ok := f.symbolAt(section.Data(), i)
		// Reading no more than could match keeps endless names cheap.
		if end := min(uint64(len(names)), uint64(s.name)+uint64(len(name))+1); !ok || StringAt(names[:end], uint64(s.name)) == name {
			return s.addr, ok
		}
	}
}
