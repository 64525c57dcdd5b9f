package objfile

import (
	"math"
	"slices"
	"sync"
)

// MaxInlineDepth bounds the frames of one address. Real code stays under 100.
const MaxInlineDepth = 512

// A Frame is one function, inlined or not, at an address.
type Frame struct {
	Name       string // as people read it
	SystemName string // as the linker knows it
	File       string
	Line       int // of the address in the innermost frame, of the call in the others
	StartLine  int // where the function's definition starts
}

// A GoFunc is one function of a GoTable.
type GoFunc struct {
	Name  string
	Entry uint64
	// TopFrame marks a function, such as runtime.goexit, that has no caller.
	TopFrame bool
	// WritesSP marks a function that switches stacks, so that its frame size
	// may not lead to its caller.
	WritesSP bool
	Assembly bool

	table      *GoTable
	startLine  int
	unit       uint32 // the index of the unit's first file
	inlineTree uint32 // an offset into the table's function data

	// Offsets of the pc-value tables; zero for none.
	spTable, fileTable, lineTable, inlineTable uint32

	decodeOnce             sync.Once
	files, lines, inlining pcRuns
}

func (t *GoTable) decodeFunc(index int) *GoFunc {
	const (
		flagTopFrame       = 1
		flagWritesSP       = 2
		flagAssembly       = 4
		pcDataInlineIndex  = 2
		funcDataInlineTree = 3
	)
	c := t.file.Cursor(t.funcs)
	c.MoveTo(uint64(t.u32(t.funcs, 8*uint64(index)+4)) + 4)
	fn := &GoFunc{table: t, Entry: t.text + uint64(t.entries[index]), inlineTree: math.MaxUint32}
	fn.Name = StringAt(t.funcNames, uint64(c.U32()))
	c.Skip(8) // argument size, deferreturn
	fn.spTable, fn.fileTable, fn.lineTable = c.U32(), c.U32(), c.U32()
	pcDataCount := uint64(c.U32())
	fn.unit = c.U32()
	if t.magic != go118Magic {
		fn.startLine = int(int32(c.U32()))
	}
	c.Skip(1) // function ID
	flags := c.U8()
	fn.TopFrame, fn.WritesSP, fn.Assembly = flags&flagTopFrame != 0, flags&flagWritesSP != 0, flags&flagAssembly != 0
	c.Skip(1)
	funcDataCount := uint64(c.U8())
	pcData, funcData := c.Bytes(4*pcDataCount), c.Bytes(4*funcDataCount)
	if len(funcData) > 4*funcDataInlineTree {
		fn.inlineTable = t.u32(pcData, 4*pcDataInlineIndex)
		fn.inlineTree = t.u32(funcData, 4*funcDataInlineTree)
	}
	return fn
}

// FrameSize returns how far the stack pointer at addr lies below its value at
// the function's entry. On x86-64 the return address is at SP+size; on arm64
// it is at SP, or still in the link register while size is zero.
func (fn *GoFunc) FrameSize(addr uint64) (size int, ok bool) {
	for run := range fn.runs(fn.spTable) {
		if addr-fn.Entry < uint64(run.end) {
			return int(run.value), run.value >= 0
		}
	}
	return 0, false
}

// AppendFrames appends the frames at addr, innermost first.
func (fn *GoFunc) AppendFrames(frames []Frame, addr uint64) []Frame {
	fn.decodeOnce.Do(func() {
		// Lines come last: if the budget ends before them, there are no frames.
		fn.files, fn.inlining, fn.lines = fn.collect(fn.fileTable), fn.collect(fn.inlineTable), fn.collect(fn.lineTable)
	})
	pc := uint32(addr - fn.Entry)
	if len(fn.lines) == 0 || pc >= fn.lines[len(fn.lines)-1].end {
		return frames
	}
	for range MaxInlineDepth {
		name, startLine, callPC := fn.inlinedCall(fn.inlining.at(pc))
		if name == "" {
			break
		}
		frames = append(frames, fn.frame(name, startLine, pc))
		pc = callPC
	}
	return append(frames, fn.frame(fn.Name, fn.startLine, pc))
}

func (fn *GoFunc) frame(name string, startLine int, pc uint32) Frame {
	frame := Frame{Name: name, SystemName: name, StartLine: startLine, Line: int(max(fn.lines.at(pc), 0))}
	if t, file := fn.table, fn.files.at(pc); file >= 0 {
		frame.File = StringAt(t.fileNames, uint64(t.u32(t.unitFiles, 4*(uint64(fn.unit)+uint64(file)))))
	}
	return frame
}

// inlinedCall reads a node of the inline tree: the function that was inlined,
// and an instruction whose position is that of the call.
func (fn *GoFunc) inlinedCall(index int32) (name string, startLine int, callPC uint32) {
	if index < 0 || fn.inlineTree == math.MaxUint32 {
		return "", 0, 0
	}
	t := fn.table
	size, nameAt := uint64(16), uint64(4)
	if t.magic == go118Magic {
		size, nameAt = 20, 12
	}
	c := t.file.Cursor(t.funcData())
	c.MoveTo(uint64(fn.inlineTree) + uint64(index)*size + nameAt)
	nameOffset, callPC := c.U32(), c.U32()
	if t.magic != go118Magic {
		startLine = int(int32(c.U32()))
	}
	if c.Failed() {
		return "", 0, 0
	}
	return StringAt(t.funcNames, uint64(nameOffset)), startLine, callPC
}

// A pcRun gives the value that holds from the previous run's end to its own.
type pcRun struct {
	end   uint32 // from the function's entry
	value int32
}

type pcRuns []pcRun

// at returns the value at pc, or -1.
func (runs pcRuns) at(pc uint32) int32 {
	low, high := 0, len(runs)
	for low < high {
		if middle := (low + high) / 2; runs[middle].end <= pc {
			low = middle + 1
		} else {
			high = middle
		}
	}
	if low == len(runs) {
		return -1
	}
	return runs[low].value
}

func (fn *GoFunc) collect(table uint32) pcRuns {
	const runSize = 8
	memory := &fn.table.file.memory
	if !memory.Spend(0) {
		return nil
	}
	runs := make(pcRuns, 0, 512)
	for run := range fn.runs(table) {
		runs = append(runs, run)
	}
	memory.Spend(runSize * uint64(len(runs)))
	return slices.Clone(runs)
}

// runs decodes a pc-value table: pairs of a zigzag value step and a pc step.
func (fn *GoFunc) runs(table uint32) func(yield func(pcRun) bool) {
	return func(yield func(pcRun) bool) {
		const maxRuns = 1 << 20
		if table == 0 {
			return
		}
		c := fn.table.file.Cursor(fn.table.pcValues)
		c.MoveTo(uint64(table))
		run := pcRun{value: -1}
		for i := range maxRuns {
			step := uint32(c.ULEB())
			if step == 0 && i > 0 {
				return
			}
			run.value += int32(step>>1) ^ -int32(step&1)
			run.end += uint32(c.ULEB()) * fn.table.quantum
			if c.Failed() || !yield(run) {
				return
			}
		}
	}
}
