package probe

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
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
	list, err := os.ReadFile(cmp.Or(r.Kallsyms, objfile.ProcKallsyms))
	if err != nil {
		return nil, spec.fail(ErrNoFunction, "the kernel's symbols cannot be read: %v", err)
	}
	running := &kernel{symbols: kernelFunctions(string(list))}
	path := r.Vmlinux
	if path == "" {
		path = findVmlinux()
	}
	if path != "" {
		if running.image, err = r.openBinary(spec, path); err != nil {
			return nil, err
		}
	}
	r.kernel = running
	return running, nil
}

// kernelFunctions keeps functions whose addresses are hidden, since their names
// are enough to plan and to create most probes.
func kernelFunctions(kallsyms string) symbols {
	var table symbols
	for line := range objfile.Lines(kallsyms) {
		if s, ok := objfile.ParseKernelSymbol(line); ok && s.IsCode() && s.Module != "bpf" {
			table = append(table, symbol{name: s.Name, module: s.Module, address: s.Addr})
		}
	}
	return table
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
		switch {
		case !found:
			return nil, spec.fail(ErrNoFunction, "%s has none at %#x", where, address)
		case function.address == 0:
			return nil, spec.fail(ErrHiddenAddress, "the function at %#x cannot be told", address)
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
	if err := spec.checkCount(len(functions)); err != nil {
		return nil, err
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
