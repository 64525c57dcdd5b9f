package probe

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"gperf/internal/objfile"
)

// binary is a program, a library or a kernel image.
type binary struct {
	path    string
	file    *elf.File
	symbols symbols
	// debugFile holds the DWARF: file itself, a separate one, or nil.
	debugFile *elf.File
	debug     *debugInfo
	opened    []*os.File
}

func (b *binary) close() {
	for _, file := range b.opened {
		_ = file.Close()
	}
}

func (b *binary) openELF(path string) (*elf.File, error) {
	file, _, err := objfile.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	b.opened = append(b.opened, file)
	parsed, err := elf.NewFile(file)
	if err != nil {
		return nil, fmt.Errorf("%s is not an ELF file (%w)", path, err)
	}
	return parsed, nil
}

func (r *Resolver) openProgram(spec *Spec) (*binary, error) {
	path, err := filepath.Abs(findProgram(spec.Exec))
	if err != nil {
		return nil, spec.fail(ErrBinary, "%v", err)
	}
	return r.openBinary(spec, path)
}

// findProgram looks for a bare name here, on PATH, and among the libraries,
// where "libc" finds libc.so.6.
func findProgram(name string) string {
	if info, err := os.Stat(name); err == nil && !info.IsDir() || strings.Contains(name, "/") {
		return name
	}
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	folders := append(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")),
		"/lib/"+host.multiarch, "/usr/lib/"+host.multiarch, "/lib64", "/usr/lib64", "/usr/local/lib", "/lib", "/usr/lib")
	for _, folder := range folders {
		for _, form := range []string{name, name + ".so.*"} {
			if paths, _ := filepath.Glob(filepath.Join(folder, form)); len(paths) > 0 {
				return paths[0]
			}
		}
	}
	return name
}

func (r *Resolver) openBinary(spec *Spec, path string) (*binary, error) {
	if known := r.binaries[path]; known != nil {
		return known, nil
	}
	b := &binary{path: path}
	if err := b.read(); err != nil {
		b.close()
		return nil, spec.fail(ErrBinary, "%v", err)
	}
	if r.binaries == nil {
		r.binaries = map[string]*binary{}
	}
	r.binaries[path] = b
	return b, nil
}

func (b *binary) read() (err error) {
	if b.file, err = b.openELF(b.path); err != nil {
		return err
	}
	if b.file.Machine != host.machine || b.file.Type == elf.ET_REL {
		return fmt.Errorf("%s is an %v file for %v", b.path, b.file.Type, b.file.Machine)
	}
	// Either table may be absent.
	static, _ := b.file.Symbols()
	dynamic, _ := b.file.DynamicSymbols()
	if b.file.Section(".debug_info") != nil || b.file.Section(".zdebug_info") != nil {
		b.debugFile = b.file
	} else if path := b.findDebugFile(); path != "" {
		if b.debugFile, err = b.openELF(path); err != nil {
			return err
		}
		static, _ = b.debugFile.Symbols()
	}
	for _, s := range slices.Concat(dynamic, static) {
		kind := elf.ST_TYPE(s.Info)
		if (kind == elf.STT_FUNC || kind == elf.STT_GNU_IFUNC) && s.Section != elf.SHN_UNDEF {
			name, _, _ := strings.Cut(s.Name, "@")
			b.symbols = append(b.symbols, symbol{name: name, address: s.Value, size: s.Size, indirect: kind == elf.STT_GNU_IFUNC})
		}
	}
	return nil
}

func (b *binary) findDebugFile() string {
	id := buildID(b.path)
	if len(id) < 2 {
		return ""
	}
	paths := []string{fmt.Sprintf("/usr/lib/debug/.build-id/%x/%x.debug", id[:1], id[1:])}
	if section := b.file.Section(".gnu_debuglink"); section != nil {
		link, _ := section.Data()
		name, folder := objfile.StringAt(link, 0), filepath.Dir(b.path)
		paths = append(paths, filepath.Join(folder, name), filepath.Join(folder, ".debug", name), filepath.Join("/usr/lib/debug", folder, name))
	}
	for _, path := range paths {
		if path != b.path && bytes.Equal(buildID(path), id) {
			return path
		}
	}
	return ""
}

func buildID(path string) []byte {
	file, err := objfile.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	return file.BuildID()
}

func (b *binary) isGo() bool { return b.file.Section(".go.buildinfo") != nil }

// fileOffset returns where the byte at a virtual address is stored.
func (b *binary) fileOffset(address uint64) (uint64, bool) {
	for _, segment := range b.file.Progs {
		if segment.Type == elf.PT_LOAD && address >= segment.Vaddr && address-segment.Vaddr < segment.Filesz {
			return address - segment.Vaddr + segment.Off, true
		}
	}
	return 0, false
}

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
	if len(places) > MaxSites {
		return nil, spec.fail(ErrTooManySites, "%d, where the limit is %d", len(places), MaxSites)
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
