// Package debuginfo finds the inline frames and source lines of addresses in
// DWARF, versions 2 to 5.
//
// Work follows what is asked for: a unit is read when an address first falls
// in it, and a function's inline tree when an address first falls in that.
// Damage costs the frames of the damaged unit and is otherwise silent.
package debuginfo

import (
	"debug/elf"
	"math"
	"sync"

	"gperf/internal/objfile"
)

// Sources finds the other files that debug information can be spread over.
// Each function returns nil if there is no such file.
type Sources struct {
	// Supplement returns the file into which dwz moved shared entries.
	Supplement func() *objfile.File
	// Package returns the .dwp file.
	Package func() *objfile.File
	// Split returns the paths at which a unit's .dwo file may be.
	Split func(buildDir, name string) []string
}

// The work that the files may cause. Reading all of a compressed one takes
// about ten times its size.
const freeWork, workPerByte = 128 << 20, 128

// Data is the debug information of one binary. It is safe for concurrent use.
type Data struct {
	main    *container
	sources Sources
	pkg     func() *container
	// codeStart and codeEnd bound the code. Linkers leave the entries of
	// discarded functions in place, with addresses outside these bounds.
	codeStart, codeEnd uint64
	// work counts bytes, scanned or kept, for all that entries can share.
	work objfile.Budget

	listed   func() unitIndex // the units that .debug_aranges covers
	unlisted func() unitIndex // the others, found by reading every header
}

// New returns the debug information in f, or nil if it has none.
func New(f *objfile.File, sources Sources) *Data {
	// In an object that is not linked, every offset still awaits relocation.
	if f.Section(".debug_info") == nil || f.Type == elf.ET_REL {
		return nil
	}
	d := &Data{sources: sources, codeStart: math.MaxUint64}
	d.work.Grant(freeWork)
	for _, s := range f.Sections {
		if s.Flags&elf.SHF_EXECINSTR != 0 {
			d.codeStart, d.codeEnd = min(d.codeStart, max(s.Addr, 2)), max(d.codeEnd, s.Addr+s.Size)
		}
	}
	// The first lookup needs these once it has got far enough into .debug_info.
	for _, name := range []string{".debug_line", ".debug_abbrev", ".debug_str", ".debug_rnglists"} {
		f.Section(name).Prefetch()
	}
	d.main = d.newContainer(f, "")
	d.main.supplement = sync.OnceValue(func() *container { return d.newContainer(sources.Supplement(), "") })
	d.pkg = sync.OnceValue(func() *container { return d.newContainer(sources.Package(), splitSuffix) })
	d.listed, d.unlisted = sync.OnceValue(d.readAddressRanges), sync.OnceValue(d.scanUnits)
	return d
}

func (d *Data) isCode(start, end uint64) bool {
	return start >= d.codeStart && start < d.codeEnd && end > start
}

// AppendFrames appends the frames at a virtual address, innermost first, with
// Name left empty. The last is that of the function that was really called;
// it has no SystemName either if only a line is known. start is where the
// piece of that function which holds addr begins.
func (d *Data) AppendFrames(frames []objfile.Frame, addr uint64) (_ []objfile.Frame, start uint64) {
	u := d.unitAt(addr)
	if u == nil {
		return frames, 0
	}
	code := u.code()
	file, line := code.lines.find(addr)
	span := code.functions.Find(addr)
	if span == nil {
		if line == 0 {
			return frames, 0
		}
		return append(frames, objfile.Frame{File: file, Line: line}), 0
	}
	for call := span.Value.innermost(code.owner, addr); call != nil; call = call.caller {
		origin := call.declaration(code.owner)
		if origin.name != "" || call.caller == nil {
			frames = append(frames, objfile.Frame{SystemName: origin.name, File: file, Line: line, StartLine: origin.line})
		}
		file, line = code.lines.fileName(call.file), int(uint32(call.line))
	}
	return frames, span.Start
}
