package objfile

import (
	"bufio"
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

const (
	// maxSectionSize is the most that 32-bit DWARF can address.
	maxSectionSize = min(4<<30, math.MaxInt)
	// maxExpansion is just above the best ratio that deflate can reach.
	maxExpansion = 1100
)

// A Section is a section header with access to its contents. The methods of a
// nil *Section act as those of an empty one.
type Section struct {
	Name      string
	Type      elf.SectionType
	Flags     elf.SectionFlag
	Addr      uint64
	Offset    uint64
	Size      uint64 // in the file, that is, before decompression
	Link      uint32
	Info      uint32
	EntrySize uint64

	file *File
	once sync.Once
	data []byte
}

func (f *File) readSections(at, entrySize, count uint64, namesIndex uint32) {
	if entrySize < 40 || entrySize > 256 {
		return
	}
	// Values too large for the file header are kept in section 0.
	data, _ := f.Read(at, entrySize)
	first, _ := f.decodeSection(f.Cursor(data))
	if count == 0 {
		count = min(first.Size, maxSections)
	}
	if namesIndex == uint32(elf.SHN_XINDEX) {
		namesIndex = first.Link
	}
	data, err := f.Read(at, entrySize*count)
	if err != nil {
		return
	}
	table := f.Cursor(data)
	f.Sections = make([]*Section, count)
	nameOffsets := make([]uint32, count)
	for i := range f.Sections {
		f.Sections[i], nameOffsets[i] = f.decodeSection(table.Sub(entrySize))
	}
	names := f.SectionAt(namesIndex).Data()
	f.byName = make(map[string]*Section)
	for i, s := range f.Sections {
		s.Name = StringAt(names[:min(len(names), int(nameOffsets[i])+maxSectionName)], uint64(nameOffsets[i]))
		name := s.Name
		if rest, ok := strings.CutPrefix(name, ".zdebug_"); ok {
			name = ".debug_" + rest
		}
		if s.Type != elf.SHT_NOBITS && f.byName[name] == nil {
			f.byName[name] = s
		}
	}
}

// maxSectionName keeps a table of endless names from taking quadratic time.
const maxSectionName = 256

func (f *File) decodeSection(c Cursor) (s *Section, nameOffset uint32) {
	word := f.WordSize
	nameOffset = c.U32()
	s = &Section{file: f, Type: elf.SectionType(c.U32()), Flags: elf.SectionFlag(c.Uint(word))}
	s.Addr, s.Offset, s.Size = c.Uint(word), c.Uint(word), c.Uint(word)
	s.Link, s.Info = c.U32(), c.U32()
	c.Uint(word) // alignment
	s.EntrySize = c.Uint(word)
	return s, nameOffset
}

// Section returns the first section of that name whose contents are in the
// file, or nil. A .zdebug_ section answers to its .debug_ name.
func (f *File) Section(name string) *Section { return f.byName[name] }

// SectionAt returns the section with an index, or nil.
func (f *File) SectionAt(index uint32) *Section {
	if uint64(index) >= uint64(len(f.Sections)) {
		return nil
	}
	return f.Sections[index]
}

// Data returns the whole contents, decompressed, or nil if they are damaged.
// They are read once and kept.
func (s *Section) Data() []byte {
	if s == nil || s.Type == elf.SHT_NOBITS {
		return nil
	}
	s.once.Do(func() {
		if s.Compressed() {
			s.data, _ = s.decompress()
		} else {
			s.data, _ = s.file.Read(s.Offset, s.Size)
		}
	})
	return s.data
}

// Range returns size bytes of the contents from offset on, or fewer if the
// section ends first. It reads no more than that unless the section is small
// or compressed.
func (s *Section) Range(offset, size uint64) []byte {
	const small = 256 << 10
	if s == nil {
		return nil
	}
	if s.Size <= small || s.Compressed() {
		data := s.Data()
		data = data[min(offset, uint64(len(data))):]
		return data[:min(size, uint64(len(data)))]
	}
	if offset >= s.Size {
		return nil
	}
	data, _ := s.file.Read(s.Offset+offset, min(size, s.Size-offset))
	return data
}

// Compressed reports whether the contents are stored compressed.
func (s *Section) Compressed() bool {
	return s != nil && (s.Flags&elf.SHF_COMPRESSED != 0 || strings.HasPrefix(s.Name, ".zdebug_"))
}

func (s *Section) decompress() ([]byte, error) {
	f := s.file
	header, err := f.Read(s.Offset, min(s.Size, 24))
	if err != nil {
		return nil, err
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
	if c.Failed() || s.Size > f.size || size > maxSectionSize || size/maxExpansion > s.Size {
		return nil, fmt.Errorf("section %s: %d bytes cannot expand to %d", s.Name, s.Size, size)
	}
	packed := io.NewSectionReader(f.reader, int64(s.Offset+c.Pos()), int64(s.Size-c.Pos()))
	r, err := decompressor(method, bufio.NewReaderSize(packed, 64<<10))
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, err
	}
	return data, nil
}

func decompressor(method elf.CompressionType, r io.Reader) (io.ReadCloser, error) {
	switch method {
	case elf.COMPRESS_ZLIB:
		return zlib.NewReader(r)
	case elf.COMPRESS_ZSTD:
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return nil, fmt.Errorf("unknown compression %d", method)
}
