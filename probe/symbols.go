package probe

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"gperf/internal/text"
)

// symbol is a function in the kernel or in a file.
type symbol struct {
	name, module  string
	address, size uint64
	// indirect marks an IFUNC: code that picks the real function at start-up.
	indirect bool
}

type symbols []symbol

func (t symbols) names(yield func(string) bool) {
	for _, s := range t {
		if !yield(s.name) {
			return
		}
	}
}

func (t symbols) filter(keep func(symbol) bool) symbols {
	var kept symbols
	for _, s := range t {
		if keep(s) {
			kept = append(kept, s)
		}
	}
	return kept
}

func (t symbols) named(name string) symbols {
	return t.filter(func(s symbol) bool { return s.name == name })
}

// holding returns the function that contains an address. Kernel symbols have
// no size, and reach to the next.
func (t symbols) holding(address uint64) (best symbol, found bool) {
	for _, s := range t {
		if s.address <= address && (s.size == 0 || address-s.address < s.size) && (!found || s.address > best.address) {
			best, found = s, true
		}
	}
	return best, found
}

var (
	compilerSuffix = regexp.MustCompile(`^(\.(isra|constprop|part|llvm|lto_priv|__uniq|specialized)(\.\d+)?)+$`)
	// notAFunction matches padding and the unlikely blocks that gcc moves away.
	notAFunction = regexp.MustCompile(`^__(pfx|cfi)_|\.cold(\.\d+)?$`)
)

func hasCompilerSuffix(name, base string) bool {
	suffix, found := strings.CutPrefix(name, base)
	return found && compilerSuffix.MatchString(suffix)
}

// sourceName is a C++ or Rust symbol without its parameters.
func sourceName(name string) string {
	if !strings.HasPrefix(name, "_Z") && !strings.HasPrefix(name, "_R") {
		return name
	}
	return demangle.Filter(name, demangle.NoParams, demangle.MaxLength(12))
}

func isPattern(name string) bool { return strings.ContainsAny(name, "*?[") }

// matches reports whether name is the wanted one or fits it as a pattern.
func matches(wanted, name string) bool {
	if wanted == name || !isPattern(wanted) {
		return wanted == name
	}
	// Go's names hold slashes, which path.Match's * would not cross.
	fits, _ := path.Match(strings.ReplaceAll(wanted, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
	return fits
}

func (t symbols) fitting(pattern string) symbols {
	return t.filter(func(s symbol) bool {
		return (matches(pattern, s.name) || matches(pattern, sourceName(s.name))) && !notAFunction.MatchString(s.name)
	})
}

// find returns the functions that the probe names, one for each address. The
// name as written wins; then come patterns and mangled names, the system call
// of that name, and a copy that the compiler renamed.
func (t symbols) find(spec *Spec) (symbols, error) {
	wanted := spec.Function
	found := t.named(wanted)
	if len(found) == 0 {
		found = t.fitting(wanted)
	}
	if len(found) == 0 && spec.Exec == "" {
		call := host.syscallPrefix + strings.TrimPrefix(wanted, "sys_")
		found = t.filter(func(s symbol) bool { return matches(call, s.name) })
	}
	if len(found) == 0 {
		found = t.filter(func(s symbol) bool { return hasCompilerSuffix(s.name, wanted) })
		if names := slices.Compact(slices.Sorted(found.names)); len(names) > 1 {
			return nil, spec.fail(ErrAmbiguous, "the compiler made %s", listed(names))
		}
	}
	seen := map[uint64]bool{}
	return found.filter(func(s symbol) bool {
		alias := s.address != 0 && seen[s.address]
		seen[s.address] = true
		return !alias
	}), nil
}

// notFound explains that the probe's function is not among t.
func (t symbols) notFound(spec *Spec, where string) error {
	// Comparing bare names finds the suffixed and prefixed forms of a near miss.
	bare := func(name string) string {
		name = strings.TrimPrefix(strings.TrimPrefix(sourceName(name), host.syscallPrefix), "sys_")
		if base, _, _ := strings.Cut(name, "."); hasCompilerSuffix(name, base) {
			return base
		}
		return name
	}
	forms := map[string][]string{}
	var bareNames []string
	for _, s := range t {
		if !strings.HasPrefix(s.name, "__pfx_") && !strings.Contains(s.name, ".cold") {
			key := bare(s.name)
			if forms[key] == nil {
				bareNames = append(bareNames, key)
			}
			forms[key] = append(forms[key], sourceName(s.name))
		}
	}
	var nearest []string
	if wanted := bare(spec.Function); forms[wanted] != nil {
		nearest = forms[wanted]
	} else {
		for _, key := range text.Near(wanted, slices.Values(bareNames), 5) {
			nearest = append(nearest, forms[key]...)
		}
	}
	if len(nearest) == 0 {
		return spec.fail(ErrNoFunction, "%s is not in %s, or was inlined everywhere", spec.Function, where)
	}
	return spec.fail(ErrNoFunction, "%s is not in %s; the nearest names are %s", spec.Function, where, text.Safe(listed(slices.Compact(nearest))))
}
