package bpfloader

import (
	"github.com/cilium/ebpf/asm"

	"gperf/probe"
)

const (
	// maxArguments is what remains of BPF's five after ctx and err.
	maxArguments = 3
	// maxFetchCode bounds the instructions that fetch one site's arguments.
	maxFetchCode = 4096
	// scratchWord is the stack slot through which memory is read.
	scratchWord = -8
)

// checkFetches reports why code cannot be generated for a site's arguments.
func checkFetches(site probe.Site) error {
	var trial code
	for _, fetch := range site.Fetches {
		if fetch.Symbol != "" {
			return &probe.Error{Probe: site.String(), Err: probe.ErrGlobal, Detail: "@" + fetch.Symbol}
		}
		for _, offset := range fetch.Derefs {
			if !fits32(offset) {
				return ErrOffset
			}
		}
		trial.fetch(fetch, "")
	}
	if len(trial.Instructions) > maxFetchCode || !newProbeRecord(site).fits() {
		return ErrPrologue
	}
	return nil
}

// fetch leaves an argument in R0, or for a string its address. It jumps to
// failed if memory cannot be read.
func (c *code) fetch(fetch probe.Fetch, failed string) {
	switch {
	case fetch.Missing:
		// The verifier refuses code that only follows an unconditional jump.
		c.add(asm.Mov.Imm(asm.R0, 0), asm.JEq.Imm(asm.R0, 0, failed))
		return
	case fetch.Register != "":
		c.add(asm.LoadMem(asm.R0, contextRegister, int16(probe.RegisterOffset(fetch.Register)), asm.DWord))
	default:
		c.add(asm.LoadImm(asm.R0, fetch.Constant, asm.DWord))
	}
	for i, offset := range fetch.Derefs {
		c.add(asm.Add.Imm(asm.R0, int32(offset)))
		size := 8
		if i == len(fetch.Derefs)-1 {
			if fetch.Format.IsString() {
				return
			}
			size = fetch.Size
		}
		c.stackAddress(asm.R1, scratchWord)
		c.read(size, asm.FnProbeReadKernel, asm.FnProbeReadUser)
		c.add(asm.JNE.Imm(asm.R0, 0, failed), asm.LoadMem(asm.R0, asm.RFP, scratchWord, sizeOf(size)))
	}
	if fetch.Bits != 0 {
		c.extract(fetch.Shift, fetch.Bits, fetch.Format == probe.Signed)
	} else {
		c.extract(0, 8*fetch.Size, fetch.Format == probe.Signed)
	}
}

// read copies from the address in R0 to that in R1. Kernel functions hold
// pointers to both halves of memory, and the address's top bit says which.
func (c *code) read(size int, fromKernel, fromUser asm.BuiltinFunc) {
	user, done := c.label(), c.label()
	c.add(asm.Mov.Imm(asm.R2, int32(size)), asm.Mov.Reg(asm.R3, asm.R0), asm.JSGE.Imm(asm.R0, 0, user),
		fromKernel.Call(), asm.Ja.Label(done),
		fromUser.Call().WithSymbol(user))
	c.mark(done)
}

// prologue sets R2 to R5 to (err, a, b, c). If any argument cannot be read,
// err is 1 and all are zero.
func (c *code) prologue(fetches []probe.Fetch) {
	kept := []asm.Register{asm.R7, asm.R8, asm.R9}
	failed, done := c.label(), c.label()
	for _, register := range kept {
		c.add(asm.Mov.Imm(register, 0))
	}
	for i, fetch := range fetches[:min(len(fetches), maxArguments)] {
		c.fetch(fetch, failed)
		c.add(asm.Mov.Reg(kept[i], asm.R0))
	}
	c.add(asm.Mov.Imm(asm.R2, 0), asm.JEq.Imm(asm.R2, 0, done), asm.Mov.Imm(asm.R2, 1).WithSymbol(failed))
	for _, register := range kept {
		c.add(asm.Mov.Imm(register, 0))
	}
	c.add(asm.Mov.Reg(asm.R3, kept[0]).WithSymbol(done), asm.Mov.Reg(asm.R4, kept[1]), asm.Mov.Reg(asm.R5, kept[2]))
}
