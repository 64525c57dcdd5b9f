package bpfloader

import (
	"math"
	"strconv"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
)

// Registers that generated code keeps across calls.
const (
	contextRegister = asm.R6
	recordRegister  = asm.R7
)

// code collects generated instructions.
type code struct {
	asm.Instructions
	// prefix keeps the labels of one program's functions apart.
	prefix string
	labels int
}

func (c *code) add(instructions ...asm.Instruction) {
	c.Instructions = append(c.Instructions, instructions...)
}

// label returns a new name to jump to, which no C function can have.
func (c *code) label() string {
	c.labels++
	return "gperf." + c.prefix + strconv.Itoa(c.labels)
}

// mark places a label, on a jump to the next instruction that the kernel removes.
func (c *code) mark(label string) {
	c.add(asm.Instruction{OpCode: asm.Ja.Op(asm.ImmSource)}.WithSymbol(label))
}

// exit ends a function with a constant result.
func (c *code) exit(result int32) { c.add(asm.Mov.Imm(asm.R0, result), asm.Return()) }

// stackAddress puts the address of a place on the stack in a register.
func (c *code) stackAddress(to asm.Register, offset int) {
	c.add(asm.Mov.Reg(to, asm.RFP), asm.Add.Imm(to, int32(offset)))
}

// extract keeps R0's bits from shift to shift+width, extended to 64.
func (c *code) extract(shift, width int, signed bool) {
	right := asm.RSh
	if signed {
		right = asm.ArSh
	}
	if width < 64 {
		c.add(asm.LSh.Imm(asm.R0, int32(64-shift-width)), right.Imm(asm.R0, int32(64-width)))
	}
}

// increment adds 1 to the word at an offset in the value of a one-entry array,
// and leaves the old count in R2. It overwrites R1.
func (c *code) increment(counters, offset int) {
	add := asm.FetchAdd.Mem(asm.R1, asm.R2, asm.DWord, 0)
	add.Constant = 1 // BPF_FETCH, which the asm package encodes only from here
	c.add(asm.LoadMapValue(asm.R1, counters, uint32(offset)), asm.Mov.Imm(asm.R2, 1), add)
}

func sizeOf(bytes int) asm.Size {
	return map[int]asm.Size{1: asm.Byte, 2: asm.Half, 4: asm.Word, 8: asm.DWord}[bytes]
}

func fits32(n int64) bool { return n >= math.MinInt32 && n <= math.MaxInt32 }

// declare makes an instruction the first of a function. The kernel wants a
// type and a source line for every function of a program, or for none.
func declare(first asm.Instruction, name string) asm.Instruction {
	function := &btf.Func{Name: name, Linkage: btf.StaticFunc, Type: &btf.FuncProto{
		Return: &btf.Int{Name: "int", Size: 4, Encoding: btf.Signed},
		Params: []btf.FuncParam{{Name: "ctx", Type: &btf.Pointer{Target: &btf.Void{}}}},
	}}
	if first.Source() == nil {
		first = first.WithSource(asm.Comment(name))
	}
	return btf.WithFuncMetadata(first, function).WithSymbol(name)
}

// function returns the collected code as a function.
func (c *code) function(name string) asm.Instructions {
	c.Instructions[0] = declare(c.Instructions[0], name)
	return c.Instructions
}
