package unwind

import "gperf/internal/objfile"

// The DWARF expression operations (DW_OP_*) that call frame information may use.
const (
	opDeref     = 0x06
	opConst1u   = 0x08 // then signed, then both for 2, 4 and 8 bytes
	opConst8s   = 0x0f
	opConstu    = 0x10
	opConsts    = 0x11
	opDup       = 0x12
	opDrop      = 0x13
	opOver      = 0x14
	opPick      = 0x15
	opSwap      = 0x16
	opRot       = 0x17
	opAbs       = 0x19
	opAnd       = 0x1a
	opDiv       = 0x1b
	opMinus     = 0x1c
	opMod       = 0x1d
	opMul       = 0x1e
	opNeg       = 0x1f
	opNot       = 0x20
	opOr        = 0x21
	opPlus      = 0x22
	opPlusConst = 0x23
	opShl       = 0x24
	opShr       = 0x25
	opShra      = 0x26
	opXor       = 0x27
	opBranch    = 0x28
	opEq        = 0x29
	opGe        = 0x2a
	opGt        = 0x2b
	opLe        = 0x2c
	opLt        = 0x2d
	opNe        = 0x2e
	opSkip      = 0x2f
	opLit0      = 0x30
	opLit31     = 0x4f
	opBreg0     = 0x70
	opBreg31    = 0x8f
	opBregx     = 0x92
	opDerefSize = 0x94
	opNop       = 0x96
)

// An evaluation is a running expression. Any fault fails its cursor.
type evaluation struct {
	objfile.Cursor
	stack [32]uint64
	size  int
}

func (e *evaluation) push(value uint64) {
	if e.size == len(e.stack) {
		e.Fail()
		return
	}
	e.stack[e.size] = value
	e.size++
}

func (e *evaluation) pushIf(value uint64, ok bool) {
	if !ok {
		e.Fail()
	}
	e.push(value)
}

func (e *evaluation) peek(depth int) uint64 {
	if depth >= e.size {
		e.Fail()
		return 0
	}
	return e.stack[e.size-1-depth]
}

func (e *evaluation) pop() uint64 {
	value := e.peek(0)
	e.size = max(e.size-1, 0)
	return value
}

// evaluate runs an expression of the frame at depth. It starts with the
// frame's CFA on the stack, which an expression for the CFA itself ignores.
func (u *Unwinder) evaluate(position int32, depth int) (uint64, bool) {
	section := u.path[depth].rule.expressions
	c := section.file.Cursor(section.data)
	c.MoveTo(uint64(position))
	e := evaluation{Cursor: c.Sub(c.ULEB())}
	e.push(u.path[depth].cfa)
	for e.Len() > 0 {
		if u.fuel--; u.fuel < 0 {
			return 0, false
		}
		switch op := e.U8(); {
		case op >= opBreg0 && op <= opBreg31, op == opBregx:
			register := uint64(op - opBreg0)
			if op == opBregx {
				register = e.ULEB()
			}
			value, ok := u.register(register, depth)
			e.pushIf(value+uint64(e.SLEB()), ok)
		case op == opDeref:
			e.pushIf(u.load(e.pop()))
		case op == opDerefSize:
			value, ok := u.load(e.pop())
			e.pushIf(value&(1<<(8*uint(e.U8()))-1), ok)
		default:
			e.compute(op)
		}
	}
	result := e.pop()
	return result, !e.Failed()
}

// compute applies an operation that needs neither registers nor memory.
func (e *evaluation) compute(op uint8) {
	switch {
	case op >= opLit0 && op <= opLit31:
		e.push(uint64(op - opLit0))
		return
	case op >= opConst1u && op <= opConst8s:
		e.push(readInteger(&e.Cursor, 1<<((op-opConst1u)/2), op&1 != 0))
		return
	}
	switch op {
	case opNop:
	case opConstu:
		e.push(e.ULEB())
	case opConsts:
		e.push(uint64(e.SLEB()))
	case opDup:
		e.push(e.peek(0))
	case opOver:
		e.push(e.peek(1))
	case opPick:
		e.push(e.peek(int(e.U8())))
	case opDrop:
		e.pop()
	case opSwap:
		top, second := e.pop(), e.pop()
		e.push(top)
		e.push(second)
	case opRot:
		top, second, third := e.pop(), e.pop(), e.pop()
		e.push(top)
		e.push(third)
		e.push(second)
	case opAbs:
		value := int64(e.pop())
		e.push(uint64(max(value, -value)))
	case opNeg:
		e.push(-e.pop())
	case opNot:
		e.push(^e.pop())
	case opPlusConst:
		e.push(e.pop() + e.ULEB())
	case opSkip, opBranch:
		if distance := uint64(int16(e.U16())); op == opSkip || e.pop() != 0 {
			e.MoveTo(e.Pos() + distance)
		}
	default:
		right, left := e.pop(), e.pop()
		e.pushIf(combine(op, left, right))
	}
}

func combine(op uint8, left, right uint64) (result uint64, ok bool) {
	switch op {
	case opAnd:
		return left & right, true
	case opOr:
		return left | right, true
	case opXor:
		return left ^ right, true
	case opPlus:
		return left + right, true
	case opMinus:
		return left - right, true
	case opMul:
		return left * right, true
	case opDiv, opMod:
		if right == 0 {
			return 0, false
		}
		if op == opMod {
			return left % right, true
		}
		return uint64(int64(left) / int64(right)), true
	case opShl:
		return left << right, true
	case opShr:
		return left >> right, true
	case opShra:
		return uint64(int64(left) >> right), true
	case opEq, opGe, opGt, opLe, opLt, opNe:
		a, b := int64(left), int64(right)
		if [...]bool{a == b, a >= b, a > b, a <= b, a < b, a != b}[op-opEq] {
			return 1, true
		}
		return 0, true
	}
	return 0, false
}
