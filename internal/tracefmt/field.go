package tracefmt

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"gperf/internal/text"
)

type storage uint8

const (
	scalar   storage = iota
	array            // in place; a size of 0 runs to the record's end
	dataLoc          // a 16-bit length and an offset from the record's start
	relative         // the same, with the offset from the field's end
)

// Field is one member of a tracepoint's record.
type Field struct {
	Name         string
	Type         string // in C, without array bounds
	Offset, Size int
	Signed       bool

	storage  storage
	elemSize int
	machine  Machine
}

// parseField reads "char comm[16]; offset:8; size:16; signed:0;".
func parseField(line string, machine Machine) (Field, error) {
	f := Field{machine: machine, Offset: -1, Size: -1}
	declaration, properties, _ := strings.Cut(line, ";")
	for property := range strings.SplitSeq(properties, ";") {
		key, value, _ := strings.Cut(strings.TrimSpace(property), ":")
		n, err := strconv.ParseUint(value, 10, 20)
		switch {
		case err != nil:
		case key == "offset":
			f.Offset = int(n)
		case key == "size":
			f.Size = int(n)
		case key == "signed":
			f.Signed = n != 0
		}
	}
	declaration = strings.TrimSpace(declaration)
	count := 0
	if open := strings.IndexByte(declaration, '['); open >= 0 {
		if end := strings.LastIndexByte(declaration, ']'); end > open {
			f.storage = array
			count, _ = strconv.Atoi(declaration[open+1 : end])
			declaration = strings.TrimSpace(declaration[:open] + " " + declaration[end+1:])
		}
	}
	if rest, ok := strings.CutPrefix(declaration, "__data_loc "); ok {
		f.storage, declaration = dataLoc, rest
	} else if rest, ok := strings.CutPrefix(declaration, "__rel_loc "); ok {
		f.storage, declaration = relative, rest
	}
	split := strings.LastIndexAny(declaration, " *") + 1
	f.Type, f.Name = strings.TrimSpace(declaration[:split]), declaration[split:]
	if f.Name == "" || f.Offset < 0 || f.Size < 0 {
		return f, fmt.Errorf("field %q lacks a name, an offset or a size", line)
	}
	if f.storage == scalar && !isIntSize(f.Size) {
		f.storage, f.elemSize = array, 1
	} else if f.storage == array && count > 0 && isIntSize(f.Size/count) {
		f.elemSize = f.Size / count
	} else if t, ok := lookupType(f.Type, machine); ok {
		f.elemSize = t.size
	} else {
		f.elemSize = 1
	}
	return f, nil
}

func isIntSize(n int) bool { return n == 1 || n == 2 || n == 4 || n == 8 }

// clip returns the part of raw[offset:offset+size] that exists.
func clip(raw []byte, offset, size int) []byte {
	return raw[min(offset, len(raw)):min(offset+size, len(raw))]
}

// Bytes returns the field's storage within raw, following a dynamic array to
// its contents. It is short or empty if raw is.
func (f *Field) Bytes(raw []byte) []byte {
	switch {
	case f.storage >= dataLoc:
		location := f.machine.uint(clip(raw, f.Offset, 4))
		offset := int(location & 0xffff)
		if f.storage == relative {
			offset += f.Offset + 4
		}
		return clip(raw, offset, int(location>>16))
	case f.Size == 0:
		return clip(raw, f.Offset, len(raw))
	}
	return clip(raw, f.Offset, f.Size)
}

// Uint returns a scalar field, sign-extended if it is signed, or 0 if raw is
// too short.
func (f *Field) Uint(raw []byte) uint64 {
	if f.Offset+f.Size > len(raw) {
		return 0
	}
	return f.intType().convert(f.machine.uint(raw[f.Offset : f.Offset+f.Size]))
}

func (f *Field) intType() intType { return intType{f.Size, f.Signed} }

func (f *Field) isString() bool {
	return f.storage != scalar && (f.Type == "char" || f.Type == "const char")
}

// cString returns b up to its first NUL.
func cString(b []byte) []byte {
	b, _, _ = bytes.Cut(b, []byte{0})
	return b
}

func (f *Field) appendText(dst, raw []byte) []byte {
	switch {
	case f.isString():
		return append(dst, cString(f.Bytes(raw))...)
	case f.storage != scalar:
		return appendArray(dst, f.Bytes(raw), f.elemSize, f.machine)
	case strings.HasSuffix(f.Type, "*") || f.Type == "unsigned long":
		return strconv.AppendUint(append(dst, "0x"...), f.Uint(raw), 16)
	}
	return appendDecimal(dst, f.Uint(raw), f.Signed)
}

func (f *Field) appendJSON(dst, raw []byte) []byte {
	switch {
	case f.isString():
		return text.AppendJSON(dst, cString(f.Bytes(raw)))
	case f.storage != scalar:
		dst = append(dst, '[')
		elem, data := intType{f.elemSize, f.Signed}, f.Bytes(raw)
		for i := 0; i+elem.size <= len(data); i += elem.size {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = appendDecimal(dst, elem.convert(f.machine.uint(data[i:i+elem.size])), f.Signed)
		}
		return append(dst, ']')
	case strings.HasSuffix(f.Type, "*"):
		// Addresses exceed the integers that many JSON readers keep exact.
		return append(strconv.AppendUint(append(dst, `"0x`...), f.Uint(raw), 16), '"')
	}
	return appendDecimal(dst, f.Uint(raw), f.Signed)
}

func appendDecimal(dst []byte, v uint64, signed bool) []byte {
	if signed {
		return strconv.AppendInt(dst, int64(v), 10)
	}
	return strconv.AppendUint(dst, v, 10)
}

// appendArray appends "{0x1,0x2}", as the kernel's __print_array does.
func appendArray(dst, data []byte, elemSize int, machine Machine) []byte {
	dst = append(dst, '{')
	for i := 0; i+elemSize <= len(data); i += elemSize {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = strconv.AppendUint(append(dst, "0x"...), machine.uint(data[i:i+elemSize]), 16)
	}
	return append(dst, '}')
}
