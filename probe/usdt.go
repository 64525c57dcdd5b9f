package probe

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gperf/internal/objfile"
	"gperf/internal/text"
)

// marker is a USDT marker, as its note in .note.stapsdt describes it.
type marker struct {
	provider, name, arguments string
	// base is where .stapsdt.base was when pc and semaphore were written down.
	pc, base, semaphore uint64
}

func parseMarkers(notes []byte) []marker {
	const markerNote = 3
	var markers []marker
	for cursor := objfile.NewCursor(notes, false); cursor.Len() > 0; {
		ownerSize, size, kind := uint64(cursor.U32()), uint64(cursor.U32()), cursor.U32()
		cursor.Skip((ownerSize + 3) &^ 3)
		note := cursor.Sub((size + 3) &^ 3)
		found := marker{pc: note.U64(), base: note.U64(), semaphore: note.U64()}
		found.provider, found.name, found.arguments = note.CString(), note.CString(), note.CString()
		if kind == markerNote && !note.Failed() {
			markers = append(markers, found)
		}
	}
	return markers
}

// markerSites finds a USDT marker, whose arguments become arg1, arg2 and so on.
func (b *binary) markerSites(spec *Spec) ([]Site, error) {
	var notes []byte
	if section := b.file.Section(".note.stapsdt"); section != nil {
		notes, _ = section.Data()
	}
	var sites []Site
	var known []string
	for _, found := range parseMarkers(notes) {
		if found.provider != spec.Provider || found.name != spec.Function {
			known = append(known, found.provider+":"+found.name)
			continue
		}
		var moved uint64
		if base := b.file.Section(".stapsdt.base"); base != nil && found.base != 0 {
			moved = base.Addr - found.base
		}
		site := Site{Function: found.provider + ":" + found.name, Address: found.pc + moved, name: found.name}
		if found.semaphore != 0 {
			site.Semaphore, _ = b.fileOffset(found.semaphore + moved)
		}
		for i, operand := range strings.Fields(strings.ReplaceAll(found.arguments, ", ", ",")) {
			fetch := parseOperand(operand)
			fetch.Name = "arg" + strconv.Itoa(i+1)
			site.Fetches = append(site.Fetches, fetch)
		}
		sites = append(sites, site)
	}
	if len(sites) == 0 {
		slices.Sort(known)
		return nil, spec.fail(ErrNoFunction, "%s has no marker %s:%s; its markers are: %s", b.path, spec.Provider, spec.Function, text.Safe(listed(slices.Compact(known))))
	}
	return sites, nil
}

// memoryOperand matches x86's -8(%rbp) and arm64's [sp,16].
var memoryOperand = regexp.MustCompile(`^(?:(-?\w*)\(%(\w+)\)|\[(\w+)(?:,#?(-?\w+))?\])$`)

// parseOperand reads SIZE@OPERAND, where a negative size means signed and the
// operand is in the assembler's syntax.
func parseOperand(operand string) Fetch {
	digits, operand, _ := strings.Cut(operand, "@")
	size, _ := strconv.Atoi(digits)
	field := Field{Format: signedness(size < 0), Size: max(size, -size)}
	if !slices.Contains([]int{1, 2, 4, 8}, field.Size) {
		return Fetch{Field: Field{Format: Unsigned, Size: 8}, Missing: true}
	}
	if constant, err := strconv.ParseInt(strings.TrimPrefix(operand, "$"), 0, 64); err == nil {
		return Fetch{Field: field, Constant: constant}
	}
	fetch, name := Fetch{Field: field}, strings.TrimPrefix(operand, "%")
	var err error
	if parts := memoryOperand.FindStringSubmatch(operand); parts != nil {
		fetch.Derefs, name = make([]int64, 1), parts[2]+parts[3]
		fetch.Derefs[0], err = strconv.ParseInt(cmp.Or(parts[1], parts[4], "0"), 0, 32)
	}
	register, found := host.register(name)
	if !found || err != nil || register == host.pc {
		return Fetch{Field: field, Missing: true}
	}
	fetch.Register = register
	return fetch
}
