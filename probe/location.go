package probe

import (
	"debug/dwarf"
	"debug/elf"
	byteorder "encoding/binary"
	"slices"

	"github.com/go-delve/delve/pkg/dwarf/frame"
	"github.com/go-delve/delve/pkg/dwarf/godwarf"
	"github.com/go-delve/delve/pkg/dwarf/loclist"
	"github.com/go-delve/delve/pkg/dwarf/op"

	"gperf/internal/objfile"
)

// Operations that the op package lacks.
const (
	opAddressIndex op.Opcode = 0xa1
	opGNUThreadVar op.Opcode = 0xe0
)

// locate works out where a variable is at pc, or marks it as missing.
func (d *debugInfo) locate(v *variable, entry *dwarf.Entry, at instance, pc uint64) {
	if constant, found := entry.Val(dwarf.AttrConstValue).(int64); found {
		v.Constant = constant
		return
	}
	expression, everywhere := d.expression(entry, dwarf.AttrLocation, at.unit, pc)
	if len(expression) > 0 {
		first, last := op.Opcode(expression[0]), op.Opcode(expression[len(expression)-1])
		v.global = everywhere && (first == op.DW_OP_addr || first == opAddressIndex || last == opGNUThreadVar || last == op.DW_OP_form_tls_address)
	}
	v.value = d.evaluate(expression, pc, func() value {
		base, _ := d.expression(d.entryAt(at.outer), dwarf.AttrFrameBase, at.unit, pc)
		return d.evaluate(base, pc, func() value { return missing })
	})
	// What the caller passed on the stack is in place from the start.
	v.inFrame = everywhere && v.inMemory && (v.addend <= 0 || v.Register != "sp" || !d.usesCFA(at))
}

func (d *debugInfo) usesCFA(at instance) bool {
	base, _ := d.entryAt(at.outer).Val(dwarf.AttrFrameBase).([]byte)
	return slices.Equal(base, []byte{byte(op.DW_OP_call_frame_cfa)})
}

var missing = value{Fetch: Fetch{Missing: true}}

func (d *debugInfo) section(name string) []byte {
	if _, read := d.sections[name]; !read {
		d.sections[name], _ = godwarf.GetDebugSectionElf(d.binary.debugFile, name)
	}
	return d.sections[name]
}

// expression returns a location attribute's expression at pc, and whether it
// is the only one rather than an entry of a list.
func (d *debugInfo) expression(entry *dwarf.Entry, attr dwarf.Attr, unitOffset dwarf.Offset, pc uint64) (expression []byte, everywhere bool) {
	field := entry.AttrField(attr)
	if field == nil {
		return nil, false
	}
	if expression, found := field.Val.([]byte); found {
		return expression, true
	}
	unit := d.entryAt(unitOffset)
	offset, _ := field.Val.(int64)
	if index, indexed := field.Val.(uint64); indexed {
		table, _ := unit.Val(dwarf.AttrLoclistsBase).(int64)
		cursor := objfile.NewCursor(d.section("loclists"), false)
		cursor.MoveTo(uint64(table) + 4*index)
		offset = table + int64(cursor.U32())
	}
	var lists loclist.Reader = loclist.NewDwarf2Reader(d.section("loc"), 8)
	var addresses *godwarf.DebugAddr
	if d.isVersion5(unitOffset) {
		lists = loclist.NewDwarf5Reader(d.section("loclists"))
		table, _ := unit.Val(dwarf.AttrAddrBase).(int64)
		addresses = godwarf.ParseAddr(d.section("addr")).GetSubsection(uint64(table))
	}
	if lists.Empty() {
		return nil, false
	}
	base, _ := unit.Val(dwarf.AttrLowpc).(uint64)
	found, err := lists.Find(int(offset), 0, base, pc, addresses)
	if found == nil || err != nil {
		return nil, false
	}
	return found.Instr, false
}

