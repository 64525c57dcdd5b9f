package symbol

import (
	"strings"
	"sync"

	"github.com/ianlancetaylor/demangle"
)

// A demangler turns each C++ or Rust name, once, into what perf prints by
// default: no parameters, no clone suffix and no Rust hash.
type demangler struct{ known sync.Map }

func (d *demangler) display(name string) string {
	const maxMangled = 64 << 10 // which bounds the demangler's recursion
	if !strings.HasPrefix(name, "_Z") && !strings.HasPrefix(name, "_R") || len(name) > maxMangled {
		return name
	}
	if known, ok := d.known.Load(name); ok {
		return known.(string)
	}
	mangled, _, _ := strings.Cut(name, "@")
	readable := demangleOrKeep(mangled) + name[len(mangled):]
	d.known.Store(name, readable)
	return readable
}

func demangleOrKeep(name string) (readable string) {
	defer func() {
		if recover() != nil { // the library is not hardened against made-up names
			readable = name
		}
	}()
	return demangle.Filter(name, demangle.NoParams, demangle.NoClones, demangle.MaxLength(16))
}

// named returns the frames of an address of which only the symbol is known.
func (d *demangler) named(name string) []Frame {
	return []Frame{{Name: d.display(name), SystemName: name}}
}
