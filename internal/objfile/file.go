// Package objfile reads ELF files, and the tables that the Go linker puts in
// them, lazily and without trusting them.
//
// Contents are read on demand rather than mapped, so a file that shrinks
// yields errors, not faults. All methods are safe for concurrent use, and the
// bytes that they return must not be changed.
package objfile

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"sync"
)

// ErrNotELF reports a file that does not start with an ELF header.
var ErrNotELF = errors.New("not an ELF file")

// maxSections bounds the section table. Objects built with one section for
// each function stay well below it.
const maxSections = 1 << 20

// What a file's sections and tables may take in memory. Debug information
// compresses to about a quarter.
const freeMemory, memoryPerByte = 128 << 20, 64

// A File is an open ELF file.
type File struct {
	Path      string
	Type      elf.Type
	Machine   elf.Machine
	WordSize  int // 4 or 8
	BigEndian bool
	Segments  []Segment
	Sections  []*Section

	reader io.ReaderAt
	size   uint64
	byName map[string]*Section
	// memory is for what is kept. Sections and tables can be made to overlap,
	// or to expand, without end.
	memory Budget

	goTable  func() *GoTable
	gotSlots func() map[uint64]gotSlot
}

// A Segment is a program header.
type Segment struct {
	Type     elf.ProgType
	Flags    elf.ProgFlag
	Offset   uint64
	Addr     uint64
	FileSize uint64
	MemSize  uint64
	Align    uint64
}

// Open opens the regular file at path.
func Open(path string) (*File, error) {
	file, info, err := OpenRegular(path)
	if err != nil {
		return nil, err
	}
	f, err := New(path, file, info.Size())
	if err != nil {
		_ = file.Close()
	}
	return f, err
}

