package objfile

import "strings"

// ProcKallsyms lists the running kernel's symbols.
const ProcKallsyms = "/proc/kallsyms"

// A KernelSymbol is one line of kallsyms.
type KernelSymbol struct {
	// Addr is zero if the kernel hides addresses from the reader.
	Addr uint64
	// Kind is nm's letter.
	Kind byte
	Name string
	// NameAt is the offset of Name in the line.
	NameAt int
	// Module is empty for the kernel proper, and "bpf" for BPF programs.
	Module string
}

// IsCode reports whether the symbol is in a text section.
func (s KernelSymbol) IsCode() bool { return s.Kind|0x20 == 't' || s.Kind|0x20 == 'w' }

// ParseKernelSymbol reads "ADDRESS TYPE NAME [MODULE]", as [Lines] yields it.
func ParseKernelSymbol(line string) (s KernelSymbol, ok bool) {
	addr, rest, ok := CutHex(line)
	if !ok || len(rest) < 3 || !isBlank(rest[1]) {
		return s, false
	}
	name := trimBlanks(rest[2:])
	s = KernelSymbol{Addr: addr, Kind: rest[0], Name: name, NameAt: len(line) - len(name)}
	if strings.HasSuffix(name, "]") {
		if open := strings.LastIndexByte(name, '['); open > 0 {
			s.Name, s.Module = strings.TrimRight(name[:open], " \t"), name[open+1:len(name)-1]
		}
	}
	return s, s.Name != "" && s.Name[0] != '$' // arm's marks of code and data
}
