package symbol

import (
	"slices"
	"sync"

	"gperf/internal/objfile"
	"gperf/internal/objfile/debuginfo"
)

// An image names the addresses of an ELF binary whose identity is settled.
type image struct {
	object, debug *objfile.File // at least one is set
	names         *demangler
	symbols       func() *objfile.SymbolTable
	dwarf         func() *debuginfo.Data
}

// imageOf combines a binary with its debug file. path is where the binary
// was when it was recorded.
func (s *Store) imageOf(object, debug *objfile.File, path string) *image {
	key := imageKey{object, debug, path}
	s.library.mu.Lock()
	defer s.library.mu.Unlock()
	if known := s.images[key]; known != nil {
		return known
	}
	im := &image{object: object, debug: debug, names: &s.names}
	s.images[key] = im
	im.symbols = sync.OnceValue(func() *objfile.SymbolTable {
		full := im.having(".symtab")
		if full == nil && object != nil {
			full = object.MiniDebugInfo()
		}
		if full == object {
			full = nil
		}
		return objfile.NewSymbolTable(s.names.display, full, object)
	})
	im.dwarf = sync.OnceValue(func() *debuginfo.Data {
		f := im.having(".debug_info")
		if f == nil || s.options.NoInline {
			return nil
		}
		return debuginfo.New(f, s.dwarfSources(f, path))
	})
	return im
}

// having returns the file that has a section, or nil.
func (im *image) having(section string) *objfile.File {
	for _, f := range []*objfile.File{im.debug, im.object} {
		if f != nil && f.Section(section) != nil {
			return f
		}
	}
	return nil
}

// stripped reports whether the names of local functions are missing.
func (im *image) stripped() bool {
	return im.having(".symtab") == nil && im.having(".gnu_debugdata") == nil && im.having(".gopclntab") == nil
}

func (im *image) lookup(offset uint64) Symbol {
	layout := im.object
	if layout == nil {
		layout = im.debug
	}
	addr, ok := layout.Address(offset)
	if !ok {
		return Symbol{}
	}
	return im.lookupAddress(addr)
}

func (im *image) lookupAddress(addr uint64) Symbol {
	if im.object != nil {
		if symbol, ok := im.lookupGo(addr); ok {
			return symbol
		}
		if stub, ok := im.object.Stub(addr); ok {
			return im.nameStub(stub, addr)
		}
	}

	frames := make([]Frame, 0, 16)
	entry, named := im.symbols().Find(addr)
	if dwarf := im.dwarf(); dwarf != nil {
		var start uint64
		if frames, start = dwarf.AppendFrames(frames, addr); !named {
			entry.Start = start
		}
	}
	// The symbol table has the last word on the outermost name: it tells
	// clones and cold parts apart, and it is what perf shows.
	if named {
		if len(frames) == 0 {
			frames = append(frames, Frame{})
		}
		frames[len(frames)-1].SystemName = entry.Name
	}
	if len(frames) == 0 || frames[len(frames)-1].SystemName == "" {
		return Symbol{Address: addr}
	}
	for i := range frames {
		frames[i].Name = im.names.display(frames[i].SystemName)
	}
	return Symbol{Frames: slices.Clone(frames), Offset: addr - entry.Start, Address: addr}
}

func (im *image) lookupGo(addr uint64) (Symbol, bool) {
	table := im.object.GoTable()
	if table == nil {
		return Symbol{}, false
	}
	fn := table.Func(addr)
	if fn == nil {
		return Symbol{}, false
	}
	frames := fn.AppendFrames(make([]Frame, 0, 16), addr)
	// The symbol table, and so perf, has a suffix on most assembly functions.
	if len(frames) == 1 && fn.Assembly && im.having(".symtab") != nil {
		if entry, _ := im.symbols().Find(addr); entry.Name == fn.Name+".abi0" {
			frames[0].SystemName = entry.Name
		}
	}
	return Symbol{Frames: slices.Clone(frames), Offset: addr - fn.Entry, Address: addr}, len(frames) > 0
}

func (im *image) nameStub(stub objfile.Stub, addr uint64) Symbol {
	if stub.Resolver != 0 {
		if resolver, ok := im.symbols().Find(stub.Resolver); ok && resolver.Start == stub.Resolver {
			stub.Target = resolver.Name
		}
	}
	if stub.Target == "" {
		return Symbol{Address: addr}
	}
	return Symbol{Frames: im.names.named(stub.Target + "@plt"), Offset: addr - stub.Start, Address: addr}
}
