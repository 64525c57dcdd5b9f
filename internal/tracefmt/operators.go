package tracefmt

import (
	"cmp"
)

// orElse is GNU C's "a ?: b", which evaluates a once.
func orElse(a, b value) value {
	t := balance(a.typ, b.typ)
	return derive(t, func(r record) uint64 { return t.convert(cmp.Or(a.number(r), b.number(r))) }, a, b)
}

func precedence(operator string) int {
	switch operator {
	case "||":
		return 1
	case "&&":
		return 2
	case "|":
		return 3
	case "^":
		return 4
	case "&":
		return 5
	case "==", "!=":
		return 6
	case "<", ">", "<=", ">=":
		return 7
	case "<<", ">>":
		return 8
	case "+", "-":
		return 9
	case "*", "/", "%":
		return 10
	}
	return 0
}

// advance returns the array that starts count elements into array.
func advance(array, count value) value {
	return value{typ: array.typ, unknown: count.unknown, data: func(r record) []byte {
		data := array.data(r)
		return clip(data, int(min(count.number(r), uint64(len(data))))*array.typ.size, len(data))
	}}
}

func truth(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

func operate(operator string, left, right value) value {
	operands := balance(left.typ, right.typ)
	result := operands
	switch operator {
	case "<<", ">>":
		operands = left.typ.promote()
		result = operands
	case "||", "&&", "==", "!=", "<", ">", "<=", ">=":
		result = cInt
	}
	apply := operation(operator, operands.signed)
	return derive(result, func(r record) uint64 {
		return result.convert(apply(operands.convert(left.number(r)), operands.convert(right.number(r))))
	}, left, right)
}

func operation(operator string, signed bool) func(a, b uint64) uint64 {
	// Flipping the sign bit makes signed values compare as unsigned ones.
	flip := truth(signed) << 63
	divide := func(a, b uint64) uint64 {
		switch {
		case b == 0:
			return 0
		case signed:
			return uint64(int64(a) / int64(b))
		}
		return a / b
	}
	switch operator {
	case "||":
		return func(a, b uint64) uint64 { return truth(a != 0 || b != 0) }
	case "&&":
		return func(a, b uint64) uint64 { return truth(a != 0 && b != 0) }
	case "|":
		return func(a, b uint64) uint64 { return a | b }
	case "^":
		return func(a, b uint64) uint64 { return a ^ b }
	case "&":
		return func(a, b uint64) uint64 { return a & b }
	case "==":
		return func(a, b uint64) uint64 { return truth(a == b) }
	case "!=":
		return func(a, b uint64) uint64 { return truth(a != b) }
	case "<":
		return func(a, b uint64) uint64 { return truth(a^flip < b^flip) }
	case ">":
		return func(a, b uint64) uint64 { return truth(a^flip > b^flip) }
	case "<=":
		return func(a, b uint64) uint64 { return truth(a^flip <= b^flip) }
	case ">=":
		return func(a, b uint64) uint64 { return truth(a^flip >= b^flip) }
	case "<<":
		return func(a, b uint64) uint64 { return a << b }
	case ">>":
		if signed {
			return func(a, b uint64) uint64 { return uint64(int64(a) >> b) }
		}
		return func(a, b uint64) uint64 { return a >> b }
	case "+":
		return func(a, b uint64) uint64 { return a + b }
	case "-":
		return func(a, b uint64) uint64 { return a - b }
	case "*":
		return func(a, b uint64) uint64 { return a * b }
	case "/":
		return divide
	}
	return func(a, b uint64) uint64 { return a - divide(a, b)*b }
}