// New reads the headers of the size bytes in r, which messages will call path.
func New(path string, r io.ReaderAt, size int64) (*File, error) {
	f := &File{Path: path, reader: r, size: uint64(max(size, 0))}
	f.memory.Grant(freeMemory + memoryPerByte*f.size)
	f.goTable, f.gotSlots = sync.OnceValue(f.findGoTable), sync.OnceValue(f.findGOTSlots)
	if err := f.readHeaders(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// FromBytes reads an ELF image that is in memory.
func FromBytes(path string, image []byte) (*File, error) {
	return New(path, bytes.NewReader(image), int64(len(image)))
}

// ImageSize returns the size of an image that ends with its
// section table, as a vDSO does, given its first 64 bytes.
func ImageSize(header []byte) uint64 {
	word := 4 * uint64(header[elf.EI_CLASS])
	c := NewCursor(header, elf.Data(header[elf.EI_DATA]) == elf.ELFDATA2MSB)
	c.MoveTo(24 + 2*word)
	sectionsAt := c.Uint(int(word))
	c.Skip(10)
	return sectionsAt + uint64(c.U16())*uint64(c.U16())
}

// Close closes the underlying reader, if it can be closed. Bytes that were
// returned earlier stay valid.
func (f *File) Close() error {
	if closer, ok := f.reader.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// Size returns the size that the file had when it was opened.
func (f *File) Size() uint64 { return f.size }

// Cursor returns a cursor over data in the file's byte order.
func (f *File) Cursor(data []byte) Cursor { return NewCursor(data, f.BigEndian) }

// Read returns a copy of size bytes at a file offset.
func (f *File) Read(offset, size uint64) ([]byte, error) {
	if offset > f.size || size > f.size-offset || size > maxSectionSize {
		return nil, fmt.Errorf("%d bytes at offset %#x lie outside the file", size, offset)
	}
	data := make([]byte, size)
	if n, err := f.reader.ReadAt(data, int64(offset)); n < len(data) {
		return nil, fmt.Errorf("reading at offset %#x: %w", offset, err)
	}
	return data, nil
}

func (f *File) readHeaders() error {
	header, err := f.Read(0, min(f.size, 64))
	if err != nil || len(header) < 52 || string(header[:4]) != elf.ELFMAG {
		return ErrNotELF
	}
	f.WordSize = 4 * int(header[elf.EI_CLASS])
	f.BigEndian = elf.Data(header[elf.EI_DATA]) == elf.ELFDATA2MSB
	c := f.Cursor(header[elf.EI_NIDENT:])
	f.Type, f.Machine = elf.Type(c.U16()), elf.Machine(c.U16())
	c.Skip(4 + uint64(f.WordSize)) // version, entry point
	segmentsAt, sectionsAt := c.Uint(f.WordSize), c.Uint(f.WordSize)
	c.Skip(6) // flags, header size
	segmentSize, segments := uint64(c.U16()), uint64(c.U16())
	sectionSize, sections, namesIndex := uint64(c.U16()), uint64(c.U16()), uint32(c.U16())
	if c.Failed() || f.WordSize != 4 && f.WordSize != 8 {
		return ErrNotELF
	}
	if err := f.readSegments(segmentsAt, segmentSize, segments); err != nil {
		return fmt.Errorf("program headers: %w", err)
	}
	// A program runs without its section table, so a lost one is no error.
	if sectionsAt != 0 {
		f.readSections(sectionsAt, sectionSize, sections, namesIndex)
	}
	if !f.HasCode() {
		f.restoreCodeSegment()
	}
	return nil
}

func (f *File) readSegments(at, entrySize, count uint64) error {
	if entrySize > 256 {
		return fmt.Errorf("entries of %d bytes", entrySize)
	}
	data, err := f.Read(at, entrySize*count)
	if err != nil {
		return err
	}
	table, word := f.Cursor(data), f.WordSize
	for range count {
		c := table.Sub(entrySize)
		s := Segment{Type: elf.ProgType(c.U32())}
		if word == 8 {
			s.Flags = elf.ProgFlag(c.U32())
		}
		s.Offset, s.Addr = c.Uint(word), c.Uint(word)
		c.Uint(word) // physical address
		s.FileSize, s.MemSize = c.Uint(word), c.Uint(word)
		if word == 4 {
			s.Flags = elf.ProgFlag(c.U32())
		}
		s.Align = c.Uint(word)
		if c.Failed() {
			return fmt.Errorf("entries of %d bytes", entrySize)
		}
		f.Segments = append(f.Segments, s)
	}
	return nil
}

// Address turns a file offset into the virtual address that symbols and
// unwind tables use. It goes by each segment's exact extent, not by pages,
// since lld and mold put several segments in one page of the file.
func (f *File) Address(offset uint64) (addr uint64, ok bool) {
	for i := range f.Segments {
		s := &f.Segments[i]
		if s.Type != elf.PT_LOAD || offset-s.Offset >= s.FileSize {
			continue
		}
		addr, ok = offset-s.Offset+s.Addr, true
		if s.Flags&elf.PF_X != 0 {
			break
		}
	}
	return addr, ok
}

// HasCode reports whether the file holds the program's instructions, which a
// separate debug file does not.
func (f *File) HasCode() bool {
	for _, s := range f.Sections {
		if s.Flags&elf.SHF_EXECINSTR != 0 {
			return s.Type != elf.SHT_NOBITS
		}
	}
	return true
}

// ReadAddress returns a copy of the bytes at a virtual address: size of them,
// or fewer if the segment ends first. It returns nil if there are none.
func (f *File) ReadAddress(addr, size uint64) []byte {
	for _, s := range f.Segments {
		if into := addr - s.Addr; s.Type == elf.PT_LOAD && into < s.FileSize {
			data, _ := f.Read(s.Offset+into, min(size, s.FileSize-into))
			return data
		}
	}
	return nil
}

// BuildID returns the GNU build ID, or nil.
func (f *File) BuildID() []byte {
	const maxNotes = 1 << 16
	for _, s := range f.Sections {
		if s.Type == elf.SHT_NOTE && s.Size < maxNotes {
			if id := NoteBuildID(f.Cursor(s.Data())); id != nil {
				return id
			}
		}
	}
	room := uint64(maxNotes)
	for _, s := range f.Segments {
		if s.Type == elf.PT_NOTE && s.FileSize < room {
			room -= s.FileSize
			notes, _ := f.Read(s.Offset, s.FileSize)
			if id := NoteBuildID(f.Cursor(notes)); id != nil {
				return id
			}
		}
	}
	return nil
}

// NoteBuildID finds the GNU build ID in a run of ELF notes, such as
// /sys/kernel/notes. It returns nil if there is none.
func NoteBuildID(c Cursor) []byte {
	const gnuBuildID = 3
	for c.Len() > 0 {
		nameSize, descSize, kind := uint64(c.U32()), uint64(c.U32()), c.U32()
		name := c.Bytes(nameSize)
		c.Skip(-nameSize & 3)
		desc := c.Bytes(descSize)
		if kind == gnuBuildID && string(name) == "GNU\x00" && len(desc) > 0 {
			return desc
		}
		c.Skip(-descSize & 3)
	}
	return nil
}