// isVersion5 reads the header that precedes a unit's first entry, which
// debug/dwarf does not show.
func (d *debugInfo) isVersion5(unit dwarf.Offset) bool {
	if len(d.section("loc")) == 0 || len(d.section("loclists")) == 0 {
		return len(d.section("loclists")) > 0
	}
	// Version 5 ends its header with the abbreviations' offset, after the unit's
	// type and address size; earlier versions end theirs with the address size.
	cursor := objfile.NewCursor(d.section("info"), false)
	cursor.MoveTo(uint64(unit) - 8)
	return cursor.U16() == 5 && cursor.U8() <= 4 && cursor.U8() == 8
}

// evaluate translates a location expression into a register with offsets,
// which is all that a probe can follow.
func (d *debugInfo) evaluate(expression []byte, pc uint64, frameBase func() value) value {
	cursor := objfile.NewCursor(expression, false)
	var v value
	switch code := op.Opcode(cursor.U8()); {
	case code >= op.DW_OP_reg0 && code <= op.DW_OP_reg31:
		if v = inRegister(uint64(code - op.DW_OP_reg0)); cursor.Len() > 0 {
			return missing // it is one piece of several
		}
		return v
	case code >= op.DW_OP_breg0 && code <= op.DW_OP_breg31:
		v = inRegister(uint64(code - op.DW_OP_breg0))
		v.addend = cursor.SLEB()
	case code == op.DW_OP_fbreg:
		v = frameBase()
		v.addend += cursor.SLEB()
	case code == op.DW_OP_call_frame_cfa:
		v = d.frameAddress(pc)
	case code >= op.DW_OP_lit0 && code <= op.DW_OP_lit31:
		v.Constant = int64(code - op.DW_OP_lit0)
	case code == op.DW_OP_constu:
		v.Constant = int64(cursor.ULEB())
	case code == op.DW_OP_consts:
		v.Constant = cursor.SLEB()
	case code >= op.DW_OP_const1u && code <= op.DW_OP_const8s:
		// The codes run unsigned, signed for 1, 2, 4 and 8 bytes.
		size := 1 << ((code - op.DW_OP_const1u) / 2)
		v.Constant = int64(cursor.Uint(size))
		if unused := 64 - 8*size; (code-op.DW_OP_const1u)%2 == 1 {
			v.Constant = v.Constant << unused >> unused
		}
	default:
		return missing
	}
	for v.inMemory = true; cursor.Len() > 0 && !v.Missing; {
		switch op.Opcode(cursor.U8()) {
		case op.DW_OP_plus_uconst:
			v.addend += int64(cursor.ULEB())
		case op.DW_OP_deref:
			v.load()
			v.inMemory = true
		case op.DW_OP_stack_value:
			v.inMemory = false
		default:
			return missing
		}
	}
	if cursor.Failed() || v.Missing {
		return missing
	}
	return v
}

func inRegister(number uint64) value {
	if number >= uint64(len(host.numbered)) {
		return missing
	}
	return value{Fetch: Fetch{Register: host.numbered[number]}}
}

// frameAddress returns the canonical frame address at pc.
func (d *debugInfo) frameAddress(pc uint64) value {
	if d.frames == nil {
		d.frames = append(parseFrames(d.section("frame"), nil), parseFrames(nil, d.binary.file.Section(".eh_frame"))...)
	}
	index := slices.IndexFunc(d.frames, func(f *frame.FrameDescriptionEntry) bool { return f.Cover(pc) })
	if index < 0 {
		return missing
	}
	context, err := d.frames[index].EstablishFrame(pc)
	if err != nil || context.CFA.Rule != frame.RuleCFA {
		return missing
	}
	v := inRegister(context.CFA.Reg)
	v.addend = context.CFA.Offset
	return v
}

// parseFrames reads .debug_frame's contents, or else the .eh_frame section.
func parseFrames(data []byte, eh *elf.Section) frame.FrameDescriptionEntries {
	var address uint64
	if eh != nil {
		data, _ = eh.Data()
		address = eh.Addr
	}
	frames, _ := frame.Parse(data, byteorder.LittleEndian, 0, 8, address)
	return frames
}
