// Package unxz reads xz streams that cannot be trusted. The library allocates
// for each block whatever dictionary it declares, up to 4 GiB, and has no limit.
package unxz

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/ulikunitz/xz"
	"github.com/ulikunitz/xz/lzma"
)

const (
	// maxDictionary is twice that of xz -9.
	maxDictionary = 128 << 20
	// dictionaryPerByte bounds those of further blocks by the input so far.
	dictionaryPerByte = 8192

	maxHeader = 1024
	piece     = 4096
)

var errDictionary = errors.New("xz: its blocks ask for too much memory")

// NewReader returns a reader of what source unpacks to.
func NewReader(source io.Reader) (io.Reader, error) {
	s := &screen{in: bufio.NewReaderSize(source, 16*piece), allowance: maxDictionary}
	return xz.ReaderConfig{DictCap: lzma.MinDictCap}.NewReader(s)
}

// A screen passes on bytes once it has paid for the block headers among them.
// Those lie at multiples of four and have a checksum, so it need not follow the
// stream's structure.
type screen struct {
	in        *bufio.Reader
	passed    int // bytes of in that may be read
	allowance int64
}

func (s *screen) Read(p []byte) (int, error) {
	if s.passed == 0 {
		ahead, err := s.in.Peek(piece + maxHeader)
		if len(ahead) == 0 || err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		for at := 0; at < min(len(ahead), piece); at += 4 {
			size := declaredDictionary(ahead[at:])
			if s.allowance += 4*dictionaryPerByte - size; size > maxDictionary || s.allowance < 0 {
				return 0, errDictionary
			}
		}
		s.passed = min(len(ahead), piece)
	}
	n, err := s.in.Read(p[:min(len(p), s.passed)])
	s.passed -= n
	return n, err
}

// declaredDictionary returns zero unless data starts with the header of a block
// that the library accepts: one with a single filter.
func declaredDictionary(data []byte) int64 {
	const sizeFlags = 0xc0
	end := 4 * int(data[0])
	if end == 0 || end+4 > len(data) || data[1]&^sizeFlags != 0 || crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return 0
	}
	// The filter's one property ends the header, but for zeroes of padding. If
	// it is zero too, the 1 before it is taken, which means a few kilobytes.
	for data[end-1] == 0 {
		end--
	}
	size, _ := lzma.DecodeDictCap(data[end-1])
	return size
}
