package objfile

import (
	"bytes"
	"sort"
	"sync"
	"sync/atomic"
)

// The magic numbers of the table layouts of Go 1.18 and of Go 1.20 onward.
const (
	go118Magic = 0xfffffff0
	go120Magic = 0xfffffff1
)

// Positions of words in the runtime's moduledata structure.
const (
	moduleNames  = 1
	moduleMaxPC  = 21
	moduleText   = 22
	moduleGoFunc = 40 // two less before Go 1.20
	moduleWords  = 48
)

// A GoTable is the table that the Go runtime uses for its own tracebacks
// (pclntab). Stripping a binary does not remove it.
type GoTable struct {
	file      *File
	magic     uint32
	quantum   uint32 // the unit of pc steps
	text      uint64 // the address that function entries count from
	funcNames []byte
	unitFiles []byte
	fileNames []byte
	pcValues  []byte
	funcs     []byte
	funcData  func() []byte
	entries   []uint32 // sorted, with the end of the last function appended
	decoded   []atomic.Pointer[GoFunc]
}

// GoTable returns the file's Go table, or nil if it has none from Go 1.18 or later.
func (f *File) GoTable() *GoTable { return f.goTable() }

func (f *File) findGoTable() *GoTable {
	for _, name := range []string{".gopclntab", ".data.rel.ro.gopclntab"} {
		if s := f.Section(name); s != nil {
			return f.newGoTable(s.Data(), s.Addr)
		}
	}
	// An external linker may have merged the table into another section.
	merged := f.Section(".data.rel.ro")
	if merged == nil || f.Section(".go.buildinfo") == nil {
		return nil
	}
	const maxTries = 8
	data := merged.Data()
	for at, tries := 0, 0; at+8 <= len(data) && tries < maxTries; at += f.WordSize {
		if f.isGoHeader(data[at:]) {
			if t := f.newGoTable(data[at:], merged.Addr+uint64(at)); t != nil {
				return t
			}
			tries++
		}
	}
	return nil
}

func (f *File) isGoHeader(data []byte) bool {
	c := f.Cursor(data)
	magic := c.U32()
	return (magic == go118Magic || magic == go120Magic) && c.U16() == 0 &&
		bytes.IndexByte([]byte{1, 2, 4}, c.U8()) >= 0 && int(c.U8()) == f.WordSize
}

func (f *File) newGoTable(data []byte, addr uint64) *GoTable {
	if !f.isGoHeader(data) {
		return nil
	}
	c := f.Cursor(data)
	t := &GoTable{file: f, magic: c.U32(), quantum: uint32(data[6])}
	c.MoveTo(8)
	count := c.Uint(f.WordSize)
	c.Skip(2 * uint64(f.WordSize)) // number of files, text start
	for _, part := range []*[]byte{&t.funcNames, &t.unitFiles, &t.fileNames, &t.pcValues, &t.funcs} {
		*part = data[min(c.Uint(f.WordSize), uint64(len(data))):]
	}
	if c.Failed() || count >= uint64(len(t.funcs))/8 {
		return nil
	}
	t.entries = make([]uint32, count+1)
	t.decoded = make([]atomic.Pointer[GoFunc], count)
	for i := range t.entries {
		t.entries[i] = t.u32(t.funcs, 8*uint64(i))
	}

	module := f.goModule(addr, addr+uint64(len(data)-len(t.funcNames)))
	// The ends differ if a linker moved parts of the text apart, which would
	// shift every name.
	if module == nil || module[moduleMaxPC] != module[moduleText]+uint64(t.entries[count]) {
		return nil
	}
	t.text = module[moduleText]
	t.funcData = sync.OnceValue(func() []byte { return t.findFuncData(module, data, addr) })
	return t
}

// goModule finds the runtime's moduledata, which starts with pointers to the
// table's header and to its function names.
func (f *File) goModule(header, names uint64) []uint64 {
	for _, name := range []string{".go.module", ".noptrdata", ".data"} {
		words := f.pointers(f.Section(name))
		for i := 0; i+moduleWords <= len(words); i++ {
			if words[i] == header && words[i+moduleNames] == names {
				return append([]uint64(nil), words[i:i+moduleWords]...)
			}
		}
	}
	return nil
}

// findFuncData returns the bytes from the symbol go:func.* on, where inline
// trees are kept.
func (t *GoTable) findFuncData(module []uint64, table []byte, tableAddr uint64) []byte {
	// Since Go 1.26 they are part of the table, which identifies the pointer
	// wherever later versions move it.
	if t.file.Section(".go.module") != nil {
		for _, addr := range module[moduleGoFunc:] {
			if addr-tableAddr < uint64(len(table)) {
				return table[addr-tableAddr:]
			}
		}
	}
	addr := module[moduleGoFunc]
	if t.magic == go118Magic {
		addr = module[moduleGoFunc-2]
	}
	for _, s := range t.file.Sections {
		if s.Addr != 0 && addr-s.Addr < s.Size {
			return s.Range(addr-s.Addr, s.Size)
		}
	}
	return nil
}

func (t *GoTable) u32(data []byte, offset uint64) uint32 {
	c := t.file.Cursor(data)
	c.MoveTo(offset)
	return c.U32()
}

// Func returns the function at a virtual address, or nil. The padding after a
// function counts as part of it here, but has no frame size and no frames.
func (t *GoTable) Func(addr uint64) *GoFunc {
	pc := addr - t.text
	if pc < uint64(t.entries[0]) || pc >= uint64(t.entries[len(t.decoded)]) {
		return nil
	}
	i := sort.Search(len(t.decoded)-1, func(i int) bool { return uint64(t.entries[i+1]) > pc })
	fn := t.decoded[i].Load()
	if fn == nil {
		fn = t.decodeFunc(i)
		t.decoded[i].Store(fn)
	}
	return fn
}
