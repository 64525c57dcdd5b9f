package objfile

import (
	"debug/elf"
	"hash/crc32"
	"io"
)

// DebugLink returns the name of the separate debug file and its [File.Checksum].
// The name is empty if there is no link.
func (f *File) DebugLink() (name string, checksum uint32) {
	c := f.Cursor(f.Section(".gnu_debuglink").Data())
	name = c.CString()
	c.Skip(-c.Pos() & 3)
	if checksum = c.U32(); c.Failed() {
		return "", 0
	}
	return name, checksum
}

// Checksum returns the CRC-32 of the whole file.
func (f *File) Checksum() uint32 {
	hash := crc32.NewIEEE()
	_, _ = io.Copy(hash, io.NewSectionReader(f.reader, 0, int64(f.size))) // a short read gives a mismatch
	return hash.Sum32()
}

// Supplement returns the name and the ID of the file into which dwz moved the
// DWARF that f shares with others.
func (f *File) Supplement() (name string, id []byte) {
	if s := f.Section(".debug_sup"); s != nil {
		c := f.Cursor(s.Data())
		c.Skip(3) // version, and whether this is the supplement
		name = c.CString()
		return name, c.Bytes(c.ULEB())
	}
	c := f.Cursor(f.Section(".gnu_debugaltlink").Data())
	name = c.CString()
	return name, c.Bytes(uint64(c.Len()))
}

// restoreCodeSegment lets Address work on a debug file without its binary.
// objcopy keeps a segment's address but not its offset. Linkers put the code
// first, or at the first fitting offset after one read-only segment; any other
// layout is left without addresses.
func (f *File) restoreCodeSegment() {
	var loads []*Segment
	for i := range f.Segments {
		if s := &f.Segments[i]; s.Type == elf.PT_LOAD {
			if s.Flags&elf.PF_X != 0 && s.FileSize == s.MemSize {
				return // the headers are the original ones
			}
			loads = append(loads, s)
		}
	}
	end := uint64(0)
	for i, s := range loads {
		s.FileSize = 0
		if i < 2 && s.Flags&elf.PF_W == 0 && s.Align != 0 {
			s.Offset = end + (s.Addr-end)%s.Align
			s.FileSize, end = s.MemSize, s.Offset+s.MemSize
		}
	}
}
