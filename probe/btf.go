package probe

import (
	"strings"

	"github.com/cilium/ebpf/btf"
)

// btfScope places a kernel function's parameters by the calling convention,
// which holds at its entry.
func (r *Resolver) btfScope(spec *Spec, function symbol) (scope, error) {
	name, suffix, _ := strings.Cut(function.name, ".")
	switch {
	case spec.Offset != 0:
		return scope{}, spec.fail(ErrNoDebugInfo, "the kernel's BTF places parameters only at a function's entry")
	case suffix != "" && !strings.HasPrefix(suffix, "llvm."):
		return scope{}, spec.fail(ErrNoDebugInfo, "the compiler may have changed the parameters of %s, and BTF does not say how", function.name)
	}
	if r.Types == nil {
		r.Types = btf.NewCache()
	}
	types, err := r.Types.Kernel()
	if err == nil && function.module != "" {
		types, err = r.Types.Module(function.module)
	}
	if err != nil {
		return scope{}, spec.fail(ErrNoDebugInfo, "the kernel has no BTF (%v)", err)
	}
	var described *btf.Func
	if err := types.TypeByName(name, &described); err != nil {
		return scope{}, spec.fail(ErrNoDebugInfo, "the kernel's BTF does not describe %s", name)
	}
	prototype, _ := described.Type.(*btf.FuncProto)
	if prototype == nil {
		return scope{}, spec.fail(ErrNoDebugInfo, "the kernel's BTF has no prototype of %s", name)
	}
	return entryScope(prototype), nil
}

func entryScope(prototype *btf.FuncProto) scope {
	in := scope{result: value{typ: prototype.Return}}
	const largestInRegisters = 16
	// A large result goes through a hidden pointer, which x86 passes first.
	used := 0
	if size, _ := btf.Sizeof(prototype.Return); size > largestInRegisters && host.result == "ax" {
		used = 1
	}
	known := true
	for _, parameter := range prototype.Params {
		if parameter.Name == "" { // the "..." of a variadic function
			continue
		}
		v := variable{name: parameter.Name, parameter: true, value: value{typ: parameter.Type}}
		size, _ := btf.Sizeof(parameter.Type)
		// Rules for large structs, and for ones that fit only in part, vary.
		known = known && size <= largestInRegisters && (size <= 8 || used+2 <= len(host.parameters))
		switch {
		case !known:
			v.Missing = true
		case used < len(host.parameters):
			v.Register = host.parameters[used]
		default:
			v.Register, v.inMemory = "sp", true
			v.addend = int64(8 * (used - len(host.parameters)))
			if host.result == "ax" { // the call pushed the return address
				v.addend += 8
			}
		}
		used += (size + 7) / 8
		in.variables = append(in.variables, v)
	}
	return in
}
