package tracefmt

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// maxNesting is several times the depth of the kernel's deepest macros.
const maxNesting = 256

// maxSteps bounds the operations that are left to do for each record. The
// kernel's longest formats have a few hundred.
const maxSteps = 4096

// parser compiles the arguments of a "print fmt". After an error it sees no
// more tokens, so every loop ends and callers need not check each step.
type parser struct {
	tokens  []string
	event   *Event
	machine Machine
	depth   int
	steps   int
	err     error
}

func (p *parser) fail(format string, args ...any) value {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
	p.tokens = nil
	return constant(0, cInt)
}

func (p *parser) peek(i int) string {
	if i < len(p.tokens) {
		return p.tokens[i]
	}
	return ""
}

func (p *parser) next() string {
	token := p.peek(0)
	p.tokens = p.tokens[min(1, len(p.tokens)):]
	return token
}

func (p *parser) accept(token string) bool {
	if p.peek(0) != token {
		return false
	}
	p.next()
	return true
}

func (p *parser) expect(token string) {
	if !p.accept(token) {
		p.fail("expected %q before %q", token, p.peek(0))
	}
}

// asNumber returns v if it is a number.
func (p *parser) asNumber(v value) value {
	if v.number == nil {
		return p.fail("text or an array is used as a number")
	}
	return v
}

// known returns v if it needs nothing that only the kernel knows.
func (p *parser) known(v value) value {
	if v.unknown != "" {
		return p.fail("only the kernel knows %s", v.unknown)
	}
	return v
}

// asText returns what %s prints for v.
func (p *parser) asText(v value) printer {
	switch v = p.known(v); {
	case v.text != nil:
		return v.text
	case v.data != nil:
		return func(dst []byte, r record) []byte { return append(dst, cString(v.data(r))...) }
	}
	table := p.machine.Strings
	return func(dst []byte, r record) []byte {
		address := v.number(r)
		if s, ok := table[address]; ok {
			return append(dst, s...)
		}
		if address == 0 {
			return append(dst, "(null)"...)
		}
		return strconv.AppendUint(dst, address, 16)
	}
}

func (p *parser) enter() {
	if p.depth++; p.depth > maxNesting {
		p.fail("expression is nested more than %d deep", maxNesting)
	}
}

func (p *parser) leave() { p.depth-- }

// step counts the operation that made v, unless it is done already.
func (p *parser) step(v value) value {
	if v.constant || v.text != nil {
		return v
	}
	if p.steps++; p.steps > maxSteps {
		return p.fail("more than %d operations", maxSteps)
	}
	return v
}

func (p *parser) expression() value {
	p.enter()
	defer p.leave()
	condition := p.binary(1)
	if !p.accept("?") {
		return condition
	}
	condition = p.asNumber(condition)
	if p.accept(":") {
		return orElse(condition, p.asNumber(p.expression()))
	}
	yes := p.expression()
	p.expect(":")
	no := p.expression()
	test := condition.number
	if yes.number != nil && no.number != nil {
		t := balance(yes.typ, no.typ)
		return derive(t, func(r record) uint64 {
			if test(r) != 0 {
				return t.convert(yes.number(r))
			}
			return t.convert(no.number(r))
		}, condition, yes, no)
	}
	printYes, printNo := p.asText(yes), p.asText(no)
	return value{unknown: condition.unknown, text: func(dst []byte, r record) []byte {
		if test(r) != 0 {
			return printYes(dst, r)
		}
		return printNo(dst, r)
	}}
}

func (p *parser) binary(lowest int) value {
	left := p.unary()
	for precedence(p.peek(0)) >= lowest {
		operator := p.next()
		right := p.asNumber(p.binary(precedence(operator) + 1))
		if left.data != nil && operator == "+" {
			left = advance(left, right)
		} else {
			left = operate(operator, p.asNumber(left), right)
		}
		left = p.step(left)
	}
	return left
}

func (p *parser) unary() value {
	p.enter()
	defer p.leave()
	return p.step(p.operand())
}

func (p *parser) operand() value {
	switch {
	case p.accept("-"):
		return operate("-", constant(0, cInt), p.asNumber(p.unary()))
	case p.accept("~"):
		return operate("^", constant(math.MaxUint64, cInt), p.asNumber(p.unary()))
	case p.accept("!"):
		return operate("==", constant(0, cInt), p.asNumber(p.unary()))
	case p.accept("+"):
		return p.unary()
	case p.accept("*"):
		return p.element(p.unary(), constant(0, cInt))
	case p.accept("&"):
		return p.address()
	case p.accept("sizeof"):
		name, n := p.typeName()
		if t, ok := lookupType(name, p.machine); ok {
			p.tokens = p.tokens[n:]
			return constant(uint64(t.size), intType{p.machine.LongSize, false})
		}
		return p.fail("only the kernel knows the size of %q", name)
	}
	if name, n := p.typeName(); p.isCast(name, p.peek(n)) {
		p.tokens = p.tokens[n:]
		return p.cast(name, p.unary())
	}
	v := p.primary()
	for p.accept("[") {
		v = p.element(v, p.asNumber(p.expression()))
		p.expect("]")
	}
	return v
}

