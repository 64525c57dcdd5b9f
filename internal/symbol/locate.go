package symbol

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gperf/internal/objfile"
	"gperf/internal/objfile/debuginfo"
)

const debugRoot = "/usr/lib/debug"

func (b *Binary) loadFile() (source, string) {
	s, recorded := b.store, b.Ref.filePath()
	if !path.IsAbs(recorded) {
		return nil, "it is not a file"
	}
	id := b.recordedID()
	object, debug := b.heldObject()
	if b.hold.overwritten() {
		if object, debug = nil, nil; b.Ref.BuildID == "" {
			return nil, errOverwritten.Error()
		}
	}
	var err error
	if object == nil {
		object, err = b.openRecorded(id)
	}
	if errors.Is(err, errReplacedMeanwhile) {
		id = ""
	}
	if object == nil && id != "" {
		object = s.openWithID(id, s.cached(id, "elf"), s.cached(id, ""), byBuildID(s.options.SymFS, id, ""))
	}
	if object == nil && id != "" {
		object = s.download(id, "executable")
	}
	if object != nil {
		id = string(object.BuildID())
	}
	if debug == nil {
		debug = s.findDebugFile(object, id, recorded)
	}
	if object != nil && !object.HasCode() {
		object, debug = nil, cmp.Or(debug, object)
	}
	if object == nil && debug == nil && errors.Is(err, errRelinked) {
		return nil, err.Error() + "; if its source is unchanged, pass --symfs /"
	}
	if object == nil && debug == nil {
		return nil, describe(err) + "; pass --symfs with a copy of the recorded file"
	}
	im := s.newImage(object, debug, recorded)
	if im.stripped() {
		return im, "it is stripped; " + s.debuginfod.remedy()
	}
	return im, ""
}

// describe words an error for a message that has already given the path.
func describe(err error) string {
	var pathErr *fs.PathError
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "the file is not here"
	case errors.Is(err, objfile.ErrNotELF):
		return "it is not an ELF file"
	case errors.As(err, &pathErr):
		return pathErr.Err.Error()
	}
	return err.Error()
}

// openRecorded opens the file at the recorded path, if it is the recorded one.
func (b *Binary) openRecorded(id string) (*objfile.File, error) {
	s, recorded := b.store, b.Ref.filePath()
	paths := []string{recorded}
	if root := s.options.SymFS; root != "" {
		paths = []string{under(root, recorded), under(root, path.Base(recorded))}
		if id != "" {
			paths = append(paths, recorded)
		}
	}
	err := fs.ErrNotExist
	for i, candidate := range paths {
		f, why := s.files.open(candidate)
		if why == nil {
			if why = b.verify(f, id, i == 1); why == nil {
				return s.preferCached(f, id), nil
			}
			s.files.close(f)
		}
		if errors.Is(err, fs.ErrNotExist) {
			err = why
		}
	}
	return nil, err
}

// preferCached returns perf's copy of a file that was written after the
// recording, if its names may have changed under the same build ID.
func (s *Store) preferCached(f *openFile, id string) *objfile.File {
	if id == "" || !s.writtenSince(f) || !idMissesNames(f.elf) {
		return f.elf
	}
	if cached := s.openIf(debugFileWithID(id), s.cached(id, "elf")); cached != nil {
		s.files.close(f)
		return cached
	}
	return f.elf
}

// under places an untrusted path below root, which may be empty.
func under(root, name string) string {
	if root == "" {
		return name
	}
	return filepath.Join(root, filepath.FromSlash(path.Clean("/"+name)))
}

// openIf returns the first of paths that is an ELF file which accept likes.
func (s *Store) openIf(accept func(*objfile.File) bool, paths ...string) *objfile.File {
	for _, candidate := range paths {
		if f, err := s.files.open(candidate); err == nil {
			if f.elf != nil && accept(f.elf) {
				return f.elf
			}
			s.files.close(f)
		}
	}
	return nil
}

func (s *Store) openWithID(id string, paths ...string) *objfile.File {
	return s.openIf(func(f *objfile.File) bool { return sameBuildID(id, f.BuildID()) }, paths...)
}

// idPath is the place of an ID in a build-ID folder.
func idPath(id string) string {
	text := hexID(id)
	return ".build-id/" + text[:min(2, len(text))] + "/" + text[min(2, len(text)):]
}

// hexID spells an ID without the zeros with which old recordings pad the two
// common shorter kinds.
func hexID(id string) string {
	for _, size := range []int{8, 16} {
		if len(id) == 20 && strings.Trim(id[size:], "\x00") == "" {
			id = id[:size]
		}
	}
	return hex.EncodeToString([]byte(id))
}

func byBuildID(root, id, suffix string) string {
	return under(root, debugRoot+"/"+idPath(id)+suffix)
}

// cached returns the path of a part ("elf", "debug", "vdso", "kallsyms") of an
// entry in perf's build-ID cache. In old caches the entry is the file itself.
func (s *Store) cached(id, part string) string {
	dir := os.Getenv("PERF_BUILDID_DIR")
	if dir == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return ""
		}
		dir = filepath.Join(home, ".debug")
	}
	// As in perf, a cache at the top of --symfs takes the place of the user's.
	if s.options.SymFS != "" {
		if other := filepath.Join(s.options.SymFS, ".debug", idPath(id), part); exists(other) {
			return other
		}
	}
	return filepath.Join(dir, idPath(id), part)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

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
	var paths []string
	accept := func(f *objfile.File) bool { return hasDebugData(f) && f.Checksum() == checksum }
	if id != "" {
		paths, accept = []string{byBuildID(root, id, ".debug")}, debugFileWithID(id)
	}
	if dir := path.Dir(recorded); link != "" {
		for _, dir := range []string{dir, dir + "/.debug", debugRoot + dir} {
			if candidate := under(root, dir+"/"+link); candidate != under(root, recorded) {
				paths = append(paths, candidate)
			}
		}
	}
	if id != "" {
		paths = append(paths, under(root, recorded+".debug"), under(root, debugRoot+recorded+".debug"), under(root, debugRoot+recorded))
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
			paths := append(s.everywhere(recorded+".dwp", debugRoot+recorded+".dwp"), f.Path+".dwp", strings.TrimSuffix(f.Path, ".debug")+".dwp")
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

func mismatch(what string, recorded string, actual []byte) error {
	if len(actual) == 0 {
		return fmt.Errorf("%s has no build ID, but %s was recorded", what, hexID(recorded))
	}
	return fmt.Errorf("%s has build ID %x, but %s was recorded", what, actual, hexID(recorded))
}
