package unwind

import (
	"encoding/binary"
	"math/bits"
)

// A step is a frame on the path from the sample outward.
//
// Only the program counter and the stack pointer are worked out for every
// frame. Any other register is traced back along the path when a rule needs
// it, so frames pay nothing for the registers that they save.
type step struct {
	rule        *rule
	pc, sp, cfa uint64
}

// sampled returns a register as the kernel saved it.
func (u *Unwinder) sampled(register uint8) (uint64, bool) {
	bit := uint64(1) << u.abi.perfBit[register]
	i := bits.OnesCount64(u.sample.RegisterMask & (bit - 1))
	if u.sample.RegisterMask&bit == 0 || i >= len(u.sample.Registers) {
		return 0, false
	}
	return u.sample.Registers[i], true
}

// register returns a register's value in the frame at depth.
func (u *Unwinder) register(register uint64, depth int) (uint64, bool) {
	switch {
	case register == uint64(u.abi.sp):
		return u.path[depth].sp, u.path[depth].sp != unknownSP
	case register == uint64(u.abi.pc):
		return u.path[depth].pc, true
	case register >= registerCount:
		return 0, false
	}
	for depth--; depth >= 0; depth-- {
		if u.fuel--; u.fuel < 0 {
			return 0, false
		}
		callee := &u.path[depth]
		saved := callee.rule.saved[register]
		// Compilers do not bother to describe an epilogue's pops. A slot that
		// the stack pointer has passed is back in its register.
		popped := saved.kind == atCFA && callee.cfa+uint64(saved.offset) < callee.sp && callee.rule.kind == described
		if saved.kind != unchanged && !popped {
			return u.value(saved, depth)
		}
	}
	return u.sampled(uint8(register))
}

// resolve computes a location of the frame at depth, short of reading memory
// there: inMemory says that the result is the value's address.
func (u *Unwinder) resolve(l location, depth int) (result uint64, inMemory, ok bool) {
	switch l.kind {
	case atCFA, isCFA:
		return u.path[depth].cfa + uint64(l.offset), l.kind == atCFA, true
	case atRegister, isRegister:
		result, ok = u.register(uint64(l.register), depth)
		return result + uint64(l.offset), l.kind == atRegister, ok
	case atExpression, isExpression:
		result, ok = u.evaluate(l.offset, depth)
		return result, l.kind == atExpression, ok
	}
	return 0, false, false
}

func (u *Unwinder) value(l location, depth int) (uint64, bool) {
	result, inMemory, ok := u.resolve(l, depth)
	if ok && inMemory {
		return u.load(result)
	}
	return result, ok
}

// load reads a word from the sample's copy of the stack.
func (u *Unwinder) load(addr uint64) (uint64, bool) {
	stack, at := u.sample.Stack, addr-u.path[0].sp
	if at >= uint64(len(stack)) || len(stack[at:]) < 8 {
		return 0, false
	}
	return binary.LittleEndian.Uint64(stack[at:]), true
}
