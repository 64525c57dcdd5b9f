package symbol

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"

	"gperf/internal/objfile"
)

var errTooManyFiles = errors.New("too many files are open (see ulimit -n)")

// An openFile is a regular file, or a folder that is held.
type openFile struct {
	file *os.File
	info fs.FileInfo
	elf  *objfile.File // nil if it is no ELF file
}

// changed reports whether the file was written since it was opened.
func (f *openFile) changed() bool {
	now, err := f.file.Stat()
	return err == nil && (now.Size() != f.info.Size() || !now.ModTime().Equal(f.info.ModTime()))
}

// A fileSet owns a store's descriptors, and keeps their number within a
// budget, so that the rest of the program never runs out.
type fileSet struct {
	mu     sync.Mutex
	budget int
	all    map[*openFile]bool
	// spare lists files that are held but may never be needed, oldest first.
	// Their entry in all is true until they are claimed.
	spare []*openFile
	// byPath is set if stores share the files. Each path is then opened once,
	// and stays open.
	byPath map[string]*openFile
}

func newFileSet() *fileSet {
	return &fileSet{budget: descriptorLimit() / 2, all: map[*openFile]bool{}}
}

func (s *fileSet) open(path string) (*openFile, error) {
	if known := s.share(path, nil); known != nil {
		return known, nil
	}
	file, info, err := objfile.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	f := &openFile{file: file, info: info}
	f.elf, _ = objfile.New(path, file, info.Size())
	if err := s.add(f); err != nil {
		return nil, err
	}
	return s.share(path, f), nil
}

// share returns the file that stands for path, which is f unless another came first.
func (s *fileSet) share(path string, f *openFile) *openFile {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byPath != nil && f != nil && s.byPath[path] == nil {
		s.byPath[path] = f
	}
	return cmp.Or(s.byPath[path], f)
}

func (s *fileSet) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.all)
}

// add takes over f, and closes it if there is no room.
func (s *fileSet) add(f *openFile) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.all) >= s.budget && len(s.spare) > 0 {
		if oldest := s.spare[0]; s.all[oldest] {
			s.remove(oldest)
		}
		s.spare = s.spare[1:]
	}
	if len(s.all) >= s.budget {
		_ = f.file.Close()
		return errTooManyFiles
	}
	s.all[f] = false
	return nil
}

// release lets the set close f if it needs the room before f is claimed.
func (s *fileSet) release(f *openFile) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all[f], s.spare = true, append(s.spare, f)
}

// claim keeps a released file open for good. It reports false if that is too late.
func (s *fileSet) claim(f *openFile) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ok := s.all[f]
	if ok {
		s.all[f] = false
	}
	return ok
}

func (s *fileSet) isOpen(f *openFile) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ok := s.all[f]
	return ok
}

func (s *fileSet) close(f *openFile) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byPath == nil {
		s.remove(f)
	}
}

func (s *fileSet) closeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for f := range s.all {
		s.remove(f)
	}
}

func (s *fileSet) remove(f *openFile) {
	_ = f.file.Close()
	delete(s.all, f)
}

// whole reads a file up to the size that it declares. That keeps a link into
// /proc, where reading can have effects or never end, from being read at all.
func whole(file *os.File) *io.SectionReader {
	var size int64
	if info, err := file.Stat(); err == nil {
		size = info.Size()
	}
	return io.NewSectionReader(file, 0, size)
}

// readTable reads a text table, such as kallsyms or a perf map.
func readTable(r io.Reader, likelySize int64) ([]byte, error) {
	const maxSize = 1 << 30
	buffer := bytes.NewBuffer(make([]byte, 0, min(likelySize, maxSize)+bytes.MinRead))
	_, err := buffer.ReadFrom(io.LimitReader(r, maxSize))
	return buffer.Bytes(), err
}
