package probe

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cilium/ebpf/btf"
)

// Format says how a fetched value is to be read.
type Format byte

const (
	Unsigned Format = 'u'
	Signed   Format = 's'
	Hex      Format = 'x'
	// String is text that ends in a NUL, in the memory of the probed code.
	String Format = 'S'
	// UserString is text in user memory, whatever is probed.
	UserString Format = 'U'
)

// IsString reports whether the value is text rather than a number.
func (f Format) IsString() bool { return f == String || f == UserString }

// Field is the name and type of an argument in the probe's event.
type Field struct {
	Name   string
	Format Format
	// Size is 1, 2, 4 or 8 bytes for a number.
	Size int
}

// Fetch says how to get an argument's value at one site.
type Fetch struct {
	Field
	// The value starts as that of Register or, if that is empty, as Constant.
	Register string
	Constant int64
	// Symbol, if set, is a kernel variable whose contents are the start instead.
	Symbol string
	// Each of Derefs is added to the value, which is then replaced by the word
	// at that address. The last one gives the address of the number or text.
	Derefs []int64
	// Bits, if not zero, is the width of a bit field that starts at bit Shift.
	Bits, Shift int
	// Missing marks a value that the compiler did not keep at this site.
	Missing bool

	// returned marks the result register of a return probe.
	returned bool
}

