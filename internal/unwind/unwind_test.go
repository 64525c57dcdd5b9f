package unwind

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"slices"
	"testing"

	"gperf/internal/objfile"
)

// A toy binary is mapped at its file offsets and has .debug_frame only.
const (
	toyText = 0x1000
	toySize = 0x1000
	toySP   = 0x7000_0000
)

type toy struct{ table *Table }

func (s toy) Code(addr uint64) (*Table, uint64, bool) { return s.table, addr, addr-toyText < toySize }

func encode(values ...any) []byte {
	var out []byte
	for _, value := range values {
		out, _ = binary.Append(out, binary.LittleEndian, value)
	}
	return out
}

func newToy(t testing.TB, machine elf.Machine, section string, frames, code []byte) toy {
	names := "\x00.shstrtab\x00" + section + "\x00"
	image := encode(elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Machine: uint16(machine),
		Phoff: 64, Phentsize: 56, Phnum: 1, Shoff: 120, Shentsize: 64, Shnum: 3, Shstrndx: 1,
	},
		elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_X), Filesz: toyText + toySize},
		elf.Section64{},
		elf.Section64{Name: 1, Type: uint32(elf.SHT_STRTAB), Off: 312, Size: uint64(len(names))},
		elf.Section64{Name: 11, Type: uint32(elf.SHT_PROGBITS), Off: toyText + toySize, Size: uint64(len(frames))},
		[]byte(names))
	image = append(image, make([]byte, toyText+toySize-len(image))...)
	copy(image[toyText:], code)
	image = append(image, frames...)
	file, err := objfile.New("toy", bytes.NewReader(image), int64(len(image)))
	if err != nil {
		t.Fatal(err)
	}
	return toy{NewTable(file, nil)}
}

// debugFrame describes one function of 0x100 bytes for each program.
func debugFrame(arch Arch, programs ...[]byte) []byte {
	common := []byte{0xff, 0xff, 0xff, 0xff, 1, 0, 1, 0x78, amd64PC, cfaDefine, amd64SP, 8, cfaOffset | amd64PC, 1}
	if arch == ARM64 {
		common = append(common[:8], arm64LR, cfaDefine, arm64SP, 0)
	}
	section := encode(uint32(len(common)), common)
	for i, program := range programs {
		section = append(section, encode(uint32(20+len(program)), uint32(0), uint64(toyText+0x100*i), uint64(0x100), program)...)
	}
	return section
}

func toySample(arch Arch, pc, fp, lr uint64, stack ...uint64) *Sample {
	s := &Sample{Arch: arch, RegisterMask: 7 << 6, Registers: []uint64{fp, toySP, pc}, Stack: encode(stack)}
	if arch == ARM64 {
		s.RegisterMask, s.Registers = 15<<29, []uint64{fp, lr, toySP, pc}
	}
	return s
}

func addresses(frames []Frame) (list []uint64) {
	for _, frame := range frames {
		list = append(list, frame.Address)
	}
	return list
}

func withChain(s *Sample, chain ...uint64) *Sample {
	s.Chain = chain
	return s
}

