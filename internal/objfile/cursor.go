package objfile

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"unsafe"
)

// A Cursor decodes values from untrusted bytes. A read past the end returns
// zero, moves to the end and sets a flag that stays set, so a caller may
// decode a whole structure and ask Failed once.
type Cursor struct {
	data      []byte
	pos       int
	bigEndian bool
	failed    bool
}

// NewCursor returns a cursor at the start of data.
func NewCursor(data []byte, bigEndian bool) Cursor {
	return Cursor{data: data, bigEndian: bigEndian}
}

// Failed reports whether any read or seek went out of bounds.
func (c *Cursor) Failed() bool { return c.failed }

// Fail marks the data as malformed and moves to its end.
func (c *Cursor) Fail() { c.pos, c.failed = len(c.data), true }

// Pos returns the offset of the next byte.
func (c *Cursor) Pos() uint64 { return uint64(c.pos) }

// Len returns the number of unread bytes.
func (c *Cursor) Len() int { return len(c.data) - c.pos }

// MoveTo moves to an offset from the start of the data.
func (c *Cursor) MoveTo(pos uint64) {
	if c.failed || pos > uint64(len(c.data)) {
		c.Fail()
		return
	}
	c.pos = int(pos)
}

// Skip moves n bytes forward.
func (c *Cursor) Skip(n uint64) {
	if n > uint64(c.Len()) {
		c.Fail()
		return
	}
	c.pos += int(n)
}

// Bytes returns the next n bytes without copying them.
func (c *Cursor) Bytes(n uint64) []byte {
	if n > uint64(c.Len()) {
		c.Fail()
		return nil
	}
	c.pos += int(n)
	return c.data[c.pos-int(n) : c.pos : c.pos]
}

// Sub consumes the next n bytes and returns a cursor over them.
func (c *Cursor) Sub(n uint64) Cursor {
	data := c.Bytes(n)
	return Cursor{data: data, bigEndian: c.bigEndian, failed: c.failed}
}

// U8 reads one byte.
func (c *Cursor) U8() uint8 {
	if c.pos >= len(c.data) {
		c.failed = true
		return 0
	}
	c.pos++
	return c.data[c.pos-1]
}

// U16 reads a 16-bit integer.
func (c *Cursor) U16() uint16 { return uint16(c.Uint(2)) }

// U32 reads a 32-bit integer.
func (c *Cursor) U32() uint32 { return uint32(c.Uint(4)) }

// U64 reads a 64-bit integer.
func (c *Cursor) U64() uint64 { return c.Uint(8) }

// Uint reads an unsigned integer of one to eight bytes.
func (c *Cursor) Uint(size int) uint64 {
	if size < 1 || size > 8 || size > c.Len() {
		c.Fail()
		return 0
	}
	rest := c.data[c.pos:]
	c.pos += size
	if len(rest) < 8 {
		var padded [8]byte
		copy(padded[:], rest)
		rest = padded[:]
	}
	word, unused := binary.LittleEndian.Uint64(rest), uint(64-8*size)&63
	if c.bigEndian {
		return bits.ReverseBytes64(word) >> unused
	}
	return word << unused >> unused
}

// ULEB reads an unsigned LEB128 number. Bits beyond the 64th are dropped.
func (c *Cursor) ULEB() uint64 {
	value, _ := c.leb()
	return value
}

// SLEB reads a signed LEB128 number.
func (c *Cursor) SLEB() int64 {
	value, width := c.leb()
	unused := 64 - min(width, 64)
	return int64(value) << unused >> unused
}

func (c *Cursor) leb() (value uint64, width uint) {
	for pos := c.pos; pos < len(c.data); pos++ {
		b := c.data[pos]
		value |= uint64(b&0x7f) << width
		width += 7
		if b < 0x80 {
			c.pos = pos + 1
			return value, width
		}
	}
	c.Fail()
	return 0, 0
}

// CString reads a NUL-terminated string. The result shares the cursor's
// bytes, which therefore must never change.
func (c *Cursor) CString() string {
	n := bytes.IndexByte(c.data[c.pos:], 0)
	if n < 0 {
		c.Fail()
		return ""
	}
	return unsafe.String(&c.Bytes(uint64(n) + 1)[0], n)
}

// StringAt returns the NUL-terminated string at an offset of a string table,
// or "" if there is none. The result shares the table's bytes.
func StringAt(table []byte, offset uint64) string {
	c := Cursor{data: table}
	c.MoveTo(offset)
	return c.CString()
}
