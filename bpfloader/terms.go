package bpfloader

import (
	"encoding/binary"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
)

// Range is a run of a map's indices, both ends included.
type Range struct{ First, Last uint32 }

// Binding asks for a perf event array to be filled with an event's descriptors.
type Binding struct {
	Map, Event string
	// CPUs are the indices to fill. Nil means every CPU that the event is on.
	CPUs []Range
}

// setting is a map:M.value term: a number for an array, or else a program.
type setting struct {
	mapName string
	indices []Range
	number  []byte
	program *Program
}

var mapTerm = regexp.MustCompile(`^map:(.+)\.(\w+)(?:\[(.*)\])?$`)

// Configure applies one term. An empty value counts as missing, except for a string.
//
//	map:MAP.value[0,3...5]  a number for an array, or a program's name for a program array
//	map:MAP.event[all]      an event's name, which is noted in o.Bindings
//	var:NAME                a number, a boolean, an enum's constant or a string
func (o *Object) Configure(term, value string) error {
	if name, found := strings.CutPrefix(term, "var:"); found {
		return o.setVariable(name, value)
	}
	parts := mapTerm.FindStringSubmatch(term)
	if parts == nil {
		return o.termError(ErrTerm, "%s", term)
	}
	name, key := parts[1], parts[2]
	target := o.spec.Maps[name]
	switch {
	case target == nil:
		return o.termError(ErrNoMap, "%s; the object's maps are: %s", name, listKeys(o.spec.Maps))
	case key != "value" && key != "event":
		return o.termError(ErrTermKey, ".%s", key)
	case value == "":
		return o.termError(ErrNoValue, "%s", term)
	}
	indices, valid := parseIndices(parts[3])
	if !valid || strings.HasSuffix(term, "[]") {
		return o.termError(ErrTerm, "%s", term)
	}
	for _, run := range indices {
		// A perf event array of no stated size gets a place for each CPU.
		if run.Last >= target.MaxEntries && (target.MaxEntries != 0 || key == "value") {
			return o.termError(ErrIndex, "%s has %d entries, so none is numbered %d", name, target.MaxEntries, run.Last)
		}
	}
	if key == "value" {
		return o.setValue(name, indices, value)
	}
	if _, isNumber := parseNumber(value); isNumber {
		return o.termError(ErrValue, "%s needs an event's name, not a number", term)
	}
	if target.Type != ebpf.PerfEventArray {
		return o.termError(ErrMapType, "%s is a %v", name, target.Type)
	}
	o.Bindings = append(o.Bindings, Binding{Map: name, Event: value, CPUs: indices})
	return nil
}

func (o *Object) termError(code Code, format string, args ...any) error {
	return o.fail(StageParse, nil, code, format, args...)
}

func listKeys[V any](table map[string]V) string {
	if len(table) == 0 {
		return "none"
	}
	return strings.Join(slices.Sorted(maps.Keys(table)), ", ")
}

// parseIndices reads "0,3...5". It gives nil for all of them.
func parseIndices(list string) (indices []Range, valid bool) {
	if list == "" || list == "all" {
		return nil, true
	}
	for item := range strings.SplitSeq(list, ",") {
		ends := strings.SplitN(item, "...", 2)
		first, err1 := strconv.ParseUint(strings.TrimSpace(ends[0]), 0, 64)
		last, err2 := strconv.ParseUint(strings.TrimSpace(ends[len(ends)-1]), 0, 64)
		if err1 != nil || err2 != nil || first > last {
			return nil, false
		}
		indices = append(indices, Range{uint32(min(first, math.MaxUint32)), uint32(min(last, math.MaxUint32))})
	}
	return indices, true
}

// parseNumber reads a C integer. A negative one comes in two's complement.
func parseNumber(word string) (number uint64, valid bool) {
	if signed, err := strconv.ParseInt(word, 0, 64); err == nil {
		return uint64(signed), true
	}
	number, err := strconv.ParseUint(word, 0, 64)
	return number, err == nil
}