// address compiles the operand of &, which must lie in the record.
func (p *parser) address() value {
	if p.accept("(") {
		defer p.expect(")")
	}
	p.expect("REC")
	p.expect("->")
	v := fieldData(p.field())
	if p.accept("[") {
		v = advance(v, p.asNumber(p.expression()))
		p.expect("]")
	}
	return v
}

func (p *parser) element(array, index value) value {
	if array.data == nil {
		return p.fail("only the kernel can follow a pointer")
	}
	rest, machine := advance(array, index), p.machine
	return value{typ: rest.typ, unknown: rest.unknown, number: func(r record) uint64 {
		return rest.typ.convert(machine.uint(clip(rest.data(r), 0, rest.typ.size)))
	}}
}

// typeName returns what could be a type between the parentheses that come
// next, and how many tokens that takes.
func (p *parser) typeName() (name string, n int) {
	if p.peek(0) != "(" || !isIdentifier(p.peek(1)) {
		return "", 0
	}
	for n = 2; isIdentifier(p.peek(n)); {
		n++
	}
	for p.peek(n) == "*" {
		n++
	}
	if p.peek(n) != ")" {
		return "", 0
	}
	return strings.Join(p.tokens[1:n], " "), n + 1
}

// isCast tells "(type) x" from "(name) - x" without knowing the kernel's typedefs.
func (p *parser) isCast(name, following string) bool {
	if _, known := lookupType(name, p.machine); known || strings.HasSuffix(name, "_t") {
		return true
	}
	return name != "" && following != "" && (isWordByte(following[0]) || strings.Contains("(~!", following))
}

func (p *parser) cast(name string, v value) value {
	t, known := lookupType(name, p.machine)
	pointee, isPointer := strings.CutSuffix(name, "*")
	switch {
	case v.data != nil:
		if elem, ok := lookupType(pointee, p.machine); ok {
			v.typ = elem
		}
		return v
	case v.number == nil || !known:
		return v
	case name == "bool":
		return operate("!=", v, constant(0, cInt))
	case isPointer && v.constant:
		// Page events print (struct page *)vmemmap_base + pfn. As in perf, the
		// base counts as 0, which keeps the rest of those events readable.
		v.unknown = ""
	}
	return derive(t, func(r record) uint64 { return t.convert(v.number(r)) }, v)
}

func (p *parser) primary() value {
	switch token := p.next(); {
	case token == "":
		return p.fail("expression ends early")
	case token == "(":
		defer p.expect(")")
		if p.peek(0) == "REC" && p.peek(1) == ")" && p.peek(2) == "->" {
			// "(REC)->x" reads as "(REC->x)".
			copy(p.tokens[1:], []string{"->", p.peek(3), ")"})
		}
		return p.expression()
	case token[0] == '"':
		return literal(p.quoted(token))
	case token[0] == '\'':
		return constant(uint64((unescape(token[1:len(token)-1]) + "\x00")[0]), cInt)
	case isDigit(token[0]):
		return p.integer(token)
	case token == "REC":
		p.expect("->")
		return fieldValue(p.field())
	case token == "true" || token == "false":
		return constant(truth(token == "true"), cInt)
	case !isIdentifier(token):
		return p.fail("unexpected %q", token)
	case p.accept("("):
		defer p.expect(")")
		return p.call(token)
	default:
		v := constant(0, cInt)
		v.unknown = token
		return v
	}
}

// quoted joins the string literal first with those that follow it.
func (p *parser) quoted(first string) string {
	var s strings.Builder
	for token := first; ; token = p.next() {
		s.WriteString(unescape(token[1 : len(token)-1]))
		if !strings.HasPrefix(p.peek(0), `"`) {
			return s.String()
		}
	}
}

func (p *parser) integer(token string) value {
	digits := strings.TrimRight(token, "uUlL")
	suffix := strings.ToLower(token[len(digits):])
	n, err := strconv.ParseUint(digits, 0, 64)
	if err != nil {
		return p.fail("number %q: %w", token, errors.Unwrap(err))
	}
	t := intType{4, !strings.Contains(suffix, "u")}
	if longs := strings.Count(suffix, "l"); longs > 1 || n > math.MaxUint32 {
		t.size = 8
	} else if longs == 1 {
		t.size = p.machine.LongSize
	}
	if t.convert(n) != n {
		if digits[0] == '0' {
			t.signed = false
		} else {
			t.size = 8
		}
	}
	return constant(n, t)
}

// field consumes a field's name.
func (p *parser) field() *Field {
	name := p.next()
	if name == "ent" && p.accept(".") {
		name = "common_" + p.next()
	}
	if f := p.event.Field(name); f != nil {
		return f
	}
	p.fail("no field %q", name)
	return &Field{elemSize: 1}
}
