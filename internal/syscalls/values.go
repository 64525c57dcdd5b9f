package syscalls

import (
	"bytes"
	"encoding/binary"
	"iter"
	"strconv"
	"unicode/utf8"
)

// argument is one argument of one call.
type argument struct {
	table *Table
	call  *Call
	param *param
	index int
}

func (a argument) value() uint64 { return a.call.Args[a.index] }

// content returns the bytes of a string or buffer.
func (a argument) content() []byte {
	data := a.call.items[a.index].data
	if kind := a.param.kind; kind == kindPath || kind == kindString || kind == kindOutPath {
		return untilNUL(data)
	}
	return data
}

func (d *Decoder) appendValue(dst []byte, a argument) []byte {
	value := a.value()
	switch a.param.kind {
	case kindConstant:
		// These arguments are ints, whose upper half is whatever the register held.
		return a.param.constants.append(dst, uint64(uint32(value)))
	case kindInt:
		return strconv.AppendInt(dst, int64(int32(value)), 10)
	case kindUint:
		return strconv.AppendUint(dst, uint64(uint32(value)), 10)
	case kindLong:
		return strconv.AppendInt(dst, int64(value), 10)
	case kindSize:
		return strconv.AppendUint(dst, value, 10)
	case kindBits:
		return appendHex(dst, uint64(uint32(value)))
	case kindHex:
		return appendHex(dst, value)
	case kindMode:
		return appendMode(dst, value)
	case kindSocketOption:
		const solSocket, solTCP = 1, 6
		var options constants
		switch int32(a.call.Args[a.index-1]) {
		case solSocket:
			options = a.table.sets["SOL_SOCKET"]
		case solTCP:
			options = a.table.sets["SOL_TCP"]
		}
		return options.append(dst, uint64(uint32(value)))
	case kindFD, kindDirFD:
		return d.appendFD(dst, a)
	}
	copied := a.call.items[a.index]
	if copied.data == nil || len(copied.data) < int(kinds[a.param.kind].size) {
		return appendPointer(dst, value)
	}
	return appendCopied(dst, a, copied)
}

func (d *Decoder) appendFD(dst []byte, a argument) []byte {
	const atFDCWD = -100
	fd := int32(a.value())
	if fd == atFDCWD && a.param.kind == kindDirFD {
		return append(dst, "AT_FDCWD"...)
	}
	dst = strconv.AppendInt(dst, int64(fd), 10)
	if copied := a.call.items[a.index]; copied.data != nil {
		d.scratch = appendFilePath(d.scratch[:0], copied)
		dst = append(appendEscaped(append(dst, '<'), d.scratch, '>'), '>')
	}
	return dst
}

// appendFilePath appends what /proc/PID/fd would show for a descriptor. The
// item has the path's names from last to first or, for a file without a path,
// its inode, its file system's magic number and its name.
func appendFilePath(dst []byte, file item) []byte {
	const pseudoHeaderSize = 12
	if file.flags&itemWholePath != 0 {
		return append(dst, file.data...)
	}
	if file.flags&itemPseudo != 0 && len(file.data) >= pseudoHeaderSize {
		return appendPseudoFile(dst, binary.LittleEndian.Uint64(file.data),
			binary.LittleEndian.Uint32(file.data[8:]), untilNUL(file.data[pseudoHeaderSize:]))
	}
	dst = appendMore(dst, file)
	if len(file.data) == 0 {
		return append(dst, '/')
	}
	for names := file.data; len(names) > 0; {
		names = names[:len(names)-1]
		start := bytes.LastIndexByte(names, 0) + 1
		dst = append(append(dst, '/'), names[start:]...)
		names = names[:start]
	}
	return dst
}

func appendPseudoFile(dst []byte, inode uint64, magic uint32, name []byte) []byte {
	switch magic {
	case 0x50495045:
		dst = append(dst, "pipe"...)
	case 0x534f434b:
		dst = append(dst, "socket"...)
	case 0x6e736673:
		dst = append(dst, "namespace"...)
	case 0x50494446:
		return append(dst, "anon_inode:[pidfd]"...)
	case 0x09041934:
		return append(append(dst, "anon_inode:"...), name...)
	default:
		return append(append(dst, '/'), bytes.TrimPrefix(name, []byte("/"))...)
	}
	return append(strconv.AppendUint(append(dst, ":["...), inode, 10), ']')
}

// words yields the NUL-terminated strings of data, and any unterminated rest.
func words(data []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(data) > 0 {
			word := untilNUL(data)
			if data = data[min(len(word)+1, len(data)):]; !yield(word) {
				return
			}
		}
	}
}

func appendMore(dst []byte, copied item) []byte {
	if copied.flags&itemMore != 0 {
		dst = append(dst, "..."...)
	}
	return dst
}

func appendHex(dst []byte, value uint64) []byte {
	if value == 0 {
		return append(dst, '0')
	}
	return strconv.AppendUint(append(dst, "0x"...), value, 16)
}

func appendPointer(dst []byte, value uint64) []byte {
	if value == 0 {
		return append(dst, "NULL"...)
	}
	return appendHex(dst, value)
}

func appendMode(dst []byte, value uint64) []byte {
	if dst = append(dst, '0'); uint16(value) == 0 {
		return dst
	}
	return strconv.AppendUint(dst, uint64(uint16(value)), 8)
}

func appendQuoted(dst, data []byte) []byte {
	return append(appendEscaped(append(dst, '"'), data, '"'), '"')
}

// appendEscaped writes data so that it can neither drive a terminal nor seem
// to end early, and so that the exact bytes can be read back.
func appendEscaped(dst, data []byte, delimiter byte) []byte {
	const digits = "0123456789abcdef"
	for i := 0; i < len(data); i++ {
		switch b := data[i]; {
		case b == delimiter || b == '\\':
			dst = append(dst, '\\', b)
		case b >= ' ' && b <= '~':
			dst = append(dst, b)
		case b >= '\t' && b <= '\r':
			dst = append(dst, '\\', "tnvfr"[b-'\t'])
		default:
			if r, size := utf8.DecodeRune(data[i:]); size > 1 && strconv.IsPrint(r) {
				dst = append(dst, data[i:i+size]...)
				i += size - 1
			} else {
				dst = append(dst, '\\', 'x', digits[b>>4], digits[b&15])
			}
		}
	}
	return dst
}