// encodeNumber gives the low bytes of a number, and whether they hold all of it.
func encodeNumber(number uint64, size uint32) (encoded []byte, fits bool) {
	fits = size == 8 || number>>(8*size) == 0 || int64(number)>>(8*size-1) == -1
	return binary.LittleEndian.AppendUint64(nil, number)[:size], fits
}

func isWordSize(size uint32) bool { return size == 1 || size == 2 || size == 4 || size == 8 }

func (o *Object) setValue(name string, indices []Range, value string) error {
	target := o.spec.Maps[name]
	if indices == nil && target.MaxEntries > 0 {
		indices = []Range{{0, target.MaxEntries - 1}}
	}
	set := setting{mapName: name, indices: indices}
	number, isNumber := parseNumber(value)
	switch {
	case target.Type == ebpf.ProgramArray:
		if set.program = o.program(value); set.program == nil {
			return o.termError(ErrValue, "%s holds programs, and %q is not one of: %s", name, value, listKeys(o.spec.Programs))
		}
	case !isNumber:
		return o.termError(ErrValue, "map:%s.value needs a number, not %q", name, value)
	case target.Type != ebpf.Array:
		return o.termError(ErrMapType, "%s is a %v", name, target.Type)
	case target.KeySize != 4:
		return o.termError(ErrKeySize, "those of %s have %d bytes", name, target.KeySize)
	case !isWordSize(target.ValueSize):
		return o.termError(ErrValueSize, "those of %s have %d bytes", name, target.ValueSize)
	default:
		var fits bool
		if set.number, fits = encodeNumber(number, target.ValueSize); !fits {
			o.warn("%s is cut to the %d-byte values of %s", value, target.ValueSize, name)
		}
	}
	o.settings = append(o.settings, set)
	return nil
}

func (o *Object) program(name string) *Program {
	if i := slices.IndexFunc(o.Programs, func(p *Program) bool { return p.Name == name }); i >= 0 {
		return o.Programs[i]
	}
	return nil
}

func (o *Object) setVariable(name, value string) error {
	variable := o.spec.Variables[name]
	if variable == nil {
		return o.termError(ErrNoGlobal, "%s; those that can be set, which excludes static ones, are: %s", name, listKeys(o.spec.Variables))
	}
	var typ btf.Type
	if variable.Type != nil {
		typ = btf.UnderlyingType(variable.Type.Type)
	}
	size := variable.Size()
	if array, isArray := typ.(*btf.Array); isArray && array.Nelems == size {
		if len(value) >= int(size) {
			return o.termError(ErrValue, "%s has room for %d characters, not %d", name, int(size)-1, len(value))
		}
		variable.Value = append([]byte(value), make([]byte, int(size)-len(value))...)
		return nil
	}

	number, valid := parseNumber(value)
	switch typ := typ.(type) {
	case nil, *btf.Pointer:
	case *btf.Int:
		if flag, err := parseBool(value); err == nil && flag {
			number, valid = 1, true
		} else if err == nil {
			number, valid = 0, true
		}
	case *btf.Enum:
		if i := slices.IndexFunc(typ.Values, func(v btf.EnumValue) bool { return v.Name == value }); i >= 0 {
			number, valid = typ.Values[i].Value, true
		}
	default:
		size = 0
	}
	switch {
	case !isWordSize(size):
		return o.termError(ErrValue, "%s is not an integer, an enum or an array of char", name)
	case value == "":
		return o.termError(ErrNoValue, "var:%s", name)
	case !valid:
		return o.termError(ErrValue, "var:%s needs a number, not %q", name, value)
	}
	encoded, fits := encodeNumber(number, size)
	if !fits {
		return o.termError(ErrValue, "%s does not fit in the %d bytes of %s", value, size, name)
	}
	variable.Value = encoded
	return nil
}
