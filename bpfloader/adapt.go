package bpfloader

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
)

// image is a copy of an object file, changed where perf or libbpf accept what
// the ebpf package does not.
type image struct {
	data    []byte
	file    *elf.File
	symbols []elf.Symbol
	// sectionNames maps changed section names to the true ones.
	sectionNames map[string]string
}

func (o *Object) adapt(data []byte) (*image, error) {
	file, err := elf.NewFile(bytes.NewReader(data))
	switch {
	case bytes.HasPrefix(data, []byte("BC\xc0\xde")):
		return nil, o.fail(StageOpen, nil, ErrNotObject, "it is LLVM bitcode")
	case !bytes.HasPrefix(data, []byte(elf.ELFMAG)):
		return nil, o.fail(StageOpen, nil, ErrNotObject, "it is not an ELF file")
	case err != nil:
		return nil, o.fail(StageOpen, nil, ErrDamaged, "%v", err)
	case file.Machine != elf.EM_BPF && file.Machine != elf.EM_NONE || file.Class != elf.ELFCLASS64:
		return nil, o.fail(StageOpen, nil, ErrNotObject, "it holds code for %s", strings.TrimPrefix(file.Machine.String(), "EM_"))
	case file.ByteOrder != binary.LittleEndian:
		return nil, o.fail(StageOpen, nil, ErrNotObject, "it is big-endian")
	}
	room := uint64(MaxObjectSize) // for all sections, since they can overlap or be compressed
	for _, section := range file.Sections {
		if section.Size > room || section.Type != elf.SHT_NOBITS && section.FileSize > uint64(len(data)) {
			return nil, o.fail(StageOpen, nil, ErrDamaged, "section %q claims %d bytes", section.Name, section.Size)
		}
		room -= section.Size
	}
	m := &image{data: slices.Clone(data), file: file, sectionNames: map[string]string{}}
	if m.symbols, err = file.Symbols(); err != nil {
		return nil, o.fail(StageOpen, nil, ErrDamaged, "%v", err)
	}
	m.strengthenWeakObjects()
	for index, section := range file.Sections {
		switch {
		case section.Flags&elf.SHF_EXECINSTR != 0:
			m.renameReserved(section)
		case section.Type == elf.SHT_REL:
			m.tagFeatureExterns(section)
		case strings.HasPrefix(section.Name, "maps"):
			m.widenMaps(index)
		}
	}
	return m, nil
}

// makeHiddenStatic has the verifier check hidden functions with their callers'
// arguments, as libbpf does. Those in its headers rely on that.
func (m *image) makeHiddenStatic(spec *ebpf.CollectionSpec) {
	hidden := map[string]bool{}
	for _, symbol := range m.symbols {
		hidden[symbol.Name] = elf.ST_VISIBILITY(symbol.Other) == elf.STV_HIDDEN
	}
	for _, program := range spec.Programs {
		for i := range program.Instructions {
			if function := btf.FuncMetadata(&program.Instructions[i]); function != nil && hidden[function.Name] {
				function.Linkage = btf.StaticFunc
			}
		}
	}
}

// symbolEntry returns the bytes of the symbol with an index in m.symbols.
func (m *image) symbolEntry(index int) []byte {
	return m.data[m.file.SectionByType(elf.SHT_SYMTAB).Offset+uint64(index+1)*elf.Sym64Size:]
}

// strengthenWeakObjects makes global the maps and data that headers define as
// weak, such as libbpf's for USDT. With one object there is nothing to yield to.
func (m *image) strengthenWeakObjects() {
	for i, symbol := range m.symbols {
		if symbol.Info == elf.ST_INFO(elf.STB_WEAK, elf.STT_OBJECT) && symbol.Section != elf.SHN_UNDEF {
			m.symbolEntry(i)[4] = elf.ST_INFO(elf.STB_GLOBAL, elf.STT_OBJECT)
		}
	}
}