func TestWalk(t *testing.T) {
	const (
		leaf, linked, bottom, endless, bare = 0x1010, 0x1110, 0x1210, 0x1310, 0x1810
		signature                           = 0x002d << 48
	)
	code := make([]byte, toySize)
	code[linked-5-toyText] = 0xe8 // a call; none precedes the other addresses
	amd64 := newToy(t, elf.EM_X86_64, ".debug_frame", debugFrame(AMD64,
		nil,
		[]byte{cfaDefine, amd64FP, 16, cfaOffset | amd64FP, 2},
		[]byte{cfaUndefined, amd64PC},
		[]byte{cfaDefineExpression, 3, opSkip, 0xfd, 0xff},
	), code)
	code = make([]byte, toySize)
	copy(code[linked-4-toyText:], encode(uint32(0x94000000)))          // bl
	copy(code[0x900:], encode(uint32(0xd2801168), uint32(0xd4000001))) // rt_sigreturn
	arm64 := newToy(t, elf.EM_AARCH64, ".debug_frame", debugFrame(ARM64,
		nil,
		[]byte{cfaToggleSigning, cfaDefineOffset, 32, cfaOffset | arm64FP, 4, cfaOffset | arm64LR, 3},
		[]byte{cfaUndefined, arm64LR},
	), code)
	signalFrame := make([]uint64, 80)
	signalFrame[39+arm64LR], signalFrame[39+arm64SP], signalFrame[39+arm64PC] = bottom, toySP+600, 0x1000

	for _, c := range []struct {
		name     string
		space    toy
		sample   *Sample
		want     []uint64
		complete bool
	}{
		{"whole", amd64, toySample(AMD64, leaf, toySP+8, 0, linked, 0, bottom), []uint64{leaf, linked, bottom}, true},
		{"copy ends", amd64, toySample(AMD64, leaf, toySP+8, 0, linked, 0), []uint64{leaf, linked}, false},
		{"unmapped caller", amd64, toySample(AMD64, leaf, 0, 0, 0x9999), []uint64{leaf}, false},
		{"endless expression", amd64, toySample(AMD64, endless, 0, 0, bottom), []uint64{endless}, false},
		{"frame pointer loops", amd64, toySample(AMD64, linked, toySP, 0, toySP, linked), []uint64{linked, linked}, false},
		{"guess follows a call", amd64, toySample(AMD64, bare, toySP, 0, toySP+16, linked, 0, bottom), []uint64{bare, linked, bottom}, true},
		{"guess follows no call", amd64, toySample(AMD64, bare, toySP, 0, 0, leaf, bottom), []uint64{bare}, false},
		{"zero is not the bottom by itself", amd64, toySample(AMD64, bare, 0, 0, bottom), []uint64{bare}, false},
		{"no binary", toy{}, toySample(AMD64, bare, toySP, 0, 0, leaf), []uint64{bare, leaf}, true},
		{"chain continues", amd64, withChain(toySample(AMD64, leaf, toySP+64, 0, linked), leaf, linked, bottom),
			[]uint64{leaf, linked, linked, bottom}, true},
		{"chain stops at a function without a frame pointer", amd64, withChain(toySample(AMD64, linked, toySP+64, 0), linked, leaf, bottom),
			[]uint64{linked, leaf}, false},
		{"chain did not pass this frame", amd64, withChain(toySample(AMD64, leaf, toySP+64, 0, leaf), leaf, linked, bottom),
			[]uint64{leaf, leaf}, false},
		{"other architecture", amd64, &Sample{Chain: []uint64{1, 2}}, []uint64{1, 2}, false},
		{"signed return address", arm64, toySample(ARM64, leaf, toySP, linked|signature, 0, bottom|signature|1<<40), []uint64{leaf, linked, bottom}, true},
		{"link register is stale after a call", arm64, toySample(ARM64, leaf, 0, leaf), []uint64{leaf, leaf}, false},
		{"frame of unknown size", arm64, toySample(ARM64, bare, toySP, 0, toySP+48, linked, 0, 0, 0, 0, 0, bottom), []uint64{bare, linked, bottom}, true},
		{"undescribed signal frame", arm64, toySample(ARM64, leaf, 0, 0x1900, signalFrame...), []uint64{leaf, 0x1900, 0x1000, bottom}, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			u := New()
			frames, complete := u.Walk(nil, c.sample, c.space)
			if got := addresses(frames); !slices.Equal(got, c.want) || complete != c.complete {
				t.Errorf("got %#x, %v; want %#x, %v", got, complete, c.want, c.complete)
			}
			if n := testing.AllocsPerRun(3, func() { u.Walk(frames[:0], c.sample, c.space) }); n != 0 {
				t.Errorf("a repeated walk allocates %v times", n)
			}
		})
	}
}

