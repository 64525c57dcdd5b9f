package objfile

import (
	"debug/elf"
	"io"
	"math"
	"strings"
	"sync"
	"sync/atomic"
)

// maxSectionSize is the most that 32-bit DWARF can address.
const maxSectionSize = min(4<<30, math.MaxInt)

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

	file     *File
	whole    atomic.Pointer[[]byte]
	strings  atomic.Uint64 // how many were read
	mu       sync.Mutex    // held while reading; guards the fields below
	unpacker io.Reader     // yields what follows inflated
	inflated []byte        // its capacity is the declared size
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
	if s == nil {
		return nil
	}
	return s.prefix(math.MaxUint64)
}

// Range returns size bytes of the contents from offset on, or fewer if the
// section ends first. Of a large section it reads only that much, and of a
// compressed one only up to there.
func (s *Section) Range(offset, size uint64) []byte {
	const small = 256 << 10
	if s == nil {
		return nil
	}
	if s.Size > small && !s.compressed() && s.whole.Load() == nil {
		data, _ := s.file.Read(s.Offset+offset, min(size, s.Size-min(offset, s.Size)))
		return data
	}
	data := s.prefix(offset + min(size, maxSectionSize))
	data = data[min(offset, uint64(len(data))):]
	return data[:min(size, uint64(len(data)))]
}

// String returns the NUL-terminated string at an offset, or "".
func (s *Section) String(offset uint64) string {
	const maxString = 1 << 20
	// One read costs as much as copying this many bytes. Once the reads add
	// up to the section, it is cheaper to have it all.
	const readCost = 2048
	if s != nil && s.strings.Add(1)*readCost > s.Size && !s.compressed() {
		s.Data()
	}
	for size := uint64(256); size <= maxString; size *= 8 {
		data := s.Range(offset, size)
		if text := StringAt(data, 0); text != "" || uint64(len(data)) < size || data[0] == 0 {
			return text
		}
	}
	return ""
}

// prefix returns the contents up to at least size, if there are that many.
func (s *Section) prefix(size uint64) []byte {
	if data := s.whole.Load(); data != nil {
		return *data
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if data := s.whole.Load(); data != nil {
		return *data
	}
	var data []byte
	switch {
	case s.Type == elf.SHT_NOBITS:
	case s.compressed():
		var done bool
		if data, done = s.inflate(size); !done {
			return data
		}
	case s.Size <= s.file.size && s.file.memory.Spend(s.Size):
		data, _ = s.file.Read(s.Offset, s.Size)
	}
	s.whole.Store(&data)
	return data
}
