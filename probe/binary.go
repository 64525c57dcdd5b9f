package probe

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gperf/internal/objfile"
)

// binary is a program, a library or a kernel image.
type binary struct {
	path    string
	file    *elf.File
	symbols symbols
	// debugFile holds the DWARF: file itself, a separate one, or nil.
	debugFile *elf.File
	debug     *debugInfo
	opened    []*os.File
}

func (b *binary) close() {
	for _, file := range b.opened {
		_ = file.Close()
	}
}

func (b *binary) openELF(path string) (*elf.File, error) {
	file, _, err := objfile.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	b.opened = append(b.opened, file)
	parsed, err := elf.NewFile(file)
	if err != nil {
		return nil, fmt.Errorf("%s is not an ELF file (%w)", path, err)
	}
	return parsed, nil
}

func (r *Resolver) openProgram(spec *Spec) (*binary, error) {
	path, err := filepath.Abs(findProgram(spec.Exec))
	if err != nil {
		return nil, spec.fail(ErrBinary, "%v", err)
	}
	return r.openBinary(spec, path)
}

func (r *Resolver) openBinary(spec *Spec, path string) (*binary, error) {
	if known := r.binaries[path]; known != nil {
		return known, nil
	}
	b := &binary{path: path}
	if err := b.read(); err != nil {
		b.close()
		return nil, spec.fail(ErrBinary, "%v", err)
	}
	if r.binaries == nil {
		r.binaries = map[string]*binary{}
	}
	r.binaries[path] = b
	return b, nil
}

func (b *binary) read() (err error) {
	if b.file, err = b.openELF(b.path); err != nil {
		return err
	}
	if b.file.Machine != host.machine || b.file.Type == elf.ET_REL {
		return fmt.Errorf("%s is an %v file for %v", b.path, b.file.Type, b.file.Machine)
	}
	// Either table may be absent.
	static, _ := b.file.Symbols()
	dynamic, _ := b.file.DynamicSymbols()
	if b.file.Section(".debug_info") != nil || b.file.Section(".zdebug_info") != nil {
		b.debugFile = b.file
	} else if path := findDebugFile(b.path); path != "" {
		if b.debugFile, err = b.openELF(path); err != nil {
			return err
		}
		static, _ = b.debugFile.Symbols()
	}
	for _, s := range slices.Concat(dynamic, static) {
		kind := elf.ST_TYPE(s.Info)
		if (kind == elf.STT_FUNC || kind == elf.STT_GNU_IFUNC) && s.Section != elf.SHN_UNDEF {
			name, _, _ := strings.Cut(s.Name, "@")
			b.symbols = append(b.symbols, symbol{name: name, address: s.Value, size: s.Size, indirect: kind == elf.STT_GNU_IFUNC})
		}
	}
	return nil
}

func (b *binary) isGo() bool { return b.file.Section(".go.buildinfo") != nil }

// fileOffset returns where the byte at a virtual address is stored.
func (b *binary) fileOffset(address uint64) (uint64, bool) {
	for _, segment := range b.file.Progs {
		if segment.Type == elf.PT_LOAD && address >= segment.Vaddr && address-segment.Vaddr < segment.Filesz {
			return address - segment.Vaddr + segment.Off, true
		}
	}
	return 0, false
}
