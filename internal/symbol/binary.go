package symbol

import (
	"sync"
	"sync/atomic"

	"gperf/internal/objfile"
)

// A Frame is one function, inlined or not, at an address.
type Frame = objfile.Frame

// A Symbol is what is known about an address.
type Symbol struct {
	// Frames lists the innermost function first; it is empty for no name.
	// The caller must not change it.
	Frames []Frame
	// Offset counts from the start of the outermost function's symbol. It is
	// -1 for a caller that was stepped back from its function's first byte.
	Offset uint64
	// Address is the virtual address within a file or the vDSO, and the
	// run-time address otherwise. If the file is missing, it is the offset.
	Address uint64
}

// A source names the offsets of one binary.
type source interface {
	lookup(offset uint64) Symbol
}

// A Binary is a file, or another body of code, that a recording refers to.
// It is safe for concurrent use, and reads nothing until it is asked.
type Binary struct {
	Ref Ref

	store   *Store
	hold    hold
	jitDump atomic.Pointer[Binary] // for JIT, the process's jitdump file

	storedOnce sync.Once
	stored     *storedBinary

	loadOnce sync.Once
	source   source // nil if there are no names at all
	problem  string
}

// load finds the binary's names on this machine.
func (b *Binary) load() source {
	b.loadOnce.Do(func() {
		if stored := b.storedNames(); stored != nil && stored.final {
			return
		}
		switch b.Ref.Kind {
		case File:
			b.source, b.problem = b.loadFile()
		case VDSO:
			b.source, b.problem = b.loadVDSO()
		case Kernel:
			b.source, b.problem = b.loadKernel()
		case Module:
			b.source, b.problem = b.loadModule()
		case BPF:
			b.source = b.loadBPF()
		case JIT:
			b.source, b.problem = b.loadJIT()
		}
	})
	return b.source
}

// storedNames returns what the recording itself holds, or nil.
func (b *Binary) storedNames() *storedBinary {
	b.storedOnce.Do(func() { b.stored = b.store.stored()[b.Ref] })
	return b.stored
}

// Lookup names an offset; see [Kind] for what offsets are. A return address
// must already have been stepped back into its call instruction.
func (b *Binary) Lookup(offset uint64) Symbol {
	symbol, ok := b.storedNames().lookup(offset)
	if !ok {
		if source := b.load(); source != nil {
			if symbol = source.lookup(offset); b.Ref.Kind == Kernel || b.Ref.Kind == Module {
				symbol = skipPadding(source, offset, symbol)
			}
		}
		if len(symbol.Frames) == 0 {
			if listed, ok := b.lookupSimpleperf(offset); ok {
				symbol = listed
			}
		}
		if symbol.Address == 0 {
			symbol.Address = offset
		}
	}
	if n := len(symbol.Frames); n > 0 && b.store.options.NoInline {
		if outer := symbol.Frames[n-1]; n > 1 || outer.File != "" || outer.Line != 0 || outer.StartLine != 0 {
			symbol.Frames = []Frame{{Name: outer.Name, SystemName: outer.SystemName}}
		}
	}
	return symbol
}

// Problem says why addresses may have no name, and what would help. It does
// not repeat the binary's path, and is empty if nothing is known to be wrong.
func (b *Binary) Problem() string {
	if stored := b.storedNames(); stored != nil {
		return stored.problem
	}
	if b.load(); b.problem != "" && len(b.simpleperfFiles()) > 0 {
		return "the recording names only part of it, and " + b.problem
	}
	return b.problem
}

// Object returns the file or vDSO that was recorded, and its separate debug
// file. Either is nil if it was not found or cannot be trusted.
func (b *Binary) Object() (object, debug *objfile.File) {
	if b.Ref.Kind != File && b.Ref.Kind != VDSO {
		return nil, nil
	}
	if image, ok := b.load().(*image); ok {
		return image.object, image.debug
	}
	return nil, nil
}

// Path returns the binary's name as perf shows it.
func (b *Binary) Path() string {
	switch b.Ref.Kind {
	case Kernel:
		return kernelPath
	case JIT:
		return "/tmp/" + perfMapName(b.Ref.PID)
	default:
		return b.Ref.Path
	}
}

// BuildID returns the build ID that was recorded or, failing that, the one of
// the binary that lends the names. It returns nil if there is neither.
func (b *Binary) BuildID() []byte {
	if id := b.recordedID(); id != "" {
		return []byte(id)
	}
	if stored := b.storedNames(); stored != nil {
		return stored.buildID
	}
	switch object, _ := b.Object(); {
	case object != nil:
		return object.BuildID()
	case b.store.options.Live && b.Ref.Kind == Kernel:
		return b.store.running().kernelID
	case b.store.options.Live && b.Ref.Kind == Module:
		return LoadedModuleID(ModuleName(b.Ref.Path))
	}
	return nil
}

// recordedID returns the recording's build ID for the binary, or "" if it has
// none or several.
func (b *Binary) recordedID() string {
	if b.Ref.BuildID != "" {
		return b.Ref.BuildID
	}
	path := b.Path()
	if b.Ref.Low && is64Bit(b.store.features.Arch) {
		path = "[vdso32]"
	}
	if ids := b.store.listedIDs(path); len(ids) == 1 {
		return ids[0]
	}
	return ""
}
