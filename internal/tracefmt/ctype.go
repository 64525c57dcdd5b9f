package tracefmt

import "strings"

// intType is a C integer or pointer type.
type intType struct {
	size   int
	signed bool
}

var cInt = intType{4, true}

// convert truncates v to the type and extends it to 64 bits again.
func (t intType) convert(v uint64) uint64 {
	shift := uint(64 - 8*min(t.size, 8))
	if t.signed {
		return uint64(int64(v<<shift) >> shift)
	}
	return v << shift >> shift
}

// promote applies C's integer promotion.
func (t intType) promote() intType {
	if t.size < cInt.size {
		return cInt
	}
	return t
}

// balance applies C's usual arithmetic conversions.
func balance(a, b intType) intType {
	a, b = a.promote(), b.promote()
	if a.size < b.size || a.size == b.size && a.signed {
		return b
	}
	return a
}

// lookupType returns the type that a C type name stands for. Most of the
// kernel's typedefs are unknown to it.
func lookupType(name string, machine Machine) (t intType, known bool) {
	if strings.Contains(name, "*") {
		return intType{machine.LongSize, false}, true
	}
	t = cInt
	longs := 0
	for word := range strings.FieldsSeq(name) {
		switch word = strings.TrimPrefix(word, "__"); word {
		case "const", "volatile":
			continue
		case "enum":
			return cInt, true
		case "int", "signed", "s32", "int32_t", "pid_t":
		case "unsigned", "uint", "u32", "uint32_t", "le32", "be32", "gfp_t", "dev_t", "uid_t", "gid_t":
			t.signed = false
		case "char", "s8", "int8_t":
			t.size = 1
		case "short", "s16", "int16_t":
			t.size = 2
		case "long", "ssize_t":
			t.size = min(machine.LongSize<<min(longs, 1), 8)
			longs++
		case "s64", "int64_t", "loff_t":
			t.size = 8
		case "u8", "uint8_t", "bool":
			t = intType{1, false}
		case "u16", "uint16_t", "le16", "be16":
			t = intType{2, false}
		case "u64", "uint64_t", "le64", "be64":
			t = intType{8, false}
		case "size_t", "ulong", "uintptr_t":
			t = intType{machine.LongSize, false}
		default:
			return t, false
		}
		known = true
	}
	return t, known
}
