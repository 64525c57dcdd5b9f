package symbol

import (
	"sync"
	"sync/atomic"

	"gperf/internal/objfile"
)

// A library holds what has been read from this machine's files. It knows
// nothing of recordings: each store decides for itself which files to trust.
type library struct {
	files *fileSet
	names demangler
	users atomic.Int32

	mu     sync.Mutex
	images map[imageKey]*image
	lists  map[string]func() (*kallsyms, error) // by path
}

type imageKey struct {
	object, debug *objfile.File
	path          string
}

// newLibrary returns a library with one user.
func newLibrary() *library {
	l := &library{files: newFileSet(), images: map[imageKey]*image{}, lists: map[string]func() (*kallsyms, error){}}
	l.users.Add(1)
	return l
}

func (l *library) leave() {
	if l.users.Add(-1) == 0 {
		l.files.closeAll()
	}
}

func (l *library) kallsyms(path string) (*kallsyms, error) {
	l.mu.Lock()
	if l.lists[path] == nil {
		l.lists[path] = sync.OnceValues(func() (*kallsyms, error) { return readKallsyms(path) })
	}
	read := l.lists[path]
	l.mu.Unlock()
	return read()
}

// crowded reports whether the library holds so much that it should not be kept
// for more recordings.
func (l *library) crowded() bool {
	const manyFiles, manyKernels = 1024, 8
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.files.count() > min(manyFiles, l.files.budget/4) || len(l.lists) > manyKernels
}

// Sharing lets stores that have the same Options read each file once between
// them. The zero value is ready for concurrent use, and must be closed.
type Sharing struct {
	mu      sync.Mutex
	current *library
}

// join returns the library for a new store. A nil Sharing gives each its own.
func (s *Sharing) join() *library {
	if s == nil {
		return newLibrary()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil && s.current.crowded() {
		s.current.leave()
		s.current = nil
	}
	if s.current == nil {
		s.current = newLibrary()
		s.current.files.byPath = map[string]*openFile{}
	}
	s.current.users.Add(1)
	return s.current
}

// Close closes the shared files, once the stores are closed too.
func (s *Sharing) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		s.current.leave()
		s.current = nil
	}
}
