package symbol

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"gperf/internal/objfile"
)

const remedyKernel = "pass --kallsyms or --vmlinux from the recorded machine"

// listedCode names kernel addresses from kallsyms.
type listedCode struct {
	lists []*symbolList
	// shift is the recorded address of the code less its address in the
	// lists. Each boot loads the kernel and its modules elsewhere.
	shift uint64
	names *demangler
}

func (c *listedCode) lookup(addr uint64) Symbol {
	for _, list := range c.lists {
		if name, start := list.find(addr - c.shift); name != "" {
			return Symbol{Frames: c.names.named(name), Offset: addr - c.shift - start, Address: addr}
		}
	}
	return Symbol{}
}

// skipPadding names the last byte before a kernel function after that
// function. An interrupt at its first instruction leaves that address in the
// stack, and stepping it back like a return address lands in the padding.
func skipPadding(code source, addr uint64, found Symbol) Symbol {
	if len(found.Frames) != 1 || !strings.HasPrefix(found.Frames[0].Name, "__pfx_") && !strings.HasPrefix(found.Frames[0].Name, "__cfi_") {
		return found
	}
	if next := code.lookup(addr + 1); len(next.Frames) > 0 && next.Offset == 0 {
		return Symbol{Frames: next.Frames, Offset: math.MaxUint64, Address: addr}
	}
	return found
}

// linkedCode names kernel addresses from vmlinux or a module's file.
type linkedCode struct {
	image *image
	shift uint64
}

func (c *linkedCode) lookup(addr uint64) Symbol {
	symbol := c.image.lookupAddress(addr - c.shift)
	symbol.Address = addr
	return symbol
}

func (b *Binary) loadKernel() (source, string) {
	s, id := b.store, b.recordedID()
	if path := s.options.Vmlinux; path != "" {
		code, err := b.fromGivenVmlinux(path, id)
		if err != nil {
			return nil, err.Error()
		}
		return code, ""
	}
	if s.options.Kallsyms != "" {
		k, err := s.kallsyms(s.options.Kallsyms)
		if err != nil {
			return nil, err.Error()
		}
		code, err := b.fromKallsyms(k, true)
		if err != nil {
			return nil, s.options.Kallsyms + " " + err.Error()
		}
		return code, ""
	}

	if id == "" && s.onThisKernel() {
		id = string(s.running().kernelID)
	}
	// Without its address, only this boot's kallsyms can place the kernel.
	placed := id != "" && b.Ref.Offset != 0
	if placed {
		if code := b.fromVmlinux(s.findVmlinux(id)); code != nil {
			return code, ""
		}
		if code := b.fromCachedKallsyms(id); code != nil {
			return code, ""
		}
	}
	code, err := b.fromRunningKernel()
	if err == nil {
		return code, ""
	}
	if placed {
		if code := b.fromVmlinux(s.download(id, "debuginfo")); code != nil {
			return code, ""
		}
	}
	return nil, err.Error()
}

// anchor returns the name of the symbol whose address the mapping's offset is.
func (b *Binary) anchor() string {
	return cmp.Or(strings.TrimPrefix(b.Ref.Path, kernelPath), "_text")
}

func (s *Store) findVmlinux(id string) *objfile.File {
	release := s.features.OSRelease
	if s.options.Live {
		release = s.running().release
	}
	paths := s.everywhere(objfile.VmlinuxPaths(release, hexID(id))...)
	return s.openIf(debugFileWithID(id), append(paths, s.cached(id, "debug"), s.cached(id, "elf"))...)
}