// renameReserved hides from the ebpf package that a probe's name, such as
// "maps_open=m_start", starts like that of a section with a special meaning.
func (m *image) renameReserved(section *elf.Section) {
	name := section.Name
	if strings.HasPrefix(name, "maps") || strings.HasPrefix(name, "license") || strings.HasPrefix(name, "version") {
		changed := "#" + name[1:]
		m.sectionNames[changed] = name
		m.data = bytes.ReplaceAll(m.data, []byte(name+"\x00"), []byte(changed+"\x00"))
	}
}

// widenMaps gives the oldest map definitions, of four words, a fifth for flags.
func (m *image) widenMaps(index int) {
	const oldSize, newSize, headerSize = 16, 20, 64
	section := m.file.Sections[index]
	start, order := len(m.data), binary.LittleEndian
	for i, symbol := range m.symbols {
		if int(symbol.Section) != index || symbol.Size != oldSize {
			continue
		}
		at := uint64(len(m.data) - start)
		m.data = append(m.data, m.data[section.Offset+symbol.Value:][:oldSize]...)
		m.data = order.AppendUint32(m.data, 0)
		entry := m.symbolEntry(i)
		order.PutUint64(entry[8:], at)
		order.PutUint64(entry[16:], newSize)
	}
	if len(m.data) > start {
		header := m.data[order.Uint64(m.data[0x28:])+uint64(index)*headerSize:]
		order.PutUint64(header[24:], uint64(start))
		order.PutUint64(header[32:], uint64(len(m.data)-start))
	}
}

// libbpf's headers ask about these kernel features through externs. Every
// kernel that this package supports has both. The ebpf package does not know
// the first, and finds the second by creating a lasting kprobe.
var featureExterns = []string{"LINUX_HAS_BPF_COOKIE", "LINUX_HAS_SYSCALL_WRAPPER"}

const (
	// featureTag marks, in the unused upper half of their operand, the
	// instructions that take the address of such an extern.
	featureTag = 0x67706572
	featureMap = ".rodata.gperf"
)

func (m *image) tagFeatureExterns(relocations *elf.Section) {
	const entrySize, upperHalf = 16, 12
	target := m.file.Sections[relocations.Info]
	if target.Flags&elf.SHF_EXECINSTR == 0 {
		return
	}
	entries, _ := relocations.Data()
	for entry := range slices.Chunk(entries, entrySize) {
		offset, symbol := binary.LittleEndian.Uint64(entry), elf.R_SYM64(binary.LittleEndian.Uint64(entry[8:]))
		if symbol > 0 && slices.Contains(featureExterns, m.symbols[symbol-1].Name) {
			binary.LittleEndian.PutUint32(m.data[target.Offset+offset+upperHalf:], featureTag)
		}
	}
}

// resolveFeatureExterns points the tagged instructions at a constant 1.
func resolveFeatureExterns(spec *ebpf.CollectionSpec) {
	var externs *btf.Datasec
	if spec.Types == nil || spec.Types.TypeByName(".kconfig", &externs) != nil {
		return
	}
	externs.Vars = slices.DeleteFunc(externs.Vars, func(v btf.VarSecinfo) bool { return slices.Contains(featureExterns, v.Type.TypeName()) })
	for _, program := range spec.Programs {
		for i, old := range program.Instructions {
			if !old.IsLoadFromMap() || old.Constant>>32 != featureTag {
				continue
			}
			program.Instructions[i] = replace(old, asm.LoadMapValue(old.Dst, 0, 0).WithReference(featureMap))
			spec.Maps[featureMap] = &ebpf.MapSpec{
				Name: featureMap, Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1,
				Flags: readOnlyForPrograms, Contents: []ebpf.MapKV{{Key: uint32(0), Value: uint64(1)}},
			}
		}
	}
}

// readOnlyForPrograms is BPF_F_RDONLY_PROG. The verifier takes the contents
// of such a map as constants once it is frozen, as those named .rodata are.
const readOnlyForPrograms = 1 << 7

// replace gives an instruction the place, in functions and source, of another.
func replace(old, fresh asm.Instruction) asm.Instruction {
	if function := btf.FuncMetadata(&old); function != nil {
		fresh = btf.WithFuncMetadata(fresh, function)
	}
	if source := old.Source(); source != nil {
		fresh = fresh.WithSource(source)
	}
	return fresh.WithSymbol(old.Symbol())
}