// String spells the fetch as the kernel's probe files do.
func (f Fetch) String() string {
	text := `\` + strconv.FormatInt(f.Constant, 10)
	switch {
	case f.Missing && f.Format.IsString():
		text = `\""`
	case f.Symbol != "":
		text = "@" + f.Symbol
	case f.returned:
		text = "$retval"
	case f.Register != "":
		text = "%" + f.Register
	}
	for _, offset := range f.Derefs {
		text = fmt.Sprintf("%+d(%s)", offset, text)
	}
	kind := fmt.Sprintf("%c%d", f.Format, 8*f.Size)
	switch {
	case f.Format == String:
		kind = "string"
	case f.Format == UserString:
		kind = "ustring"
	case f.Bits != 0:
		kind = fmt.Sprintf("b%d@%d/%d", f.Bits, f.Shift, 8*f.Size)
	}
	return f.Name + "=" + text + ":" + kind
}

// value is a C object part of the way through an argument. The expression in
// Fetch, plus addend, gives the object itself or, if inMemory, its address.
type value struct {
	Fetch
	addend   int64
	inMemory bool
	// typ is nil for a register, which has no type.
	typ btf.Type
}

// variable is a parameter or local variable at one site.
type variable struct {
	name      string
	parameter bool
	global    bool
	// inFrame marks a place that holds the value only after the prologue.
	inFrame bool
	value
}

// load makes the expression give the object itself.
func (v *value) load() {
	if v.inMemory {
		v.Derefs = append(slices.Clone(v.Derefs), v.addend)
		v.addend, v.inMemory = 0, false
	}
}

// follow replaces a pointer by what it points to.
func (v *value) follow(pointer *btf.Pointer) {
	v.load()
	v.typ, v.inMemory = pointer.Target, true
}

func (v *value) step(step Step) error {
	pointer, isPointer := btf.As[*btf.Pointer](v.typ)
	if step.Member == "" {
		if array, isArray := btf.As[*btf.Array](v.typ); isArray && v.inMemory {
			v.typ = array.Type
		} else if isPointer {
			v.follow(pointer)
		} else {
			return fmt.Errorf("[%d] needs a pointer, or an array in memory", step.Index)
		}
		size, err := btf.Sizeof(v.typ)
		v.addend += step.Index * int64(size)
		return err
	}

	switch {
	case step.Arrow && !isPointer:
		return fmt.Errorf("->%s needs a pointer; for a struct write .%[1]s", step.Member)
	case !step.Arrow && isPointer:
		return fmt.Errorf(".%s needs a struct; for a pointer write ->%[1]s", step.Member)
	case isPointer:
		v.follow(pointer)
	case !v.inMemory && !v.Missing:
		return fmt.Errorf("the struct that holds %s is in registers", step.Member)
	}
	members := membersOf(v.typ, 0, maxTypeDepth)
	index := slices.IndexFunc(members, func(m btf.Member) bool { return m.Name == step.Member })
	if index < 0 {
		var names []string
		for _, member := range members {
			names = append(names, member.Name)
		}
		return fmt.Errorf("%w: no member %s; the members are: %s", ErrNoVariable, step.Member, listed(names))
	}
	return v.enter(members[index])
}

func (v *value) enter(member btf.Member) error {
	v.typ = member.Type
	if member.BitfieldSize == 0 {
		v.addend += int64(member.Offset.Bytes())
		return nil
	}
	size, err := btf.Sizeof(member.Type)
	if err != nil || size == 0 {
		return fmt.Errorf("the bit field %s has no size", member.Name)
	}
	v.addend += int64(int(member.Offset) / (8 * size) * size)
	v.Bits, v.Shift = int(member.BitfieldSize), int(member.Offset)%(8*size)
	if v.Bits+v.Shift > 8*size {
		return fmt.Errorf("the bit field %s straddles two words", member.Name)
	}
	return nil
}

// maxTypeDepth stops at structs that claim to contain themselves.
const maxTypeDepth = 8

// membersOf lists a struct's or union's members, and those of its nameless ones.
func membersOf(typ btf.Type, offset btf.Bits, depth int) []btf.Member {
	var direct, all []btf.Member
	switch typ := btf.UnderlyingType(typ).(type) {
	case *btf.Struct:
		direct = typ.Members
	case *btf.Union:
		direct = typ.Members
	}
	for _, member := range direct {
		member.Offset += offset
		if member.Name != "" {
			all = append(all, member)
		} else if depth > 0 {
			all = append(all, membersOf(member.Type, member.Offset, depth-1)...)
		}
	}
	return all
}

// fetch follows the argument's steps from v and gives the result a format.
func (v value) fetch(arg Arg) (Fetch, error) {
	for _, offset := range arg.Derefs {
		v.load()
		v.addend, v.inMemory = offset, true
	}
	for _, step := range arg.Steps {
		if err := v.step(step); err != nil {
			return Fetch{}, err
		}
	}
	if err := v.setFormat(arg.Type); err != nil {
		return Fetch{}, err
	}
	v.load()
	if v.Missing || v.addend != 0 { // probes cannot add to a value that they do not follow
		return Fetch{Field: v.Field, Missing: true}, nil
	}
	return v.Fetch, nil
}

func (v *value) setFormat(kind string) error {
	array, isArray := btf.As[*btf.Array](v.typ)
	if isArray && kind == "" {
		if size, _ := btf.Sizeof(array.Type); size == 1 {
			kind = "string"
		}
	}
	if strings.HasSuffix(kind, "string") {
		if pointer, isPointer := btf.As[*btf.Pointer](v.typ); isPointer {
			v.follow(pointer)
		} else if v.typ != nil && !isArray {
			return fmt.Errorf(":%s needs a pointer or an array", kind)
		}
		v.Format, v.inMemory = String, true
		if kind == "ustring" {
			v.Format = UserString
		}
		return nil
	}

	scalar := true
	v.Format, v.Size = Hex, 8
	switch typ := btf.UnderlyingType(v.typ).(type) {
	case nil, *btf.Pointer:
	case *btf.Int:
		v.Format, v.Size = signedness(typ.Encoding == btf.Signed), int(typ.Size)
	case *btf.Enum:
		v.Format, v.Size = signedness(typ.Signed), int(typ.Size)
	default:
		scalar = false
	}
	if kind != "" {
		v.Format = Format(kind[0])
	}
	if bits, err := strconv.Atoi(strings.TrimLeft(kind, "usx")); err == nil && v.Bits == 0 {
		// Widening must not bring in the bytes that lie beside the value.
		if v.typ != nil && scalar && bits > 8*v.Size {
			v.Bits = 8 * v.Size
		}
		v.Size, scalar = bits/8, true
	}
	if !scalar || !slices.Contains([]int{1, 2, 4, 8}, v.Size) {
		return fmt.Errorf("it is not an integer, pointer or string; name one of its members")
	}
	return nil
}

func signedness(signed bool) Format {
	if signed {
		return Signed
	}
	return Unsigned
}
