package objfile

import (
	"iter"
	"strings"
)

// Lines yields each line of a text table without the space around it, and the
// offset at which what is left ends. A byte order mark is skipped.
func Lines(text string) iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		separator := byte('\n')
		if strings.IndexByte(text, separator) < 0 {
			separator = '\r'
		}
		for start := len(text) - len(strings.TrimPrefix(text, "\ufeff")); start < len(text); {
			length := strings.IndexByte(text[start:], separator)
			if length < 0 {
				length = len(text) - start
			}
			end := start + length
			for end > start && (isBlank(text[end-1]) || text[end-1] == '\r') {
				end--
			}
			if !yield(trimBlanks(text[start:end]), end) {
				return
			}
			start += length + 1
		}
	}
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

func trimBlanks(s string) string {
	for s != "" && isBlank(s[0]) {
		s = s[1:]
	}
	return s
}

// CutHex splits off a hexadecimal field, with or without 0x, and the blanks
// that must follow it. strconv would take most of the time of reading a table.
func CutHex(s string) (value uint64, rest string, ok bool) {
	if len(s) > 2 && s[0] == '0' && s[1]|0x20 == 'x' {
		s = s[2:]
	}
	for i := range min(len(s), 17) {
		// One test for digits and letters, since a CPU cannot predict which comes.
		const hexDigits = 0x3ff | 0x3f<<('A'-'0') | 0x3f<<('a'-'0')
		c := s[i]
		if uint64(hexDigits)>>(c-'0')&1 == 0 {
			return value, trimBlanks(s[i:]), i > 0 && isBlank(c)
		}
		value = value<<4 | uint64(c&0xf+9*(c>>6))
	}
	return 0, "", false
}
