package objfile

import (
	"debug/elf"
	"iter"
)

// A relocation is an entry of a REL or RELA section.
type relocation struct {
	addr   uint64
	symbol uint32
	kind   uint32
	addend uint64
}

func (f *File) relocations(s *Section) iter.Seq[relocation] {
	return func(yield func(relocation) bool) {
		for c := f.Cursor(s.Data()); c.Len() > 0; {
			r := relocation{addr: c.Uint(f.WordSize)}
			if info := c.Uint(f.WordSize); f.WordSize == 8 {
				r.symbol, r.kind = uint32(info>>32), uint32(info)
			} else {
				r.symbol, r.kind = uint32(info>>8), uint32(info&0xff)
			}
			if s.Type == elf.SHT_RELA {
				r.addend = c.Uint(f.WordSize)
			}
			if c.Failed() || !yield(r) {
				return
			}
		}
	}
}

// pointers returns a section's contents as words, as they would be in memory
// if the file were loaded at its link address. Linkers may leave zeros where
// the loader is to write a pointer.
func (f *File) pointers(s *Section) []uint64 {
	if s == nil {
		return nil
	}
	c, size := f.Cursor(s.Data()), uint64(f.WordSize)
	words := make([]uint64, c.Len()/f.WordSize)
	for i := range words {
		words[i] = c.Uint(f.WordSize)
	}
	for _, name := range []string{".rela.dyn", ".rela"} {
		for r := range f.relocations(f.Section(name)) {
			if i := (r.addr - s.Addr) / size; r.symbol == 0 && i < uint64(len(words)) {
				words[i] = r.addend
			}
		}
	}
	return words
}
