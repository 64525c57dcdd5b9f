package tracefmt

import (
	"math/bits"
	"strconv"
	"strings"
)

// call compiles the arguments of one of the helpers that the kernel offers to
// print formats.
func (p *parser) call(name string) value {
	machine := p.machine
	switch strings.Replace(name, "__get_rel_", "__get_", 1) {
	case "__get_str", "__get_dynamic_array", "__get_sockaddr":
		return fieldData(p.field())
	case "__get_dynamic_array_len":
		f := p.field()
		return value{typ: cInt, number: func(r record) uint64 { return uint64(len(f.Bytes(r.raw))) }}
	case "__get_bitmask", "__get_cpumask":
		f := p.field()
		return value{text: func(dst []byte, r record) []byte {
			return bitmap{f.Bytes(r.raw), machine}.appendHex(dst)
		}}
	case "__print_flags", "__print_flags_u64":
		return p.flags()
	case "__print_symbolic", "__print_symbolic_u64":
		return p.symbolic()
	case "__print_hex", "__print_hex_str":
		data, length := p.dataArgument(), p.nextNumber()
		separator := " "
		if name == "__print_hex_str" {
			separator = ""
		}
		return value{text: func(dst []byte, r record) []byte {
			return appendHexBytes(dst, prefix(data(r), length(r)), separator)
		}}
	case "__print_array":
		data, count, size := p.dataArgument(), p.nextNumber(), p.nextElemSize()
		return value{text: func(dst []byte, r record) []byte {
			return appendArray(dst, prefix(data(r), count(r)*uint64(size)), size, machine)
		}}
	case "__print_dynamic_array":
		f, size := p.field(), p.nextElemSize()
		return value{text: func(dst []byte, r record) []byte { return appendArray(dst, f.Bytes(r.raw), size, machine) }}
	case "__builtin_expect":
		v := p.expression()
		p.nextNumber()
		return v
	case "__builtin_constant_p":
		p.expression()
		return constant(0, cInt)
	case "__fswab16", "__builtin_bswap16":
		return p.swapBytes(2)
	case "__fswab32", "__builtin_bswap32":
		return p.swapBytes(4)
	case "__fswab64", "__builtin_bswap64":
		return p.swapBytes(8)
	}
	return p.fail("only the kernel has the function %s", name)
}

func prefix(b []byte, n uint64) []byte { return b[:min(n, uint64(len(b)))] }

func (p *parser) dataArgument() func(record) []byte {
	v := p.known(p.expression())
	if v.data == nil {
		p.fail("only the kernel can follow a pointer")
	}
	return v.data
}

func (p *parser) nextNumber() func(record) uint64 {
	p.expect(",")
	return p.known(p.asNumber(p.expression())).number
}

func (p *parser) nextElemSize() int {
	size := int(p.nextNumber()(record{}))
	if !isIntSize(size) {
		p.fail("array elements of %d bytes", size)
	}
	return size
}

func (p *parser) swapBytes(size int) value {
	v := p.asNumber(p.expression())
	return derive(intType{size, false}, func(r record) uint64 {
		return bits.ReverseBytes64(v.number(r)) >> (64 - 8*size)
	}, v)
}

// maxDelimiter keeps a small format from making a huge line.
const maxDelimiter = 16

// fixedText evaluates text that is the same for every record. After an error
// the expression may be half built, and must not run.
func (p *parser) fixedText(v value) string {
	if text := p.asText(v); p.err == nil {
		return string(text(nil, record{}))
	}
	return ""
}

type namedValue struct {
	value uint64
	name  string
}

// table compiles the list `, {1, "A"}, {2, "B"}`, cutting the values to the
// width of t. Entries whose value only the kernel knows are left out, so that
// they print as numbers.
func (p *parser) table(t intType) []namedValue {
	var table []namedValue
	for ended := false; p.accept(",") && p.accept("{"); {
		if p.accept("}") {
			continue
		}
		key := p.asNumber(p.expression())
		p.expect(",")
		name := p.expression()
		p.expect("}")
		// A null name ends the list.
		if ended = ended || name.text == nil; !ended && key.unknown == "" {
			table = append(table, namedValue{t.convert(key.number(record{})), p.fixedText(name)})
		}
	}
	return table
}

// tableKey compiles the value to look up, and returns the unsigned type in
// which it is compared.
func (p *parser) tableKey() (func(record) uint64, intType) {
	v := p.known(p.asNumber(p.expression()))
	return v.number, intType{v.typ.promote().size, false}
}

func (p *parser) symbolic() value {
	key, t := p.tableKey()
	table := p.table(t)
	return value{text: func(dst []byte, r record) []byte {
		v := t.convert(key(r))
		for _, entry := range table {
			if entry.value == v {
				return append(dst, entry.name...)
			}
		}
		return strconv.AppendUint(append(dst, "0x"...), v, 16)
	}}
}

func (p *parser) flags() value {
	key, t := p.tableKey()
	p.expect(",")
	delimiter := p.fixedText(p.expression())
	if len(delimiter) > maxDelimiter {
		p.fail("a delimiter of %d bytes", len(delimiter))
	}
	table := p.table(t)
	return value{text: func(dst []byte, r record) []byte {
		v, before := t.convert(key(r)), ""
		for _, entry := range table {
			if entry.value != 0 && v&entry.value == entry.value {
				dst = append(append(dst, before...), entry.name...)
				v, before = v&^entry.value, delimiter
			}
		}
		if v != 0 {
			dst = strconv.AppendUint(append(append(dst, before...), "0x"...), v, 16)
		}
		return dst
	}}
}
