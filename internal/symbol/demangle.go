package symbol

import (
	"strconv"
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
	options := []demangle.Option{demangle.NoParams, demangle.NoClones, demangle.MaxLength(16)}
	if rust, ok := asRust(name); ok {
		if readable, err := demangle.ToString(rust, options...); err == nil {
			return readable
		}
	}
	tree, err := demangle.ToAST(name, options...)
	if err != nil {
		return name
	}
	if strings.Contains(name, "JEE") {
		markEmptyPacks(tree)
	}
	return strings.ReplaceAll(demangle.ASTToString(tree, options...), ", "+emptyPack, "")
}

// asRust recognizes Rust names. In those of the old style it doubles the
// underscore at the start of a part, because the library drops one there.
func asRust(name string) (string, bool) {
	const hashSize = len("17h0123456789abcdef")
	path, _, _ := strings.Cut(name, "E.")
	path, ok := strings.CutPrefix(strings.TrimSuffix(path, "E"), "_ZN")
	if !ok || len(path) < hashSize || !strings.HasPrefix(path[len(path)-hashSize:], "17h") {
		return name, strings.HasPrefix(name, "_R")
	}
	protected := "_ZN"
	for path != "" {
		rest := strings.TrimLeft(path, "0123456789")
		size, err := strconv.Atoi(path[:len(path)-len(rest)])
		if err != nil || size > len(rest) {
			return name, false
		}
		part := rest[:size]
		if path = rest[size:]; strings.HasPrefix(part, "_") {
			part = "_" + part
		}
		protected += strconv.Itoa(len(part)) + part
	}
	return protected + "E", true
}

const emptyPack = "\x00"

// markEmptyPacks gets a template whose arguments end in an empty pack spelled
// as perf and GDB spell it: "A<B<C>>", where all others end in "> >".
func markEmptyPacks(tree demangle.AST) {
	seen := make(map[demangle.AST]bool)
	tree.Traverse(func(node demangle.AST) bool {
		if seen[node] {
			return false
		}
		seen[node] = true
		if t, ok := node.(*demangle.Template); ok && len(t.Args) > 1 {
			if pack, ok := t.Args[len(t.Args)-1].(*demangle.ArgumentPack); ok && len(pack.Args) == 0 {
				t.Args[len(t.Args)-1] = &demangle.Name{Name: emptyPack}
			}
		}
		return true
	})
}

// named returns the frames of an address of which only the symbol is known.
func (d *demangler) named(name string) []Frame {
	return []Frame{{Name: d.display(name), SystemName: name}}
}
