package tracefmt

import (
	"errors"
	"strconv"
	"strings"
)

// tokenize splits C source into identifiers, numbers, quoted literals and
// operators, each as it is written.
func tokenize(source string) ([]string, error) {
	var tokens []string
	for source = strings.TrimSpace(source); source != ""; {
		n := 1
		switch c := source[0]; {
		case isWordByte(c):
			for n < len(source) && isWordByte(source[n]) {
				n++
			}
		case c == '"' || c == '\'':
			for ; n < len(source) && source[n] != c; n++ {
				if source[n] == '\\' {
					n++
				}
			}
			if n++; n > len(source) {
				return nil, errors.New("unterminated literal")
			}
		case len(source) > 1:
			switch source[:2] {
			case "->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||":
				n = 2
			}
		}
		tokens = append(tokens, source[:n])
		source = strings.TrimSpace(source[n:])
	}
	return tokens, nil
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isAlphanumeric(c byte) bool { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z' }

func isWordByte(c byte) bool { return c == '_' || isAlphanumeric(c) }

func isIdentifier(token string) bool {
	return token != "" && isWordByte(token[0]) && !isDigit(token[0])
}

// unescape resolves the backslash escapes of a C literal's contents.
func unescape(s string) string {
	var out []byte
	for s != "" {
		c, n := s[0], 1
		if c == '\\' && len(s) > 1 {
			c, n = s[1], 2
			if r, multibyte, tail, err := strconv.UnquoteChar(s, '"'); err == nil && !multibyte {
				c, n = byte(r), len(s)-len(tail)
			} else if c == '0' {
				c = 0
			}
		}
		out, s = append(out, c), s[n:]
	}
	return string(out)
}
