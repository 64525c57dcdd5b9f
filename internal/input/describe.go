package input

import (
	"bytes"
	"slices"
)

// sniffSize is how much of a file is looked at to say what it is.
const sniffSize = 512

// describe says what a file that is no recording seems to be, and what to do.
func describe(start []byte) string {
	const remedy = "; give -i the file that 'gperf record' or 'perf record' wrote"
	isControl := func(c byte) bool { return c < ' ' && c != '\n' && c != '\r' && c != '\t' && c != 0x1b }
	switch {
	case len(start) == 0:
		return "it is empty" + remedy
	case bytes.HasPrefix(start, []byte("\x7fELF")):
		return "it is an ELF file; to profile a program, run 'gperf record PROGRAM' first"
	case bytes.HasPrefix(start, []byte("PK\x03\x04")), len(start) > 262 && string(start[257:262]) == "ustar":
		return "it is an archive; unpack it and give -i the perf.data inside"
	case bytes.HasPrefix(start, []byte("\x04\x22\x4d\x18")), bytes.HasPrefix(start, []byte("7z\xbc\xaf")):
		return "it is packed with lz4 or 7-Zip; unpack it first"
	case !slices.ContainsFunc(start, isControl), bytes.HasPrefix(start, []byte("\xff\xfe")):
		return "it is text, perhaps the output of 'perf script'" + remedy
	case looksLikeProfile(start):
		return "it is a pprof profile; open it with 'go tool pprof'"
	}
	return "it does not begin with PERFILE2" + remedy
}

// looksLikeProfile knows how profile writers begin: with a sample type, or as
// Go's runtime does, with the time or the period's type.
func looksLikeProfile(start []byte) bool {
	return len(start) > 3 && (start[0] == 0x48 || (start[0] == 0x0a || start[0] == 0x5a) && start[2] == 0x08)
}