func TestExpressions(t *testing.T) {
	const lit = opLit0
	for _, c := range []struct {
		program []byte
		want    int64
	}{
		{[]byte{lit + 7, lit + 9, opMinus}, -2},
		{[]byte{opConst1u + 1, 0xf8, lit + 2, opDiv}, -4},
		{[]byte{opConst1u + 2, 0xff, 0xff, lit + 16, opMod}, 15},
		{[]byte{opConsts, 0x78, lit + 1, opShra, opAbs}, 4},
		{[]byte{lit + 1, lit + 2, lit + 3, opRot, opMinus, opMul}, -3},
		{[]byte{lit + 1, lit + 2, opSwap, opOver, opPick, 1, opShl}, 4},
		{[]byte{lit + 5, lit + 1, lit + 2, opLt, opBranch, 1, 0, opNeg}, 5},
		{[]byte{opBreg0 + amd64SP, 0, opDerefSize, 1, opPlusConst, 1}, 0x35},
		{[]byte{opBregx, amd64PC, 2, lit + 15, opAnd, opNot}, -3},
	} {
		// The expression gives the return address, after an offset that maps it.
		expression := append(slices.Clone(c.program), opPlusConst, 0x80, 0x30)
		program := append([]byte{cfaValueExpression, amd64PC, byte(len(expression))}, expression...)
		space := newToy(t, elf.EM_X86_64, ".debug_frame", debugFrame(AMD64, program), nil)
		frames, _ := New().Walk(nil, toySample(AMD64, toyText, 0, 0, 0x1234), space)
		if len(frames) != 2 || int64(frames[1].Address-0x1800) != c.want {
			t.Errorf("%x: got frames %#x, want the second at 0x1800%+d", c.program, addresses(frames), c.want)
		}
	}
}

func TestCacheSurvivesOverflow(t *testing.T) {
	table := newToy(t, elf.EM_X86_64, ".debug_frame", debugFrame(AMD64, []byte{cfaUndefined, amd64PC}), nil).table
	cache := &New().cache
	for offset := range uint64(maxSlots/2 + 10) {
		if cache.lookup(table, 1<<20+offset, true).rule.kind != undescribed || cache.lookup(table, toyText, false).rule.kind != outermost {
			t.Fatalf("wrong rule after %d addresses", offset)
		}
	}
	if len(cache.slots) != maxSlots || cache.used > 100 {
		t.Errorf("%d of %d slots are in use", cache.used, len(cache.slots))
	}
}

func FuzzWalk(f *testing.F) {
	stack := encode([]uint64{toySP + 16, 0x1110, 0, 0x1010, 0x1210})
	f.Add(uint8(0), debugFrame(AMD64, nil, []byte{cfaRememberState, cfaDefineExpression, 3, opBreg0 + 6, 0, opDeref, cfaAdvance | 1}), []byte("\x55\x48\x89\xe5"), stack)
	f.Add(uint8(1), debugFrame(ARM64, []byte{cfaDefineOffset, 32, cfaOffset | arm64FP, 4, cfaOffset | arm64LR, 3}), []byte{}, stack)
	ehCIE := []byte{0, 0, 0, 0, 1, 'z', 'R', 'S', 0, 1, 0x78, amd64PC, 1, 0x1b, cfaDefine, amd64SP, 8, cfaOffset | amd64PC, 2, cfaNop}
	f.Add(uint8(2), encode(uint32(len(ehCIE)), ehCIE, uint32(13), uint32(28), uint32(toyText-32), uint32(0x400), uint8(0)), []byte{}, stack)
	f.Fuzz(func(t *testing.T, variant uint8, frames, code, stack []byte) {
		arch := AMD64 + Arch(variant&1)
		space := newToy(t, []elf.Machine{elf.EM_X86_64, elf.EM_AARCH64}[variant&1], []string{".debug_frame", ".eh_frame"}[variant>>1&1], frames, code)
		if variant&4 != 0 {
			space.table.sections[0]().readHeader(code, toyText)
		}
		sample := withChain(toySample(arch, toyText, toySP, 0x1110), toyText, 0x1110, 0x1010)
		sample.Stack = stack
		got, _ := New().Walk(nil, sample, space)
		if len(got) == 0 || len(got) > MaxFrames+len(sample.Chain) {
			t.Fatalf("%d frames", len(got))
		}
		for _, frame := range got {
			if frame.Address-toyText > toySize {
				t.Fatalf("frame %#x is not in mapped code", frame.Address)
			}
		}
	})
}
