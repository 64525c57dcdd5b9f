package symbol

import (
	"debug/elf"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gperf/internal/objfile"
)

// FuzzImage drives the ELF, symbol table, linkage table and DWARF readers the
// way a report does. The seeds are testdata's program, made small.
func FuzzImage(f *testing.F) {
	const flags = " -O2 -g -fno-exceptions -fPIC -shared -nostdlib -fuse-ld=lld -Wl,-z,max-page-size=16 two.cc -o "
	dir := buildShapes(f, "gcc"+flags+"a; gcc -gdwarf-4"+flags+"b; clang --target=aarch64-linux-gnu"+flags+"c; gcc -gz"+flags+"d", "g++", "clang", "ld.lld")
	for _, name := range []string{"a", "b", "c", "d"} {
		f.Add(read(f, filepath.Join(dir, name)))
	}
	s := newStore(f, Options{})
	s.files.budget = 0 // made-up paths must open nothing
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := objfile.FromBytes(os.DevNull, data)
		if err != nil {
			return
		}
		file.BuildID()
		file.DebugLink()
		file.SymbolAddress("_text")
		im := s.imageOf(file, nil, os.DevNull)
		code := slices.DeleteFunc(slices.Clone(file.Sections), func(s *objfile.Section) bool { return s.Flags&elf.SHF_EXECINSTR == 0 })
		for _, section := range code[:min(len(code), 4)] {
			for offset := uint64(0); offset < min(section.Size, 512); offset += 7 {
				if frames := im.lookup(section.Offset + offset).Frames; len(frames) > objfile.MaxInlineDepth+1 {
					t.Fatalf("%d frames", len(frames))
				}
			}
		}
	})
}
