package unwind

import (
	"cmp"

	"gperf/internal/objfile"
)

// Call frame instructions (DW_CFA_*). The first three keep an operand in
// their low six bits.
const (
	cfaAdvance = 0x40
	cfaOffset  = 0x80
	cfaRestore = 0xc0

	cfaNop              = 0x00
	cfaSetLocation      = 0x01
	cfaAdvance1         = 0x02
	cfaAdvance2         = 0x03
	cfaAdvance4         = 0x04
	cfaOffsetExtended   = 0x05
	cfaRestoreExtended  = 0x06
	cfaUndefined        = 0x07
	cfaSameValue        = 0x08
	cfaRegister         = 0x09
	cfaRememberState    = 0x0a
	cfaRestoreState     = 0x0b
	cfaDefine           = 0x0c
	cfaDefineRegister   = 0x0d
	cfaDefineOffset     = 0x0e
	cfaDefineExpression = 0x0f
	cfaExpression       = 0x10
	cfaOffsetSigned     = 0x11
	cfaDefineSigned     = 0x12
	cfaDefineOffsetSign = 0x13
	cfaValueOffset      = 0x14
	cfaValueOffsetSign  = 0x15
	cfaValueExpression  = 0x16
	cfaToggleSigningPC  = 0x2c
	cfaToggleSigning    = 0x2d
	cfaArgumentsSize    = 0x2e
	cfaNegativeOffset   = 0x2f
)

// A row is one line of the table that call frame instructions describe.
type row struct {
	// Hand-written assembly expects the register and offset to outlast an
	// expression that overrides them for a while.
	cfaRegister   uint64
	cfaOffset     int64
	cfaExpression location
	saved         [registerCount]location
}

// An interpreter runs call frame instructions. It is kept between runs for
// its stack's memory.
type interpreter struct {
	row
	initial    row
	remembered []row
}

// rule runs an FDE up to addr.
func (in *interpreter) rule(s *frameSection, f fde, addr uint64, arch Arch) rule {
	in.row, in.remembered = row{cfaRegister: registerCount}, in.remembered[:0]
	in.initial = in.row
	ok := in.run(s, &f, &f.cie.instructions, addr)
	in.initial = in.row
	if !ok || !in.run(s, &f, &f.instructions, addr) {
		return rule{kind: deadEnd}
	}
	r := rule{kind: described, interrupted: f.cie.signal, trampoline: f.cie.signal, saved: in.saved}
	r.cfa = cmp.Or(in.cfaExpression, locate(isRegister, in.cfaRegister, in.cfaOffset))
	switch r.returnAddress = r.saved[f.cie.returnColumn]; r.returnAddress.kind {
	case undefined:
		return rule{kind: outermost}
	case unchanged:
		r.returnAddress = locate(isRegister, f.cie.returnColumn, 0)
	}
	fp := abis[arch].fp
	paired := r.returnAddress.kind == atCFA && r.saved[fp] == locate(atCFA, 0, int64(r.returnAddress.offset)-8)
	// On arm64 GCC describes frames by the stack pointer even as it links them.
	r.linked = paired && (arch == ARM64 || r.cfa == locate(isRegister, amd64FP, 16))
	for _, l := range &r.saved {
		if max(l.kind, r.cfa.kind) >= atExpression {
			r.expressions = s
		}
	}
	return r
}

// run reports whether the instructions were sound as far as addr.
func (in *interpreter) run(s *frameSection, f *fde, c *objfile.Cursor, addr uint64) bool {
	for pc := f.start; c.Len() > 0 && pc <= addr; {
		op := c.U8()
		switch operand := uint64(op & 0x3f); {
		case op >= cfaRestore:
			in.restore(operand)
		case op >= cfaOffset:
			in.save(operand, locate(atCFA, 0, int64(c.ULEB())*f.cie.dataFactor))
		case op >= cfaAdvance:
			pc += operand * f.cie.codeFactor
		case op == cfaSetLocation:
			pc = readPointer(c, f.cie.encoding, s.addr)
		case op >= cfaAdvance1 && op <= cfaAdvance4:
			pc += c.Uint(1<<(op-cfaAdvance1)) * f.cie.codeFactor
		default:
			in.change(op, c, f.cie.dataFactor)
		}
	}
	return !c.Failed()
}

// change applies an instruction that does not advance. A bad one fails c.
func (in *interpreter) change(op uint8, c *objfile.Cursor, factor int64) {
	const maxRemembered = 64
	switch op {
	case cfaNop:
	case cfaToggleSigning, cfaToggleSigningPC: // signatures are always stripped
	case cfaArgumentsSize:
		c.ULEB()

	case cfaDefine:
		in.cfaRegister, in.cfaOffset, in.cfaExpression = c.ULEB(), int64(c.ULEB()), location{}
	case cfaDefineSigned:
		in.cfaRegister, in.cfaOffset, in.cfaExpression = c.ULEB(), c.SLEB()*factor, location{}
	case cfaDefineRegister:
		in.cfaRegister, in.cfaExpression = c.ULEB(), location{}
	case cfaDefineOffset:
		in.cfaOffset = int64(c.ULEB())
	case cfaDefineOffsetSign:
		in.cfaOffset = c.SLEB() * factor
	case cfaDefineExpression:
		in.cfaExpression = skipExpression(isExpression, c)

	case cfaOffsetExtended:
		in.save(c.ULEB(), locate(atCFA, 0, int64(c.ULEB())*factor))
	case cfaOffsetSigned:
		in.save(c.ULEB(), locate(atCFA, 0, c.SLEB()*factor))
	case cfaNegativeOffset:
		in.save(c.ULEB(), locate(atCFA, 0, -int64(c.ULEB())*factor))
	case cfaValueOffset:
		in.save(c.ULEB(), locate(isCFA, 0, int64(c.ULEB())*factor))
	case cfaValueOffsetSign:
		in.save(c.ULEB(), locate(isCFA, 0, c.SLEB()*factor))
	case cfaRegister:
		in.save(c.ULEB(), locate(isRegister, c.ULEB(), 0))
	case cfaExpression:
		in.save(c.ULEB(), skipExpression(atExpression, c))
	case cfaValueExpression:
		in.save(c.ULEB(), skipExpression(isExpression, c))
	case cfaUndefined:
		in.save(c.ULEB(), location{kind: undefined})
	case cfaSameValue:
		in.save(c.ULEB(), location{kind: unchanged})
	case cfaRestoreExtended:
		in.restore(c.ULEB())

	case cfaRememberState:
		if in.remembered = append(in.remembered, in.row); len(in.remembered) > maxRemembered {
			c.Fail()
		}
	case cfaRestoreState:
		if last := len(in.remembered) - 1; last >= 0 {
			in.row, in.remembered = in.remembered[last], in.remembered[:last]
		} else {
			c.Fail()
		}
	default:
		c.Fail()
	}
}

// save ignores vector registers, which never locate a frame.
func (in *interpreter) save(register uint64, l location) {
	if register < registerCount {
		in.saved[register] = l
	}
}

func (in *interpreter) restore(register uint64) {
	if register < registerCount {
		in.saved[register] = in.initial.saved[register]
	}
}

func skipExpression(kind locationKind, c *objfile.Cursor) location {
	l := locate(kind, 0, int64(c.Pos()))
	c.Skip(c.ULEB())
	return l
}
