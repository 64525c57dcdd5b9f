package probe

import (
	"fmt"
	"slices"

	"github.com/cilium/ebpf/btf"
)

// MaxSites bounds the places that one probe may cover.
const MaxSites = 512

// Site is one instruction to probe, with the way to each argument there.
type Site struct {
	// Path is the file of a uprobe. It is empty for a kprobe.
	Path string
	// Module is the kernel module that holds Function, if one does.
	Module string
	// Function is the symbol that holds the instruction, Offset bytes in.
	Function string
	Offset   uint64
	// Address is the kernel's address, or zero if that is hidden, or else the
	// virtual address in the file.
	Address uint64
	// FileOffset is where a uprobe's instruction lies in its file.
	FileOffset uint64
	// Semaphore is the file offset of a USDT marker's counter, or zero.
	Semaphore uint64
	Return    bool
	// Optional marks a site that a pattern or inlining brought in. The probe
	// is still of use if the kernel refuses it.
	Optional bool
	Fetches  []Fetch

	// name is the function as the source calls it, which differs from
	// Function in an inlined copy.
	name string
	// byAddress is set when the kernel cannot tell Function from a namesake.
	byAddress bool
}

// String names the site for people.
func (s Site) String() string {
	text := s.Function
	if s.Offset != 0 {
		text += fmt.Sprintf("+%d", s.Offset)
	}
	if s.Return {
		text += "%return"
	}
	if place := s.Path + s.Module; place != "" {
		text += " in " + place
	}
	return text
}

// Fields returns the names and types of the site's arguments.
func (s Site) Fields() []Field {
	var fields []Field
	for _, fetch := range s.Fetches {
		fields = append(fields, fetch.Field)
	}
	return fields
}

// GroupSites splits sites into those that can share an event, since their
// arguments have the same names and types.
func GroupSites(sites []Site) [][]Site {
	return groupBy(sites, func(a, b Site) bool { return slices.Equal(a.Fields(), b.Fields()) })
}

func groupBy(sites []Site, same func(a, b Site) bool) [][]Site {
	var groups [][]Site
	for _, site := range sites {
		if i := slices.IndexFunc(groups, func(group []Site) bool { return same(group[0], site) }); i >= 0 {
			groups[i] = append(groups[i], site)
		} else {
			groups = append(groups, []Site{site})
		}
	}
	return groups
}

// Resolver finds the sites of probes, and keeps the symbols that it has read.
// The zero value looks at the running kernel. It is not safe for concurrent use.
type Resolver struct {
	// Kallsyms is the kernel's symbol list, by default /proc/kallsyms.
	Kallsyms string
	// Vmlinux is a kernel image with DWARF. By default the usual folders are
	// searched for one that matches the running kernel.
	Vmlinux string
	// Types holds the kernel's BTF, to share it with BPF programs.
	Types *btf.Cache
	// Warn, if set, is told of arguments that some sites cannot fetch.
	Warn func(message string)

	kernel   *kernel
	binaries map[string]*binary
}

// Close releases the files that the resolver has read.
func (r *Resolver) Close() {
	for _, file := range r.binaries {
		file.close()
	}
	r.binaries, r.kernel = nil, nil
}

// Resolve returns the places that spec names: at least one.
func (r *Resolver) Resolve(spec Spec) (sites []Site, err error) {
	defer spec.survive(&err)
	if spec.Exec == "" {
		sites, err = r.kernelSites(&spec)
	} else {
		sites, err = r.userSites(&spec)
	}
	if err != nil {
		return nil, err
	}
	if err := spec.checkCount(len(sites)); err != nil {
		return nil, err
	}
	return sites, r.checkMissing(&spec, sites)
}

func (s *Spec) checkCount(sites int) error {
	if sites > MaxSites {
		return s.fail(ErrTooManySites, "%d, where the limit is %d", sites, MaxSites)
	}
	return nil
}

// Functions lists, sorted, the symbols that fit the pattern in spec.Function,
// in spec.Exec or spec.Module or else the whole kernel.
func (r *Resolver) Functions(spec Spec) (names []string, err error) {
	defer spec.survive(&err)
	var table symbols
	if spec.Exec == "" {
		table, _, err = r.kernelSymbols(&spec)
	} else if file, failure := r.openProgram(&spec); failure == nil {
		table = file.symbols
	} else {
		err = failure
	}
	return slices.Compact(slices.Sorted(table.fitting(spec.Function).names)), err
}

// survive turns a panic of the ELF and DWARF libraries, which trust their
// input, into an error.
func (s *Spec) survive(err *error) {
	if fault := recover(); fault != nil {
		*err = s.fail(ErrBinary, "its symbols or debug information are damaged (%v)", fault)
	}
}

// checkMissing refuses an argument that no site can fetch, and warns of one
// that only some can.
func (r *Resolver) checkMissing(spec *Spec, sites []Site) error {
	for _, group := range GroupSites(sites) {
		for i, field := range group[0].Fields() {
			var lacking []string
			for _, site := range group {
				if site.Fetches[i].Missing {
					lacking = append(lacking, site.String())
				}
			}
			if len(lacking) == len(sites) && spec.Provider == "" {
				return spec.fail(ErrNoVariable, "the compiler kept %s nowhere that a probe can read at %s; try another line, or a %%register", field.Name, listed(lacking))
			}
			if len(lacking) > 0 && r.Warn != nil {
				r.Warn(fmt.Sprintf("probe %q: %s cannot be read, and shows as 0, at %s", spec.Text, field.Name, listed(lacking)))
			}
		}
	}
	return nil
}
