package probe

import (
	"fmt"
)

func (r *Resolver) userSites(spec *Spec) ([]Site, error) {
	file, err := r.openProgram(spec)
	if err != nil {
		return nil, err
	}
	if spec.Return && file.isGo() {
		return nil, spec.fail(ErrUnsafe, "a return probe crashes a Go program when its stack moves; probe the line of the return statement instead")
	}
	find := file.sites
	if spec.Provider != "" {
		find = file.markerSites
	}
	sites, err := find(spec)
	if err != nil {
		return nil, err
	}
	for i := range sites {
		offset, stored := file.fileOffset(sites[i].Address)
		if !stored {
			return nil, spec.fail(ErrBinary, "%s holds no code at %#x", file.path, sites[i].Address)
		}
		sites[i].Path, sites[i].FileOffset = file.path, offset
	}
	return sites, nil
}

// wantsDWARF reports whether DWARF is there and could change the probe.
func (b *binary) wantsDWARF(spec *Spec) bool {
	return b.debugFile != nil && (spec.needsSource() || spec.namesVariables() || spec.wantsInlines())
}

func (s *Spec) wantsInlines() bool { return !s.NoInlines && !s.Return && s.Offset == 0 }

// sites places a probe at virtual addresses of the file.
func (b *binary) sites(spec *Spec) ([]Site, error) {
	places, err := b.places(spec)
	if err != nil {
		return nil, err
	}
	if err := spec.checkCount(len(places)); err != nil {
		return nil, err
	}
	var sites []Site
	for _, at := range places {
		var in scope
		if spec.namesVariables() {
			if in, err = b.debug.scope(&at); err != nil {
				return nil, spec.fail(ErrNoDebugInfo, "%s: %v", b.path, err)
			}
		}
		site := Site{Function: fmt.Sprintf("%#x", at.pc), Address: at.pc, Return: spec.Return, Optional: len(places) > 1, name: at.name}
		if holder, found := b.symbols.holding(at.pc); found {
			site.Function, site.Offset = holder.name, at.pc-holder.address
		}
		if site.name == "" {
			site.name = sourceName(site.Function)
		}
		if site.Fetches, err = spec.fetches(in); err != nil {
			return nil, err
		}
		sites = append(sites, site)
	}
	return sites, nil
}

// places finds the probe's addresses by symbols and, where needed, by DWARF.
func (b *binary) places(spec *Spec) ([]place, error) {
	var places []place
	var err error
	address, byAddress := spec.address()
	switch {
	case byAddress:
		places = []place{{pc: address + spec.Offset}}
	case spec.Function != "":
		places, err = b.symbolPlaces(spec)
	}

	switch {
	case b.wantsDWARF(spec):
		if b.debug == nil {
			debug, err := newDebugInfo(b)
			if err != nil {
				return nil, spec.fail(ErrNoDebugInfo, "%s: %v", b.path, err)
			}
			b.debug = debug
		}
		if spec.needsSource() || spec.wantsInlines() && !byAddress && err == nil {
			if places, err = b.debug.places(spec, places); err != nil {
				return nil, err
			}
		}
	case spec.needsSource() || spec.namesVariables():
		if err == nil && (len(places) > 0 || spec.Function == "") {
			return nil, spec.fail(ErrNoDebugInfo, "lines and variables need the DWARF of %s", b.path)
		}
	}
	if err == nil && len(places) == 0 {
		err = b.symbols.notFound(spec, b.path)
	}
	return places, err
}

func (b *binary) symbolPlaces(spec *Spec) ([]place, error) {
	functions, err := b.symbols.find(spec)
	var places []place
	for _, function := range functions {
		switch {
		case function.indirect && isPattern(spec.Function):
			continue
		case function.indirect:
			return nil, spec.fail(ErrUnsafe, "%s only picks an implementation at start-up (it is an IFUNC), so calls would be missed; "+
				"probe the implementations, such as '__%[1]s_*', which the debug package names", function.name)
		case function.size != 0 && spec.Offset >= function.size:
			return nil, spec.fail(ErrNoFunction, "%s ends before offset %d", function.name, spec.Offset)
		}
		places = append(places, place{pc: function.address + spec.Offset, name: sourceName(function.name), entry: spec.Offset == 0 && !spec.Return})
	}
	return places, err
}
