package symbol

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"path/filepath"

	"gperf/internal/objfile"
)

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
	im := s.imageOf(object, debug, recorded)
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
