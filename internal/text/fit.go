package text

import (
	"slices"
	"unicode/utf8"
)

// Shorten cuts s to room characters, of which the last is then an ellipsis.
func Shorten(s string, room int) string {
	if len(s) <= room || utf8.RuneCountInString(s) <= room {
		return s
	}
	return string([]rune(s)[:max(room-1, 0)]) + "…"
}

// Fill inserts copies of c at dst[at] until dst[start:] is width bytes long.
func Fill(dst []byte, start, at, width int, c byte) []byte {
	n := width - (len(dst) - start)
	if n <= 0 {
		return dst
	}
	dst = slices.Grow(dst, n)[:len(dst)+n]
	copy(dst[at+n:], dst[at:])
	for i := range n {
		dst[at+i] = c
	}
	return dst
}
