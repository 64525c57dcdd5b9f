package probe

import (
	"debug/dwarf"
	"fmt"
	"slices"

	"github.com/cilium/ebpf/btf"
)

// scope returns the variables at a place. It moves a function's entry past the
// prologue if the parameters are described only from there on.
func (d *debugInfo) scope(at *place) (scope, error) {
	if at.inlined == nil {
		unit, err := d.Reader().SeekPC(at.pc)
		if err != nil {
			return scope{}, fmt.Errorf("its DWARF does not cover %#x", at.pc)
		}
		nested := d.instancesAt(unit.Offset, at.pc)
		if len(nested) == 0 {
			return scope{}, fmt.Errorf("its DWARF has no function at %#x", at.pc)
		}
		at.inlined = &nested[0]
	}
	variables := d.variables(*at.inlined, at.pc)
	// A Go function runs its entry again after its stack has grown.
	if at.entry && (d.binary.isGo() || slices.ContainsFunc(variables, func(v variable) bool { return v.parameter && v.inFrame })) {
		at.pc = d.afterPrologue(*at.inlined, at.pc)
		variables = d.variables(*at.inlined, at.pc)
	}
	result := value{typ: d.typeOf(d.entryAt(at.inlined.offset))}
	return scope{variables: append(d.globals(at.inlined.unit), variables...), result: result}, nil
}

// children visits the variables under an entry, and under its blocks that hold pc.
func (d *debugInfo) children(parent dwarf.Offset, pc uint64, visit func(*dwarf.Entry)) {
	reader := d.Reader()
	reader.Seek(parent)
	if entry, _ := reader.Next(); entry == nil || !entry.Children {
		return
	}
	for depth := 1; depth > 0; {
		entry, _ := reader.Next()
		switch {
		case entry == nil:
			return
		case entry.Tag == 0:
			depth--
		case entry.Tag == dwarf.TagLexDwarfBlock && entry.Children && d.covers(entry, pc):
			depth++
		case entry.Tag == dwarf.TagFormalParameter || entry.Tag == dwarf.TagVariable:
			visit(entry)
			fallthrough
		default:
			reader.SkipChildren()
		}
	}
}

func (d *debugInfo) globals(unit dwarf.Offset) []variable {
	var globals []variable
	d.children(unit, 0, func(entry *dwarf.Entry) {
		globals = append(globals, variable{name: inherited[string](d, entry, dwarf.AttrName), global: true})
	})
	return globals
}

func (d *debugInfo) variables(at instance, pc uint64) []variable {
	var variables []variable
	describe := func(entry *dwarf.Entry) variable {
		v := variable{name: inherited[string](d, entry, dwarf.AttrName), parameter: entry.Tag == dwarf.TagFormalParameter}
		d.locate(&v, entry, at, pc)
		v.typ = d.typeOf(entry)
		return v
	}
	d.children(at.offset, pc, func(entry *dwarf.Entry) { variables = append(variables, describe(entry)) })
	// A copy may leave out the variables that it has no use for.
	if abstract, derived := origin(d.entryAt(at.offset)); derived {
		d.children(abstract, pc, func(entry *dwarf.Entry) {
			if v := describe(entry); !slices.ContainsFunc(variables, func(known variable) bool { return known.name == v.name }) {
				variables = append(variables, v)
			}
		})
	}
	return variables
}

func (d *debugInfo) typeOf(entry *dwarf.Entry) btf.Type {
	offset := inherited[dwarf.Offset](d, entry, dwarf.AttrType)
	if !d.typesEnd(offset) {
		return &btf.Void{}
	}
	typ, err := d.Type(offset)
	if err != nil {
		return &btf.Void{}
	}
	return d.convert(typ)
}

// typesEnd reports whether a type, and all that it leads to, has a size. On one
// that is defined as itself, the standard library overflows the stack.
func (d *debugInfo) typesEnd(root dwarf.Offset) bool {
	const maxAliases = 256
	aliasTags := []dwarf.Tag{dwarf.TagTypedef, dwarf.TagConstType, dwarf.TagVolatileType, dwarf.TagRestrictType, dwarf.TagArrayType}
	for pending := []dwarf.Offset{root}; len(pending) > 0; {
		offset := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; d.checked[offset] {
			continue
		}
		d.checked[offset] = true
		for entry, n := d.entryAt(offset), 0; slices.Contains(aliasTags, entry.Tag); n++ {
			if n == maxAliases {
				clear(d.checked)
				return false
			}
			next, _ := entry.Val(dwarf.AttrType).(dwarf.Offset)
			entry = d.entryAt(next)
		}
		// The type's own entry, then its members or parameters.
		reader := d.Reader()
		reader.Seek(offset)
		for depth, first := 0, true; first || depth > 0; first = false {
			entry, _ := reader.Next()
			if entry == nil {
				break
			}
			if next, found := entry.Val(dwarf.AttrType).(dwarf.Offset); found {
				pending = append(pending, next)
			}
			if entry.Children {
				depth++
			} else if entry.Tag == 0 {
				depth--
			}
		}
	}
	return true
}

// convert restates a type in BTF, so that one walk over members serves both.
func (d *debugInfo) convert(typ dwarf.Type) btf.Type {
	if known := d.types[typ]; known != nil {
		return known
	}
	// Types refer to themselves, so each is noted before its parts are converted.
	note := func(converted btf.Type) { d.types[typ] = converted }
	switch typ := typ.(type) {
	case *dwarf.TypedefType:
		alias := &btf.Typedef{Name: typ.Name}
		note(alias)
		alias.Type = d.convert(typ.Type)
	case *dwarf.QualType:
		qualified := &btf.Const{}
		note(qualified)
		qualified.Type = d.convert(typ.Type)
	case *dwarf.PtrType:
		pointer := &btf.Pointer{}
		note(pointer)
		pointer.Target = d.convert(typ.Type)
	case *dwarf.ArrayType:
		array := &btf.Array{Nelems: uint32(max(typ.Count, 0))}
		note(array)
		array.Type = d.convert(typ.Type)
	case *dwarf.StructType:
		composite := &btf.Struct{Name: typ.StructName, Size: uint32(max(typ.ByteSize, 0))}
		note(composite)
		for _, field := range typ.Field {
			offset := 8*field.ByteOffset + field.DataBitOffset
			if field.BitSize != 0 && field.ByteSize != 0 { // DWARF 3 counts from the top bit
				offset += 8*field.ByteSize - field.BitOffset - field.BitSize
			}
			composite.Members = append(composite.Members,
				btf.Member{Name: field.Name, Type: d.convert(field.Type), Offset: btf.Bits(offset), BitfieldSize: btf.Bits(field.BitSize)})
		}
	case *dwarf.IntType, *dwarf.CharType, *dwarf.EnumType:
		note(&btf.Int{Size: uint32(typ.Size()), Encoding: btf.Signed})
	case *dwarf.UintType, *dwarf.UcharType, *dwarf.BoolType:
		note(&btf.Int{Size: uint32(typ.Size())})
	default:
		return &btf.Void{}
	}
	return d.types[typ]
}
