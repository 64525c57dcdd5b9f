package objfile

import (
	"encoding/binary"
	"errors"
	"math/bits"
)

var errDeflate = errors.New("damaged deflate stream")

// An inflater decodes a deflate stream (RFC 1951) a block at a time.
//
// Distributions compress their debug files, and with a streaming decoder the C
// library's alone takes longer than all the rest of a small report. A section
// needs no window and no reader: its input and output are both one buffer.
type inflater struct {
	in     []byte // followed by inflatePadding bytes
	pos    int
	buffer uint64
	count  uint // of the bits in buffer
	last   bool

	lengths, distances huffman
}

// inflatePadding lets the input be read by words right up to its end.
const inflatePadding = 16

// A code is a decoded symbol: its value from bit 16 up, the number of extra
// bits from bit 8, one of the kinds below, and its length in the low four bits.
type code uint32

const (
	codeLiteral code = 1 << (4 + iota)
	codeMatch
	codeEnd

	tableBits = 11
	maxCode   = 15
)

// A huffman decodes short codes by table, and the rare long ones bit by bit.
type huffman struct {
	table  [1 << tableBits]code
	counts [maxCode + 1]uint16
	sorted [288]code // by length, then by symbol
}

func lengthCode(symbol int) code {
	switch n := code(symbol - 257); {
	case symbol < 256:
		return code(symbol)<<16 | codeLiteral
	case symbol == 256:
		return codeEnd
	case n < 4:
		return (3+n)<<16 | codeMatch
	case n < 28:
		return (3+(4+n%4)<<(n/4-1))<<16 | (n/4-1)<<8 | codeMatch
	case n == 28:
		return 258<<16 | codeMatch
	}
	return 0
}

func distanceCode(symbol int) code {
	switch n := code(symbol); {
	case n < 2:
		return (1+n)<<16 | codeMatch
	case n < 30:
		return (1+(2+n%2)<<(n/2-1))<<16 | (n/2-1)<<8 | codeMatch
	}
	return 0
}

// build assigns the canonical codes. A code that is left unused decodes to
// zero, which is of no kind.
func (h *huffman) build(sizes []uint8, meaning func(symbol int) code) {
	*h = huffman{}
	for _, size := range sizes {
		h.counts[size]++
	}
	var next, place [maxCode + 2]uint16
	for size := 1; size <= maxCode; size++ {
		next[size+1], place[size+1] = (next[size]+h.counts[size])<<1, place[size]+h.counts[size]
	}
	for symbol, size := range sizes {
		if size == 0 {
			continue
		}
		c := meaning(symbol) | code(size)
		h.sorted[place[size]] = c
		for i := int(bits.Reverse16(next[size]) >> (16 - size)); size <= tableBits && i < len(h.table); i += 1 << size {
			h.table[i] = c
		}
		next[size]++
		place[size]++
	}
}

func (h *huffman) decode(buffer uint64) code {
	if c := h.table[buffer&(1<<tableBits-1)]; c != 0 {
		return c
	}
	return h.decodeLong(buffer)
}

func (h *huffman) decodeLong(buffer uint64) code {
	rank, place := 0, 0
	for _, count := range h.counts[1:] {
		if rank = rank<<1 | int(buffer&1); rank < int(count) {
			return h.sorted[place+rank]
		}
		rank, place, buffer = rank-int(count), place+int(count), buffer>>1
	}
	return 0
}

// take returns the next n bits. Past the end of the input they are zeros,
// which block then notices.
func (z *inflater) take(n uint) int {
	for ; z.count < maxCode+n; z.count += 8 {
		if z.pos < len(z.in) {
			z.buffer |= uint64(z.in[z.pos]) << z.count
		}
		z.pos++
	}
	value := z.buffer & (1<<n - 1)
	z.buffer, z.count = z.buffer>>n, z.count-n
	return int(value)
}

// block appends one block to out, within its capacity.
func (z *inflater) block(out []byte) ([]byte, error) {
	if z.last || z.pos > len(z.in) {
		return nil, errDeflate
	}
	z.last = z.take(1) == 1
	var sizes [288 + 32]uint8
	lengths, distances := 288, 32
	switch z.take(2) {
	case 0:
		return z.storedBlock(out)
	case 1:
		for i := range sizes {
			sizes[i] = fixedSize(i)
		}
	case 2:
		lengths, distances = 257+z.take(5), 1+z.take(5)
		if !z.readSizes(sizes[:lengths+distances]) {
			return nil, errDeflate
		}
	default:
		return nil, errDeflate
	}
	z.lengths.build(sizes[:lengths], lengthCode)
	z.distances.build(sizes[lengths:][:distances], distanceCode)
	return z.codedBlock(out)
}

