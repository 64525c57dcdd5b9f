package symbol

import (
	"debug/elf"
	"strings"

	"gperf/internal/objfile"
)

func (b *Binary) loadModule() (source, string) {
	s, id, name := b.store, b.recordedID(), ModuleName(b.Ref.Path)
	problem := "the recorded module is not loaded, and its file was not found; pass --kallsyms from the recorded machine"
	path, trusted := s.options.Kallsyms, true
	if path == "" {
		path, trusted = objfile.ProcKallsyms, sameBuildID(id, LoadedModuleID(name))
	}
	// A module without a recorded ID passes if it has not moved since.
	if trusted || id == "" && s.kernelIsRunning() {
		k, err := s.kallsyms(path)
		if err != nil {
			problem = err.Error()
		} else if list := k.modules[name]; list != nil {
			if shift := b.Ref.Start&^(pageSize-1) - list.base(); trusted || shift == 0 {
				return &listedCode{[]*symbolList{list}, shift, &s.names}, ""
			}
		}
	}
	if id != "" {
		paths := s.everywhere(b.Ref.Path, byBuildID("", id, ".debug"), objfile.DebugRoot+b.Ref.Path, objfile.DebugRoot+b.Ref.Path+".debug")
		if f := s.openIf(debugFileWithID(id), append(paths, s.cached(id, "elf"), s.cached(id, "debug"))...); f != nil && startsWithText(f) {
			return &linkedCode{s.imageOf(nil, f, f.Path), b.Ref.Start}, ""
		}
	}
	return nil, problem
}

// kernelIsRunning also accepts the weaker evidence that lets the kernel itself
// take its names from /proc/kallsyms.
func (s *Store) kernelIsRunning() bool {
	if s.onThisKernel() {
		return true
	}
	_, err := s.recordedKernel().fromRunningKernel()
	return err == nil
}

// startsWithText reports whether the loader puts .text first in a module.
func startsWithText(f *objfile.File) bool {
	for _, s := range f.Sections {
		if s.Flags&elf.SHF_EXECINSTR != 0 && s.Size > 0 && !strings.HasPrefix(s.Name, ".init") {
			return s.Name == ".text"
		}
	}
	return false
}
