package tracefmt

import (
	"strconv"
	"strings"

	"gperf/internal/text"
)

const (
	// maxWidth bounds the padding that a format or a record can ask for.
	maxWidth = 512
	// maxConversions and maxLine bound the text of one record.
	maxConversions = 512
	maxLine        = 1 << 20
)

// compile turns `"format", arguments...` into a printer.
func compile(e *Event, source string, machine Machine) (printer, error) {
	tokens, err := tokenize(source)
	if err != nil {
		return nil, err
	}
	p := &parser{tokens: tokens, event: e, machine: machine}
	format := ""
	if first := p.next(); strings.HasPrefix(first, `"`) {
		format = p.quoted(first)
	} else {
		p.fail("no format string")
	}
	var parts []printer
	for format != "" && p.err == nil {
		before, after, found := strings.Cut(format, "%")
		if before != "" {
			parts = append(parts, literal(before).text)
		}
		if format = after; found {
			parts = append(parts, p.conversion(&format))
		}
		if len(parts) > 2*maxConversions {
			p.fail("more than %d conversions", maxConversions)
		}
	}
	if next := p.peek(0); next != "" && next != "," {
		p.fail("unexpected %q", next)
	}
	if p.err != nil {
		return nil, p.err
	}
	return func(dst []byte, r record) []byte {
		limit := len(dst) + maxLine
		for _, part := range parts {
			if dst = part(dst, r); len(dst) > limit {
				break
			}
		}
		return dst
	}, nil
}

// spec is the part of a printf conversion before its verb.
type spec struct {
	flags            string
	width, precision func(record) uint64 // nil if absent
	size             int
}

func (s *spec) has(flag byte) bool { return strings.IndexByte(s.flags, flag) >= 0 }

// take removes the leading bytes of *format that are in set, and returns them.
func take(format *string, set string) string {
	rest := strings.TrimLeft(*format, set)
	taken := (*format)[:len(*format)-len(rest)]
	*format = rest
	return taken
}

func cutPrefix(format *string, prefix string) (found bool) {
	*format, found = strings.CutPrefix(*format, prefix)
	return found
}

func (p *parser) amount(format *string) func(record) uint64 {
	if cutPrefix(format, "*") {
		return p.nextNumber()
	}
	n, err := strconv.ParseUint(take(format, "0123456789"), 10, 31)
	if err != nil {
		return nil
	}
	return constant(n, cInt).number
}

// conversion compiles the conversion at the start of *format, past its %.
func (p *parser) conversion(format *string) printer {
	s := &spec{flags: take(format, "-+ #0"), size: 4}
	s.width = p.amount(format)
	if cutPrefix(format, ".") {
		s.precision = p.amount(format)
	}
	switch take(format, "hlLqzZtj") {
	case "hh":
		s.size = 1
	case "h":
		s.size = 2
	case "l", "z", "Z", "t":
		s.size = p.machine.LongSize
	case "ll", "L", "q", "j":
		s.size = 8
	}
	if *format == "" {
		p.fail("format ends in a conversion")
		return nil
	}
	verb := (*format)[0]
	*format = (*format)[1:]
	switch verb {
	case '%':
		return literal("%").text
	case 'd', 'i', 'u', 'x', 'X', 'o':
		return s.integer(verb, p.nextNumber())
	case 'c':
		number := p.nextNumber()
		return s.padded(func(dst []byte, r record) []byte {
			if c := byte(number(r)); c != 0 {
				return append(dst, c)
			}
			return dst
		})
	case 's':
		p.expect(",")
		return s.padded(p.asText(p.expression()))
	case 'p':
		// As in the kernel, every letter and digit after %p belongs to it.
		n := 0
		for n < len(*format) && isAlphanumeric((*format)[n]) {
			n++
		}
		extension := (*format)[:n]
		*format = (*format)[n:]
		p.expect(",")
		return p.pointer(s, extension, p.known(p.expression()))
	}
	p.fail("unknown conversion %%%c", verb)
	return nil
}

// fill is text.Fill for a width that a format or a record asks for.
func fill(dst []byte, start, at, width int, c byte) []byte {
	return text.Fill(dst, start, at, min(width, maxWidth), c)
}

// pad brings dst[start:] to the conversion's width with spaces.
func (s *spec) pad(dst []byte, start int, r record) []byte {
	if s.width == nil {
		return dst
	}
	width := int(int32(s.width(r)))
	if width < 0 || s.has('-') {
		return fill(dst, start, len(dst), max(width, -width), ' ')
	}
	return fill(dst, start, start, width, ' ')
}

// padded applies the conversion's precision and width to text.
func (s *spec) padded(show printer) printer {
	return func(dst []byte, r record) []byte {
		start := len(dst)
		dst = show(dst, r)
		if s.precision != nil {
			dst = dst[:start+len(prefix(dst[start:], s.precision(r)))]
		}
		return s.pad(dst, start, r)
	}
}

func (s *spec) integer(verb byte, number func(record) uint64) printer {
	t, base, marker := intType{s.size, verb == 'd' || verb == 'i'}, 10, ""
	switch verb {
	case 'x', 'X':
		base, marker = 16, "0"+string(verb)
	case 'o':
		base, marker = 8, "0"
	}
	zeros := s.has('0') && !s.has('-') && s.width != nil && s.precision == nil
	alternate, plus, space := s.has('#'), s.has('+'), s.has(' ')
	return func(dst []byte, r record) []byte {
		start, v := len(dst), t.convert(number(r))
		switch {
		case t.signed && int64(v) < 0:
			dst, v = append(dst, '-'), -v
		case t.signed && plus:
			dst = append(dst, '+')
		case t.signed && space:
			dst = append(dst, ' ')
		case alternate && v != 0:
			dst = append(dst, marker...)
		}
		digits := len(dst)
		dst = strconv.AppendUint(dst, v, base)
		if verb == 'X' {
			toUpper(dst[digits:])
		}
		if s.precision != nil {
			dst = fill(dst, digits, digits, int(int32(s.precision(r))), '0')
		} else if zeros {
			dst = fill(dst, start, digits, int(int32(s.width(r))), '0')
		}
		return s.pad(dst, start, r)
	}
}

func toUpper(hex []byte) {
	for i, c := range hex {
		if c >= 'a' {
			hex[i] = c - 'a' + 'A'
		}
	}
}
