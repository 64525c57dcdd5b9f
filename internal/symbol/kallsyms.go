package symbol

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"
	"unsafe"

	"gperf/internal/objfile"
)

const pageSize = 4096

// kallsyms is the kernel's list of its symbols, which gives no sizes.
type kallsyms struct {
	core    symbolList
	modules map[string]*symbolList
}

// A symbolList holds the symbols of the kernel proper, or of one module.
type symbolList struct {
	text    string
	entries []listEntry // sorted
}

type listEntry struct {
	addr   uint64
	name   uint32 // an offset into text
	length uint16
	isCode bool
}

func readKallsyms(path string) (*kallsyms, error) {
	const usualSize = 8 << 20 // /proc does not say
	file, info, err := objfile.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := readTable(file, cmp.Or(info.Size(), usualSize))
	if err != nil {
		return nil, err
	}
	k, hidden := parseKallsyms(data)
	switch {
	case len(k.core.entries) > 0 || len(k.modules) > 0:
		return k, nil
	case hidden:
		return nil, fmt.Errorf("%s shows no addresses; read it as root, with kernel.kptr_restrict below 2", path)
	}
	return nil, fmt.Errorf("%s is not a list of kernel symbols", path)
}

// parseKallsyms reads lines of the form "ADDRESS TYPE NAME [MODULE]". hidden
// reports that some addresses were zero, as the kernel shows them to most users.
func parseKallsyms(data []byte) (k *kallsyms, hidden bool) {
	text := asString(data)
	k = &kallsyms{core: symbolList{text, make([]listEntry, 0, bytes.Count(data, []byte{'\n'})+1)}, modules: map[string]*symbolList{}}
	for line, end := range objfile.Lines(text) {
		s, ok := objfile.ParseKernelSymbol(line)
		if hidden = hidden || ok && s.Addr == 0; !ok || s.Addr == 0 || s.Kind|0x20 == 'a' {
			continue
		}
		list := &k.core
		if s.Module != "" {
			if list = k.modules[s.Module]; list == nil {
				list = &symbolList{text: text}
				k.modules[s.Module] = list
			}
		}
		list.entries = append(list.entries, listEntry{s.Addr, uint32(end - len(line) + s.NameAt), uint16(len(s.Name)), s.IsCode()})
	}
	byAddress := func(e *listEntry) uint64 { return e.addr }
	objfile.SortByAddress(k.core.entries, byAddress)
	for _, list := range k.modules {
		objfile.SortByAddress(list.entries, byAddress)
	}
	return k, hidden
}

// asString views bytes that will never change again.
func asString(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

func (l *symbolList) name(e listEntry) string { return l.text[e.name:][:e.length] }

// address returns that of the first symbol with a name.
func (l *symbolList) address(name string) (uint64, bool) {
	i := slices.IndexFunc(l.entries, func(e listEntry) bool { return int(e.length) == len(name) && l.name(e) == name })
	if i < 0 {
		return 0, false
	}
	return l.entries[i].addr, true
}

// base returns the page at which a module's code starts.
func (l *symbolList) base() uint64 {
	if i := slices.IndexFunc(l.entries, func(e listEntry) bool { return e.isCode }); i >= 0 {
		return l.entries[i].addr &^ (pageSize - 1)
	}
	return 0
}

// find returns the function that holds addr. A function ends at the next
// symbol of any kind, and the last one with the page after its start.
func (l *symbolList) find(addr uint64) (name string, start uint64) {
	const maxFunctionSize = 1 << 20
	next := sort.Search(len(l.entries), func(i int) bool { return l.entries[i].addr > addr })
	if next == 0 {
		return "", 0
	}
	start = l.entries[next-1].addr
	if last := next == len(l.entries) || l.entries[next].addr-start > maxFunctionSize; last && addr-start&^(pageSize-1) >= 2*pageSize {
		return "", 0
	}
	// Of aliases perf shows the last, but a section's bounds are no function.
	for i := next - 1; i >= 0 && l.entries[i].addr == start; i-- {
		switch alias := l.name(l.entries[i]); {
		case !l.entries[i].isCode || isEndMark(alias):
		case !isStartMark(alias):
			return alias, start
		case name == "":
			name = alias
		}
	}
	return name, start
}

func isStartMark(name string) bool {
	return strings.HasSuffix(name, "_text_start") || name == "_text" || name == "_stext" || name == "_sinittext"
}

func isEndMark(name string) bool {
	return strings.HasSuffix(name, "_text_end") || name == "_etext" || name == "_einittext"
}