func (b *Binary) fromGivenVmlinux(path, id string) (source, error) {
	s := b.store
	f := s.openIf(func(*objfile.File) bool { return true }, path)
	switch {
	case f == nil:
		return nil, fmt.Errorf("%s is not an ELF file", path)
	case id != "" && !sameBuildID(id, f.BuildID()):
		return nil, mismatch(path, id, f.BuildID())
	case !runsOn(f.Machine, s.features.Arch):
		return nil, fmt.Errorf("%s is not a kernel for %s", path, s.features.Arch)
	}
	if code := b.fromVmlinux(f); code != nil {
		return code, nil
	}
	return nil, fmt.Errorf("%s has no symbol %s; pass the kernel's debug file", path, b.anchor())
}

// fromVmlinux returns nil if f is nil or has no symbols.
func (b *Binary) fromVmlinux(f *objfile.File) source {
	if f == nil {
		return nil
	}
	linked, ok := f.SymbolAddress(b.anchor())
	if !ok {
		return nil
	}
	return &linkedCode{b.store.imageOf(nil, f, f.Path), cmp.Or(b.Ref.Offset, linked) - linked}
}

// fromKallsyms places a list by the recorded address of the anchor. current
// means that the list may be from the time of the recording.
func (b *Binary) fromKallsyms(k *kallsyms, current bool) (*listedCode, error) {
	code := &listedCode{lists: []*symbolList{&k.core}, names: &b.store.names}
	if listed, ok := k.core.address(b.anchor()); ok && b.Ref.Offset != 0 {
		code.shift = b.Ref.Offset - listed
	} else if !current && b.Ref.Offset != 0 {
		return nil, errors.New("lacks the symbol " + b.anchor())
	}
	// Kernels are moved by whole pages at least.
	if code.shift%pageSize != 0 {
		return nil, errors.New("is not from the recorded kernel")
	}
	// A module that was loaded during the recording has no mapping.
	if current && code.shift == 0 {
		for _, name := range slices.Sorted(maps.Keys(k.modules)) {
			if name != "bpf" { // programs come and go, and have their own records
				code.lists = append(code.lists, k.modules[name])
			}
		}
	}
	return code, nil
}

// fromCachedKallsyms uses perf's copy, which is read in a tenth of the time of
// /proc/kallsyms. A recorder needs the list as it is now.
func (b *Binary) fromCachedKallsyms(id string) *listedCode {
	if b.store.options.Live {
		return nil
	}
	k, err := b.store.kallsyms(b.store.cached(id, "kallsyms"))
	if err != nil {
		return nil
	}
	code, _ := b.fromKallsyms(k, false)
	return code
}

func (b *Binary) fromRunningKernel() (source, error) {
	s, here, id := b.store, b.store.running(), b.recordedID()
	proven := s.onThisKernel()
	other := errors.New("the running kernel is not the recorded one; " + remedyKernel)
	switch {
	case b.Ref.Offset == 0 && !s.options.Live && (!proven || !s.sinceBoot() || s.features.Hostname != here.hostname):
		return nil, errors.New("the recorder could not see the kernel's address; record as root, or pass --kallsyms from that boot")
	case !proven && (id != "" && here.kernelID != nil || s.features.OSRelease != "" && s.features.OSRelease != here.release || here.release == ""):
		return nil, other
	}
	k, err := s.kallsyms(objfile.ProcKallsyms)
	if err != nil {
		return nil, err
	}
	code, err := b.fromKallsyms(k, s.options.Live)
	if err != nil || !proven && !b.endsLike(code) {
		return nil, other
	}
	return code, nil
}

// endsLike reports whether the kernel's mapping ends, to the byte, where a
// section of the listed kernel does. Different builds hardly ever agree on that.
func (b *Binary) endsLike(code *listedCode) bool {
	return slices.ContainsFunc([]string{"_etext", "_edata"}, func(name string) bool {
		end, ok := code.lists[0].address(name)
		// Some builds pad their text to megabytes. Then only the same random
		// placement, which means the same boot, is evidence.
		const unmoved = 0xffffffff81000000
		return ok && end+code.shift == b.Ref.Start+b.Ref.Size && (end%(64<<10) != 0 || code.shift == 0 && b.Ref.Start != unmoved)
	})
}
