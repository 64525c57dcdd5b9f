// Package text formats names and numbers for people, and reads their lists of numbers.
package text

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// AppendSafe appends an untrusted name so that it stays on one line and cannot
// drive a terminal. Control characters, bidirectional overrides and invalid
// UTF-8 become escapes such as \n and \x1b; all else is unchanged.
func AppendSafe[T string | []byte](dst []byte, name T) []byte {
	clean := 0
	for i := 0; i < len(name); {
		if c := name[i]; c >= ' ' && c < 0x7f {
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(string(name[i:min(i+utf8.UTFMax, len(name))]))
		if size == 1 || !unicode.IsGraphic(r) {
			quoted := strconv.QuoteToASCII(string(name[i : i+size]))
			dst = append(append(dst, name[clean:i]...), quoted[1:len(quoted)-1]...)
			clean = i + size
		}
		i += size
	}
	return append(dst, name[clean:]...)
}

// Safe is AppendSafe for a string.
func Safe(name string) string { return string(AppendSafe(nil, name)) }

// ShellWord quotes s, if it needs that, for a command that users will paste.
func ShellWord(s string) string {
	plain := func(r rune) bool {
		return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_-./:,+@%=", r)
	}
	switch {
	case s != "" && !strings.ContainsFunc(s, func(r rune) bool { return !plain(r) }):
		return s
	case Safe(s) == s:
		return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
	}
	return "$'" + Safe(strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(s)) + "'"
}
