package probe

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gperf/internal/objfile"
)

// kernel is the running kernel's functions, with its DWARF if that is installed.
type kernel struct {
	symbols symbols
	// image is nil without a debug package.
	image *binary
}

func (r *Resolver) openKernel(spec *Spec) (*kernel, error) {
	if r.kernel != nil {
		return r.kernel, nil
	}
	list, err := os.ReadFile(cmp.Or(r.Kallsyms, "/proc/kallsyms"))
	if err != nil {
		return nil, spec.fail(ErrNoFunction, "the kernel's symbols cannot be read: %v", err)
	}
	running := &kernel{symbols: parseKallsyms(string(list))}
	if path := cmp.Or(r.Vmlinux, findVmlinux()); path != "" {
		if running.image, err = r.openBinary(spec, path); err != nil {
			return nil, err
		}
	}
	r.kernel = running
	return running, nil
}

// parseKallsyms keeps functions whose addresses are hidden, since their names
// are enough to plan and to create most probes.
func parseKallsyms(list string) symbols {
	var table symbols
	for line := range strings.Lines(list) {
		digits, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		kind, rest, _ := strings.Cut(rest, " ")
		name, module, _ := strings.Cut(rest, "\t")
		address, err := strconv.ParseUint(digits, 16, 64)
		if err == nil && len(kind) == 1 && strings.Contains("tTwW", kind) && module != "[bpf]" {
			table = append(table, symbol{name: name, module: strings.Trim(module, "[]"), address: address})
		}
	}
	return table
}

// findVmlinux returns the installed image of the running kernel, or "".
func findVmlinux() string {
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	notes, _ := os.ReadFile("/sys/kernel/notes")
	running := objfile.NoteBuildID(objfile.NewCursor(notes, false))
	for _, form := range []string{"/usr/lib/debug/boot/vmlinux-%", "/usr/lib/debug/lib/modules/%/vmlinux", "/lib/modules/%/build/vmlinux", "/boot/vmlinux-%"} {
		path := strings.Replace(form, "%", string(bytes.TrimSpace(release)), 1)
		if running != nil && bytes.Equal(buildID(path), running) {
			return path
		}
	}
	return ""
}

// kernelSymbols returns the functions of the probe's module, or else all, and
// what messages call them.
func (r *Resolver) kernelSymbols(spec *Spec) (table symbols, where string, err error) {
	running, err := r.openKernel(spec)
	if err != nil {
		return nil, "", err
	}
	if spec.Module == "" {
		return running.symbols, "the kernel", nil
	}
	module := strings.ReplaceAll(strings.TrimSuffix(filepath.Base(spec.Module), ".ko"), "-", "_")
	if table = running.symbols.filter(func(s symbol) bool { return s.module == module }); len(table) == 0 {
		return nil, "", spec.fail(ErrNoModule, "%s", spec.Module)
	}
	return table, "module " + module, nil
}

func (r *Resolver) kernelSites(spec *Spec) ([]Site, error) {
	table, where, err := r.kernelSymbols(spec)
	if err != nil {
		return nil, err
	}
	running := r.kernel
	if address, given := spec.address(); given {
		function, found := table.holding(address)
		if !found || function.address == 0 {
			return nil, spec.fail(ErrHiddenAddress, "no function is known at %#x", address)
		}
		spec.Function, spec.Offset = function.name, spec.Offset+address-function.address
		return r.symbolSites(spec, symbols{function})
	}

	found, err := table.find(spec)
	if err != nil && spec.File == "" {
		return nil, err
	}
	inModules := spec.Module != "" || slices.ContainsFunc(found, func(s symbol) bool { return s.module != "" })
	if !inModules && running.image != nil && running.image.wantsDWARF(spec) {
		return running.imageSites(spec)
	}
	switch {
	case spec.needsSource():
		return nil, spec.fail(ErrNoDebugInfo, "source lines need the DWARF of %s", where)
	case len(found) == 0:
		return nil, table.notFound(spec, where)
	}
	return r.symbolSites(spec, found)
}

// symbolSites places a probe by the kernel's symbols and BTF.
func (r *Resolver) symbolSites(spec *Spec, functions symbols) ([]Site, error) {
	if len(functions) > MaxSites {
		return nil, spec.fail(ErrTooManySites, "%d, where the limit is %d", len(functions), MaxSites)
	}
	var sites []Site
	for _, function := range functions {
		site := Site{
			Module: function.module, Function: function.name, Offset: spec.Offset, Return: spec.Return,
			Optional: len(functions) > 1, name: function.name,
		}
		r.kernel.locate(&site, function.address)
		if spec.Offset != 0 {
			if holder, _ := r.kernel.symbols.holding(site.Address); holder.address != function.address {
				return nil, spec.fail(ErrNoFunction, "%s ends before offset %d", function.name, spec.Offset)
			}
		}
		var in scope
		var err error
		if spec.namesVariables() {
			if in, err = r.btfScope(spec, function); err != nil {
				return nil, err
			}
		}
		if site.Fetches, err = spec.fetches(in); err != nil {
			return nil, err
		}
		sites = append(sites, site)
	}
	return sites, nil
}

// locate gives a site its address, from that of its function.
func (k *kernel) locate(site *Site, function uint64) {
	if function != 0 {
		site.Address = function + site.Offset
	}
	site.byAddress = len(k.symbols.filter(func(s symbol) bool {
		return s.name == site.Function && (site.Module == "" || s.module == site.Module)
	})) > 1
}

// imageSites places a probe by the kernel's DWARF.
func (k *kernel) imageSites(spec *Spec) ([]Site, error) {
	sites, err := k.image.sites(spec)
	if err != nil {
		return nil, err
	}
	// The kernel moves as a whole at boot, so any one symbol gives the distance.
	running, linked := k.symbols.named("schedule"), k.image.symbols.named("schedule")
	for i := range sites {
		function := uint64(0)
		if len(running) > 0 && len(linked) > 0 && running[0].address != 0 {
			function = sites[i].Address - sites[i].Offset + running[0].address - linked[0].address
		}
		sites[i].Address = 0
		k.locate(&sites[i], function)
	}
	return sites, nil
}
