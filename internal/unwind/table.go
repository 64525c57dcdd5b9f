package unwind

import (
	"debug/elf"
	"hash/maphash"
	"sync"

	"gperf/internal/objfile"
)

// A Table is what one binary says about its frames. It reads nothing until an
// address is looked up, and is safe for concurrent use.
type Table struct {
	object   *objfile.File
	arch     Arch
	hash     uint64
	sections [2]func() *frameSection // in order of preference
}

// NewTable returns the table of a binary and its separate debug file. Either
// may be nil. The result is nil, which is a valid Table that knows nothing,
// without the binary itself or for an architecture that is not unwound.
func NewTable(object, debug *objfile.File) *Table {
	if object == nil || object.WordSize != 8 || object.BigEndian {
		return nil
	}
	t := &Table{object: object, hash: maphash.Comparable(maphash.MakeSeed(), object)}
	switch object.Machine {
	case elf.EM_X86_64:
		t.arch = AMD64
	case elf.EM_AARCH64:
		t.arch = ARM64
	default:
		return nil
	}
	t.sections[0] = sync.OnceValue(func() *frameSection { return loadEHFrame(object) })
	t.sections[1] = sync.OnceValue(func() *frameSection { return loadDebugFrame(object, debug) })
	return t
}

// rule works out the rule for a frame at a file offset. If returning, the
// offset is one byte before a return address.
func (t *Table) rule(in *interpreter, offset uint64, returning bool) rule {
	addr, ok := t.object.Address(offset)
	if !ok {
		return framePointerRule(t.arch, undescribed)
	}
	if functions := t.object.GoTable(); functions != nil {
		if fn := functions.Func(addr); fn != nil {
			if r, ok := goRule(t.arch, fn, addr, returning); ok {
				return r
			}
		}
	}
	for _, load := range t.sections {
		section := load()
		if f, ok := section.find(addr); ok {
			return t.describedRule(in, section, f, addr)
		}
	}
	return t.inferRule(addr, returning)
}

// describedRule runs an FDE, and corrects the one for glibc's lazy-binding
// resolver on arm64. That leaves out the pair which the PLT pushed, and so from
// its second instruction on has the return address above the frame.
func (t *Table) describedRule(in *interpreter, section *frameSection, f fde, addr uint64) rule {
	r, above := in.rule(section, f, addr, t.arch), locate(atCFA, 0, 8)
	switch {
	case t.arch != ARM64:
	case addr == f.start && in.rule(section, f, addr+4, ARM64).returnAddress == above:
		return entryRule(ARM64, 16)
	case r.returnAddress == above && r.cfa.offset < 0: // the pair is popped
		return entryRule(ARM64, 0)
	case r.returnAddress == above:
		r.cfa.offset, r.returnAddress.offset = r.cfa.offset+16, -8
		r.saved = [registerCount]location{} // it keeps only arguments
	}
	return r
}
