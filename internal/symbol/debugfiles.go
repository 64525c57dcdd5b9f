package symbol

import (
	"bytes"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gperf/internal/objfile"
	"gperf/internal/objfile/debuginfo"
)

// findDebugFile returns the separate debug file of object, which may be nil,
// or nil if object needs none or none is found.
func (s *Store) findDebugFile(object *objfile.File, id, recorded string) *objfile.File {
	if s.selfContained(object) {
		return nil
	}
	if s.options.SymFS != "" {
		if f := s.debugFileUnder(s.options.SymFS, object, id, recorded); f != nil {
			return f
		}
	}
	f := s.debugFileUnder("", object, id, recorded)
	if f == nil && id != "" {
		f = s.openIf(debugFileWithID(id), s.cached(id, "debug"))
	}
	if f == nil && id != "" && (object == nil || object.Section(".debug_info") == nil) {
		f = s.download(id, "debuginfo")
	}
	return f
}

// selfContained reports whether a debug file would add nothing.
func (s *Store) selfContained(object *objfile.File) bool {
	if object == nil {
		return false
	}
	pureGo := object.Section(".gopclntab") != nil && object.Section(".eh_frame") == nil
	return pureGo || object.Section(".symtab") != nil && (s.options.NoInline || object.Section(".debug_info") != nil)
}

func hasDebugData(f *objfile.File) bool {
	return f.Section(".debug_info") != nil || f.Section(".symtab") != nil
}

func debugFileWithID(id string) func(*objfile.File) bool {
	return func(f *objfile.File) bool { return hasDebugData(f) && sameBuildID(id, f.BuildID()) }
}

// debugFileUnder looks where GDB does, in the file system below root.
func (s *Store) debugFileUnder(root string, object *objfile.File, id, recorded string) *objfile.File {
	var link string
	var checksum uint32
	if object != nil {
		link, checksum = object.DebugLink()
	}
	accept := func(f *objfile.File) bool { return hasDebugData(f) && f.Checksum() == checksum }
	if id != "" {
		accept = debugFileWithID(id)
	}
	paths := objfile.DebugFilePaths(recorded, hexID(id), link)
	for i := range paths {
		paths[i] = under(root, paths[i])
	}
	return s.openIf(accept, paths...)
}

// everywhere returns each path as it is under --symfs and on this machine.
func (s *Store) everywhere(paths ...string) []string {
	if s.options.SymFS == "" {
		return paths
	}
	var all []string
	for _, p := range paths {
		all = append(all, under(s.options.SymFS, p))
	}
	return append(all, paths...)
}

// dwarfSources finds the files that the DWARF in f refers to. recorded is
// the path of the binary that f describes.
func (s *Store) dwarfSources(f *objfile.File, recorded string) debuginfo.Sources {
	return debuginfo.Sources{
		Supplement: func() *objfile.File { return s.findSupplement(f, recorded) },
		Package: func() *objfile.File {
			paths := append(s.everywhere(recorded+".dwp", objfile.DebugRoot+recorded+".dwp"), f.Path+".dwp", strings.TrimSuffix(f.Path, ".debug")+".dwp")
			return s.openIf(func(f *objfile.File) bool { return f.Section(".debug_cu_index") != nil }, paths...)
		},
		Split: func(buildDir, name string) []string {
			beside := path.Dir(recorded)
			built := name
			if !path.IsAbs(name) {
				built = path.Join(buildDir, name)
			}
			return slices.Compact(s.everywhere(built, path.Join(beside, name), path.Join(beside, path.Base(name))))
		},
	}
}

func (s *Store) findSupplement(f *objfile.File, recorded string) *objfile.File {
	name, id := f.Supplement()
	if len(id) == 0 {
		return nil
	}
	paths := s.everywhere(name)
	if !path.IsAbs(name) {
		// The name is relative to the real file, not to a build-ID link to it.
		target, _ := filepath.EvalSymlinks(f.Path)
		paths = append(s.everywhere(path.Join(path.Dir(recorded), name)), filepath.Join(filepath.Dir(target), name))
	}
	paths = append(paths, s.everywhere(byBuildID("", string(id), ".debug"))...)
	found := s.openIf(func(other *objfile.File) bool {
		_, checksum := other.Supplement() // DWARF 5 repeats it in the supplement
		return bytes.Equal(other.BuildID(), id) || other.Section(".debug_sup") != nil && bytes.Equal(checksum, id)
	}, paths...)
	if found == nil {
		return s.download(string(id), "debuginfo")
	}
	return found
}
