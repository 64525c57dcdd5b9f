package objfile

import (
	"bufio"
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"

	"gperf/internal/unxz"
)

// maxExpansion is just above the best ratio that deflate can reach.
const maxExpansion = 1100

// unpackerSize is the least that a decompressor takes.
const unpackerSize = 64 << 10

func (s *Section) compressed() bool {
	return s.Flags&elf.SHF_COMPRESSED != 0 || strings.HasPrefix(s.Name, ".zdebug_")
}

// Prefetch starts to decompress a small section on another core.
func (s *Section) Prefetch() {
	const small = 1 << 20
	if s != nil && s.compressed() && s.Size < small {
		go s.Data()
	}
}

// inflate decompresses until size bytes are there, and reports whether no
// more will come. Bytes that were handed out before are never written again.
func (s *Section) inflate(size uint64) (data []byte, done bool) {
	var err error
	if s.unpacker == nil {
		err = s.startInflating()
	}
	if have, want := len(s.inflated), int(min(size, uint64(cap(s.inflated)))); err == nil && have < want {
		s.inflated = s.inflated[:want]
		_, err = io.ReadFull(s.unpacker, s.inflated[have:])
	}
	if err != nil {
		s.inflated = nil
	}
	if done = len(s.inflated) == cap(s.inflated); done {
		s.unpacker = nil
	}
	return s.inflated, done
}

func (s *Section) startInflating() error {
	f := s.file
	header, err := f.Read(s.Offset, min(s.Size, 24))
	if err != nil {
		return err
	}
	var size uint64
	c, method := f.Cursor(header), elf.COMPRESS_ZLIB
	if s.Flags&elf.SHF_COMPRESSED != 0 {
		method = elf.CompressionType(c.U32())
		c.Skip(uint64(f.WordSize) - 4)
		size = c.Uint(f.WordSize)
		c.Uint(f.WordSize) // alignment
	} else if bytes.HasPrefix(header, []byte("ZLIB")) {
		c = NewCursor(header, true)
		c.Skip(4)
		size = c.U64()
	}
	if c.Failed() || s.Size > f.size || size > maxSectionSize || size/maxExpansion > s.Size || !f.memory.Spend(size+unpackerSize) {
		return fmt.Errorf("%d bytes cannot expand to %d", s.Size, size)
	}
	packed := io.NewSectionReader(f.reader, int64(s.Offset+c.Pos()), int64(s.Size-c.Pos()))
	// Neither reader holds anything that needs closing.
	switch method {
	case elf.COMPRESS_ZLIB:
		// Sections are used long before their checksum comes, so it is not worked out.
		const zlibHeaderSize = 2
		deflated := bufio.NewReaderSize(packed, int(min(s.Size, 64<<10)))
		_, err = deflated.Discard(zlibHeaderSize)
		s.unpacker = flate.NewReader(deflated)
	case elf.COMPRESS_ZSTD:
		s.unpacker, err = zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
	default:
		err = fmt.Errorf("unknown compression %d", method)
	}
	if err == nil {
		s.inflated = make([]byte, 0, size)
	}
	return err
}

// MiniDebugInfo returns the compressed file of symbols that some
// distributions leave in stripped binaries, or nil.
func (f *File) MiniDebugInfo() *File {
	const maxSize = 256 << 20
	packed := f.Section(".gnu_debugdata").Data()
	if packed == nil {
		return nil
	}
	r, err := unxz.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil
	}
	data, err := io.ReadAll(io.LimitReader(r, int64(min(maxSize, maxExpansion*len(packed)))))
	if err != nil {
		return nil
	}
	mini, _ := FromBytes(f.Path, data)
	return mini
}
