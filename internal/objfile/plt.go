package objfile

import (
	"bytes"
	"debug/elf"
	"strings"
)

// A Stub is an entry of a procedure linkage table.
type Stub struct {
	Start uint64
	// Target is the symbol that the stub jumps to. If the choice is made at
	// run time, it is empty and Resolver is the function that chooses.
	Target   string
	Resolver uint64
}

// A gotSlot is the relocation that fills a slot of the global offset table.
type gotSlot struct {
	relocation
	symbols *Section
}

// Stub reports whether addr lies in a linkage table, and if so in which stub.
// The table's header, and entries of unknown shape, give a zero Stub.
//
// Linkers disagree on the order and size of entries, so each is decoded to
// find the slot through which it jumps.
func (f *File) Stub(addr uint64) (stub Stub, inTable bool) {
	for _, name := range [...]string{".plt", ".plt.sec", ".plt.got", ".iplt"} {
		plt := f.Section(name)
		if plt == nil || addr-plt.Addr >= plt.Size {
			continue
		}
		var start, slot uint64
		switch f.Machine {
		case elf.EM_X86_64, elf.EM_386:
			start, slot = f.x86Stub(plt, addr-plt.Addr)
		case elf.EM_AARCH64:
			start, slot = arm64Stub(plt, addr-plt.Addr)
		}
		r, ok := f.gotSlots()[slot]
		switch {
		case !ok || slot == 0:
			return Stub{}, true
		case r.symbol == 0 || r.symbols == nil:
			return Stub{Start: plt.Addr + start, Resolver: r.addend}, true
		}
		s, _ := f.symbolAt(r.symbols.Data(), uint64(r.symbol))
		return Stub{Start: plt.Addr + start, Target: StringAt(f.SectionAt(r.symbols.Link).Data(), uint64(s.name))}, true
	}
	return Stub{}, false
}

func (f *File) findGOTSlots() map[uint64]gotSlot {
	slots := make(map[uint64]gotSlot)
	for _, name := range []string{".rela.plt", ".rel.plt", ".rela.iplt", ".rela.dyn", ".rel.dyn"} {
		section := f.Section(name)
		for r := range f.relocations(section) {
			// Most dynamic relocations only rebase a pointer.
			if r.symbol != 0 || strings.HasSuffix(name, "plt") || r.kind == uint32(elf.R_X86_64_IRELATIVE) {
				slots[r.addr] = gotSlot{r, f.SectionAt(section.Link)}
			}
		}
	}
	return slots
}

func (f *File) x86Stub(plt *Section, offset uint64) (start, slot uint64) {
	const jumpIndirect = "\xff\x25"
	code, size := plt.Data(), uint64(16)
	if plt.EntrySize == 8 || len(code) >= 10 && string(code[:2]) == jumpIndirect && string(code[8:10]) == jumpIndirect {
		size = 8
	}
	start = offset - offset%size
	c := NewCursor(code, false)
	c.MoveTo(start)
	skip := func(opcode string, operand uint64) bool {
		found := bytes.HasPrefix(code[c.Pos():], []byte(opcode))
		if found {
			c.Skip(uint64(len(opcode)) + operand)
		}
		return found
	}
	skip("\xf3\x0f\x1e", 1) // endbr
	skip("\x41\xbb", 4)     // mov $index, %r11d
	skip("\xf2", 0)         // bnd
	switch got := f.Section(".got.plt"); {
	case skip(jumpIndirect, 0):
		operand := c.U32()
		if f.Machine == elf.EM_386 {
			return start, uint64(operand)
		}
		return start, plt.Addr + c.Pos() + uint64(int32(operand))
	case got != nil && skip("\xff\xa3", 0): // jmp *offset(%ebx)
		return start, got.Addr + uint64(int32(c.U32()))
	case f.Machine == elf.EM_X86_64 && skip("\x68", 0): // push $index, before lazy binding
		const relaSize = 24
		entry := f.Cursor(f.Section(".rela.plt").Range(uint64(c.U32())*relaSize, 8))
		return start, entry.U64()
	}
	return 0, 0
}

// arm64Stub looks back from offset for "adrp x16, page; ldr x17, [x16, #low]".
func arm64Stub(plt *Section, offset uint64) (start, slot uint64) {
	const (
		maxWords = 6
		btiC     = 0xd503245f
	)
	word := func(at uint64) uint32 {
		c := NewCursor(plt.Data(), false) // instructions are always little-endian
		c.MoveTo(at)
		return c.U32()
	}
	at := offset &^ 3
	if word(at) == btiC {
		at += 4
	}
	for range maxWords {
		if adrp, ldr := word(at), word(at+4); adrp&0x9f00001f == 0x90000010 && ldr&0xffc003ff == 0xf9400211 {
			pages := int64(int32(adrp>>5<<13|adrp>>29&3<<11) >> 11)
			slot = (plt.Addr+at)&^0xfff + uint64(pages<<12) + uint64(ldr>>10&0xfff)*8
			if word(at-4) == btiC {
				at -= 4
			}
			return at, slot
		}
		at -= 4
	}
	return 0, 0
}
