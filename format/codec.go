package format

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"unsafe"
)

// codec walks a wire layout in either direction, so that each layout is
// written down once and the reader and the writer cannot disagree.
//
// When decoding, buf is the input that remains; a read past its end sets
// short and yields zeroes. When encoding, buf is the output so far, and the
// values pointed to are only read.
type codec struct {
	buf       []byte
	encoding  bool
	bigEndian bool
	short     bool
}

func (c *codec) take(n int) []byte {
	if n < 0 || n > len(c.buf) {
		c.buf, c.short = nil, true
		return nil
	}
	taken := c.buf[:n:n]
	c.buf = c.buf[n:]
	return taken
}

func (c *codec) u8(p *uint8) {
	if c.encoding {
		c.buf = append(c.buf, *p)
	} else if b := c.take(1); b != nil {
		*p = b[0]
	}
}

func (c *codec) u16(p *uint16) {
	if c.encoding {
		c.buf = binary.LittleEndian.AppendUint16(c.buf, c.swap16(*p))
	} else if b := c.take(2); b != nil {
		*p = c.swap16(binary.LittleEndian.Uint16(b))
	}
}

func (c *codec) u32(p *uint32) {
	if c.encoding {
		c.buf = binary.LittleEndian.AppendUint32(c.buf, c.swap32(*p))
	} else if b := c.take(4); b != nil {
		*p = c.swap32(binary.LittleEndian.Uint32(b))
	}
}

func (c *codec) u64(p *uint64) {
	if c.encoding {
		c.buf = binary.LittleEndian.AppendUint64(c.buf, c.swap64(*p))
	} else if b := c.take(8); b != nil {
		*p = c.swap64(binary.LittleEndian.Uint64(b))
	}
}

func (c *codec) i32(p *int32) {
	v := uint32(*p)
	c.u32(&v)
	if !c.encoding {
		*p = int32(v)
	}
}

func (c *codec) swap16(v uint16) uint16 {
	if c.bigEndian {
		return bits.ReverseBytes16(v)
	}
	return v
}

func (c *codec) swap32(v uint32) uint32 {
	if c.bigEndian {
		return bits.ReverseBytes32(v)
	}
	return v
}

func (c *codec) swap64(v uint64) uint64 {
	if c.bigEndian {
		return bits.ReverseBytes64(v)
	}
	return v
}

// pad skips n bytes, or writes n zeroes.
func (c *codec) pad(n int) {
	if c.encoding {
		c.buf = append(c.buf, make([]byte, n)...)
	} else {
		c.take(n)
	}
}

// array codes a byte array of fixed size.
func (c *codec) array(p []byte) {
	if c.encoding {
		c.buf = append(c.buf, p...)
	} else {
		copy(p, c.take(len(p)))
	}
}

// bytes codes n bytes. Decoded bytes alias the input; encoded ones are
// padded to n.
func (c *codec) bytes(p *[]byte, n int) {
	if c.encoding {
		c.buf = append(c.buf, *p...)
		c.pad(n - len(*p))
	} else {
		*p = c.take(n)
	}
}

// size32 codes a size that the caller checks itself.
func (c *codec) size32(n int) int {
	v := uint32(n)
	c.u32(&v)
	return int(v)
}

// count32 and count64 code the number of entries that follow. A decoded count
// that the remaining input cannot hold at entrySize bytes each is refused, so
// a declared count never sizes an allocation.
func (c *codec) count32(n, entrySize int) int {
	return c.fitting(uint64(c.size32(n)), entrySize)
}

func (c *codec) count64(n, entrySize int) int {
	v := uint64(n)
	c.u64(&v)
	return c.fitting(v, entrySize)
}

func (c *codec) fitting(n uint64, entrySize int) int {
	if room := uint64(len(c.buf)); !c.encoding && (n > room || n*uint64(entrySize) > room) {
		c.buf, c.short = nil, true
		return 0
	}
	return int(n)
}

// sized32 and sized64 code bytes behind their length.
func (c *codec) sized32(p *[]byte) { c.bytes(p, c.count32(len(*p), 1)) }
func (c *codec) sized64(p *[]byte) { c.bytes(p, c.count64(len(*p), 1)) }

// resize gives a list that is being decoded n entries, reusing its memory.
func resize[T any](c *codec, p *[]T, n int) []T {
	if !c.encoding {
		*p = slices.Grow((*p)[:0], n)[:n]
	}
	return *p
}

// words codes n 64-bit words.
func (c *codec) words(p *[]uint64, n int) {
	if c.encoding {
		for i := range n {
			var word uint64
			if i < len(*p) {
				word = (*p)[i]
			}
			c.u64(&word)
		}
		return
	}
	b := c.take(8 * n)
	words := resize(c, p, len(b)/8)
	// Callchains are most of a recording, so they are copied in one go.
	copy(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), len(b)), b)
	if c.bigEndian != hostIsBigEndian() {
		for i, word := range words {
			words[i] = bits.ReverseBytes64(word)
		}
	}
}

// text codes a string in a NUL-padded field of n bytes.
func (c *codec) text(p *string, n int) {
	if c.encoding {
		s := (*p)[:min(len(*p), n)]
		c.buf = append(c.buf, s...)
		c.pad(n - len(s))
		return
	}
	before, _, _ := bytes.Cut(c.take(n), []byte{0})
	*p = string(before)
}

// cString codes a string that ends at its NUL.
func (c *codec) cString(p *string) {
	if c.encoding {
		c.text(p, len(*p)+1)
	} else if end := bytes.IndexByte(c.buf, 0); end >= 0 {
		c.text(p, end+1)
	} else {
		c.take(-1)
	}
}

// tailText codes the NUL-padded string that ends a record's body.
func (c *codec) tailText(p *string) {
	if c.encoding {
		c.text(p, alignUp(len(*p)+1, 8))
	} else {
		c.text(p, len(c.buf))
	}
}

// tailBytes codes the bytes that end a record's body.
func (c *codec) tailBytes(p *[]byte) {
	if c.encoding {
		c.bytes(p, len(*p))
	} else {
		c.bytes(p, len(c.buf))
	}
}

// str codes the length-prefixed string of the feature sections.
func (c *codec) str(p *string) {
	c.text(p, c.count32(alignUp(len(*p)+1, 64), 1))
}

func alignUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// hostIsBigEndian reports the byte order in which this machine's kernel
// writes records.
func hostIsBigEndian() bool { return binary.NativeEndian.Uint16([]byte{0, 1}) == 1 }
