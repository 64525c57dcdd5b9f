package debuginfo

import (
	"debug/elf"
	"encoding/binary"
	"strings"
	"testing"

	"gperf/internal/objfile"
)

// image makes an ELF file of code at 0x1000 and the given names and contents.
func image(t *testing.T, sections ...string) *objfile.File {
	t.Helper()
	const headerSize = 64
	body, names := []byte{}, []byte{0}
	table := []elf.Section64{{}, {Flags: uint64(elf.SHF_EXECINSTR), Addr: 0x1000, Size: 0x1000}}
	add := func(name string, data []byte) {
		table = append(table, elf.Section64{Name: uint32(len(names)), Off: uint64(headerSize + len(body)), Size: uint64(len(data))})
		body, names = append(body, data...), append(append(names, name...), 0)
	}
	for i := 0; i < len(sections); i += 2 {
		add(sections[i], []byte(sections[i+1]))
	}
	add("", names)
	header := elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1}, Type: uint16(elf.ET_EXEC), Shoff: uint64(headerSize + len(body)),
		Shentsize: 64, Shnum: uint16(len(table)), Shstrndx: uint16(len(table) - 1),
	}
	var data []byte
	for _, part := range []any{header, body, table} {
		data, _ = binary.Append(data, binary.LittleEndian, part)
	}
	f, err := objfile.FromBytes("image", data)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// Each unit is a few bytes, and sends the reader through a long table.
func TestSharedTablesAreNotReadWithoutEnd(t *testing.T) {
	const (
		unit       = "\x0c\x00\x00\x00\x04\x00\x00\x00\x00\x00\x08" + "\x01\x00\x00\x00\x00"
		withRanges = "\x01\x11\x00\x55\x17\x00\x00"
		code       = "\x00\x10\x00\x00\x00\x00\x00\x00\x10\x10\x00\x00\x00\x00\x00\x00"
		units      = 1000
	)

	for name, c := range map[string]struct {
		abbrevs, ranges string
		all             bool
	}{
		"short tables":       {withRanges, code, true},
		"long abbreviations": {strings.Repeat("\x02\x11\x00\x00\x00", 10_000) + withRanges, code, false},
		"a long range list":  {withRanges, code + strings.Repeat("\x01", 16*4000), false},
	} {
		d := New(image(t, ".debug_info", strings.Repeat(unit, units), ".debug_abbrev", c.abbrevs, ".debug_ranges", c.ranges+strings.Repeat("\x00", 16)), Sources{})
		d.work.Spend(freeWork)
		if read := len(d.unlisted().units); read == 0 || (read == units) != c.all {
			t.Errorf("%s: %d of %d units were read", name, read, units)
		}
	}
}