func fixedSize(symbol int) uint8 {
	switch {
	case symbol >= 288: // the distances
		return 5
	case symbol < 144 || symbol >= 280:
		return 8
	case symbol < 256:
		return 9
	}
	return 7
}

func (z *inflater) storedBlock(out []byte) ([]byte, error) {
	z.take(z.count % 8)
	size, check := z.take(16), z.take(16)
	z.pos, z.buffer, z.count = z.pos-int(z.count/8), 0, 0
	if size^check != 0xffff || size > len(z.in)-z.pos || size > cap(out)-len(out) {
		return nil, errDeflate
	}
	z.pos += size
	return append(out, z.in[z.pos-size:z.pos]...), nil
}

// readSizes reads the code lengths of a block, which are themselves coded.
func (z *inflater) readSizes(sizes []uint8) bool {
	order := [...]uint8{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}
	var meta [len(order)]uint8
	for _, symbol := range order[:4+z.take(4)] {
		meta[symbol] = uint8(z.take(3))
	}
	z.lengths.build(meta[:], lengthCode)
	for i := 0; i < len(sizes); {
		c := z.lengths.decode(z.buffer) // take leaves a whole code in the buffer
		z.take(uint(c & 15))
		size, repeat := uint8(c>>16), 1
		switch {
		case c == 0 || size == 16 && i == 0:
			return false
		case size == 16:
			size, repeat = sizes[i-1], 3+z.take(2)
		case size == 17:
			size, repeat = 0, 3+z.take(3)
		case size == 18:
			size, repeat = 0, 11+z.take(7)
		}
		if repeat > len(sizes)-i {
			return false
		}
		for ; repeat > 0; repeat-- {
			sizes[i] = size
			i++
		}
	}
	return true
}

func (z *inflater) codedBlock(out []byte) ([]byte, error) {
	in, pos, buffer, count := z.in, z.pos, z.buffer, z.count
	n := len(out)
	out = out[:cap(out)]
	for pos+8 <= len(in) {
		// A refill gives 56 bits or more, and a match takes 48 at most.
		buffer |= binary.LittleEndian.Uint64(in[pos:]) << (count & 63)
		pos, count = pos+int(63-count)>>3, count|56
		c := z.lengths.decode(buffer)
		buffer, count = buffer>>(c&15), count-uint(c&15)
		if c&codeLiteral != 0 && n < len(out) {
			out[n] = byte(c >> 16)
			n++
			for c = z.lengths.table[buffer&(1<<tableBits-1)]; c&codeLiteral != 0 && count >= tableBits && n < len(out); c = z.lengths.table[buffer&(1<<tableBits-1)] {
				buffer, count = buffer>>(c&15), count-uint(c&15)
				out[n] = byte(c >> 16)
				n++
			}
			continue
		}
		if c&codeMatch == 0 {
			if c&codeEnd == 0 {
				break
			}
			z.pos, z.buffer, z.count = pos, buffer&(1<<count-1), count
			return out[:n], nil
		}
		extra := uint(c >> 8 & 15)
		length := int(c>>16) + int(buffer&(1<<extra-1))
		buffer, count = buffer>>extra, count-extra

		c = z.distances.decode(buffer)
		buffer, extra = buffer>>(c&15), uint(c>>8&15)
		distance := int(c>>16) + int(buffer&(1<<extra-1))
		buffer, count = buffer>>extra, count-extra-uint(c&15)
		if c&codeMatch == 0 || distance > n || length > len(out)-n {
			break
		}
		// Whole words may run past the match, into bytes not yet handed out.
		end := n + length
		if distance >= 8 && end+8 <= len(out) {
			for ; n < end; n += 8 {
				*(*[8]byte)(out[n:]) = *(*[8]byte)(out[n-distance:])
			}
		}
		for ; n < end; n++ {
			out[n] = out[n-distance]
		}
		n = end
	}
	return nil, errDeflate
}
