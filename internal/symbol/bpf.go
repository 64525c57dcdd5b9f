package symbol

import (
	"encoding/hex"
	"strings"

	"gperf/format"
	"gperf/internal/objfile"
)

// A bpfFunction is one subprogram of a recorded BPF program.
type bpfFunction struct {
	program *format.BPFProgram
	index   int
	strings []byte // of the program's BTF
}

// bpfCode names the code of one KSYMBOL record.
type bpfCode struct {
	ref      Ref
	function bpfFunction // without a program if it has no line information
}

// indexBPF lists subprograms by address, which a later program may have reused.
func (s *Store) indexBPF() map[uint64][]bpfFunction {
	btfs := make(map[uint32][]byte)
	for _, btf := range s.features.BTFs {
		btfs[btf.ID] = btfStrings(btf.Data)
	}
	index := make(map[uint64][]bpfFunction)
	for i := range s.features.BPFPrograms {
		program := &s.features.BPFPrograms[i]
		for j, addr := range program.Addresses {
			index[addr] = append(index[addr], bpfFunction{program, j, btfs[program.BTFID]})
		}
	}
	return index
}

func btfStrings(btf []byte) []byte {
	const magic = 0xeb9f
	c := objfile.NewCursor(btf, len(btf) > 0 && btf[0] == magic>>8)
	if c.U16() != magic {
		return nil
	}
	c.Skip(2) // version, flags
	headerSize := uint64(c.U32())
	c.Skip(8) // the types
	offset, size := uint64(c.U32()), uint64(c.U32())
	c.MoveTo(headerSize + offset)
	return c.Bytes(size)
}

func (b *Binary) loadBPF() source {
	code := &bpfCode{ref: b.Ref}
	for _, f := range b.store.bpfCode()[b.Ref.Start] {
		// The symbol holds a hash of the instructions. Kernels disagree on
		// whether a subprogram has its own.
		tags := [][8]byte{f.program.Tag}
		if f.index < len(f.program.Tags) {
			tags = append(tags, f.program.Tags[f.index])
		}
		for _, tag := range tags {
			if strings.HasPrefix(b.Ref.Path, "bpf_prog_"+hex.EncodeToString(tag[:])) {
				code.function = f
			}
		}
	}
	return code
}

func (c *bpfCode) lookup(addr uint64) Symbol {
	if addr-c.ref.Start >= c.ref.Size || c.ref.Path == "" {
		return Symbol{}
	}
	frame := Frame{Name: c.ref.Path, SystemName: c.ref.Path}
	if p := c.function.program; p != nil {
		for i, start := range p.LineAddresses[:min(len(p.LineAddresses), len(p.Lines))] {
			if start < c.ref.Start || start > addr {
				continue
			}
			frame.File = objfile.StringAt(c.function.strings, uint64(p.Lines[i].File))
			frame.Line = int(p.Lines[i].LineColumn >> 10)
			if start == c.ref.Start {
				frame.StartLine = frame.Line
			}
		}
	}
	return Symbol{Frames: []Frame{frame}, Offset: addr - c.ref.Start, Address: addr}
}
