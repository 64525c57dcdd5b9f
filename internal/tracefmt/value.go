package tracefmt

// record is what an expression is evaluated against.
type record struct {
	raw     []byte
	symbols Symbols
}

type printer func(dst []byte, r record) []byte

// value is a compiled C expression. Exactly one of number, data and text is
// set: it is an integer, an array in the record, or text made on the way.
type value struct {
	number   func(record) uint64 // converted to typ
	data     func(record) []byte // elements are of typ
	text     printer
	typ      intType
	constant bool // number ignores its record
	// unknown names an identifier in the expression that only the kernel
	// knows: a variable, or an enumerator that it did not expand.
	unknown string
}

func constant(v uint64, t intType) value {
	v = t.convert(v)
	return value{number: func(record) uint64 { return v }, typ: t, constant: true}
}

func literal(s string) value {
	return value{text: func(dst []byte, _ record) []byte { return append(dst, s...) }}
}

// derive returns the number that f computes from operands, evaluated now if
// they are all constant.
func derive(t intType, f func(record) uint64, operands ...value) value {
	v := value{number: f, typ: t, constant: true}
	for _, operand := range operands {
		v.constant = v.constant && operand.constant
		v.unknown = max(v.unknown, operand.unknown)
	}
	if v.constant {
		v.number = constant(f(record{}), t).number
	}
	return v
}

func fieldValue(f *Field) value {
	if f.storage != scalar {
		return fieldData(f)
	}
	return value{typ: f.intType(), number: func(r record) uint64 { return f.Uint(r.raw) }}
}

func fieldData(f *Field) value {
	return value{typ: intType{f.elemSize, f.Signed}, data: func(r record) []byte { return f.Bytes(r.raw) }}
}
