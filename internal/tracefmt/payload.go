package tracefmt

import (
	"encoding/hex"
	"iter"
	"unicode"
	"unicode/utf8"

	"gperf/internal/text"
)

// minString is the shortest run of printable bytes that is taken for a string
// among binary data. Integers often hold shorter ones by chance.
const minString = 4

// textLength returns the length of the printable text that b starts with.
func textLength(b []byte) int {
	n := 0
	for n < len(b) {
		r, size := utf8.DecodeRune(b[n:])
		if r == utf8.RuneError || !unicode.IsPrint(r) && (n == 0 || r != '\n' && r != '\t' && r != '\r') {
			break
		}
		n += size
	}
	return n
}

func allZero(b []byte) bool {
	for _, c := range b {
		if c != 0 {
			return false
		}
	}
	return true
}

// pieces splits a payload into strings (true) and the bytes between them. The
// NULs that pad a last string are dropped.
func pieces(payload []byte) iter.Seq2[[]byte, bool] {
	return func(yield func([]byte, bool) bool) {
		start := 0
		for i := 0; i < len(payload); {
			n := textLength(payload[i:])
			if n == 0 || n < minString && (i > 0 || !allZero(payload[n:])) {
				i += max(n, 1)
				continue
			}
			if i > start && !yield(payload[start:i], false) || !yield(payload[i:i+n], true) {
				return
			}
			if i, start = i+n, i+n; allZero(payload[i:]) {
				return
			}
		}
		if start < len(payload) {
			yield(payload[start:], false)
		}
	}
}

// AppendPayload appends a bpf-output sample's raw data, whose layout only the
// BPF program knows, on one line: each printable string whole and quoted, and
// other bytes in hex, four to a group.
func AppendPayload(dst, payload []byte) []byte {
	start := len(dst)
	for piece, isString := range pieces(payload) {
		if isString {
			dst = append(text.AppendJSON(dst, piece), ' ')
			continue
		}
		for i := 0; i < len(piece); i += 4 {
			dst = append(hex.AppendEncode(dst, clip(piece, i, 4)), ' ')
		}
	}
	return dst[:max(start, len(dst)-1)]
}

// AppendPayloadJSON appends a bpf-output sample's raw data as the JSON object
// {"hex": every byte, "strings": [the printable strings]}.
func AppendPayloadJSON(dst, payload []byte) []byte {
	dst = append(hex.AppendEncode(append(dst, `{"hex":"`...), payload), `","strings":[`...)
	start := len(dst)
	for piece, isString := range pieces(payload) {
		if isString {
			if len(dst) > start {
				dst = append(dst, ',')
			}
			dst = text.AppendJSON(dst, piece)
		}
	}
	return append(dst, "]}"...)
}
