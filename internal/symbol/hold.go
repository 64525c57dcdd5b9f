package symbol

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"gperf/format"
	"gperf/internal/objfile"
)

// A hold keeps a binary reachable after its path has stopped leading to it.
type hold struct {
	mu    sync.Mutex
	file  *openFile
	id    []byte        // of file, when it was opened
	debug *objfile.File // from the process's own file system
	// latest is what a Ref's inode held when it was last mapped, and tooLate is
	// set if that had changed before it could be looked at.
	latest  sighting
	tooLate bool
	// For JIT code: the process's /tmp if it is not ours, and the name of its
	// map, which has the PID that the process knows itself by.
	folder  *openFile
	mapName string
}

// Hold keeps the file behind a mapping that was made at the given time, so that
// it can lend its names even if it is deleted or replaced, or lies in a
// container that is gone by then. It also puts the file's build ID in the place
// of m's inode. A recorder calls it for each mapping as soon as it learns of it.
func (s *Store) Hold(m *format.Mmap, mapped time.Time) {
	proc := "/proc/" + strconv.Itoa(int(m.PID))
	b := s.Binary(RefOf(m, false))
	if b.Ref.Kind == JIT {
		b.holdPerfMap(proc)
	}
	if b.Ref.Kind != File || !strings.HasPrefix(m.Path, "/") {
		return
	}
	seen := b.sight(proc, m, mapped)
	if seen.file == nil {
		return
	}
	if len(seen.id) > 0 && len(seen.id) <= format.MaxBuildIDSize {
		m.BuildID, m.Major, m.Minor, m.Inode, m.Generation = seen.id, 0, 0, 0, 0
		b = s.Binary(RefOf(m, false))
	}
	b.holdFile(proc, seen)
}

func (b *Binary) holdFile(proc string, seen sighting) {
	s, h, path := b.store, &b.hold, b.Ref.filePath()
	h.mu.Lock()
	defer h.mu.Unlock()
	if s.files.isOpen(h.file) {
		return
	}
	if h.file, h.id = seen.file, seen.id; h.file.elf == nil {
		return
	}
	if here, err := os.Stat(path); (err != nil || !os.SameFile(here, h.file.info)) && !s.selfContained(h.file.elf) {
		h.debug = s.debugFileUnder(proc+"/root", h.file.elf, string(h.id), path)
	}
}

// heldObject returns what Hold found, unless it had to be let go.
func (b *Binary) heldObject() (object, debug *objfile.File) {
	h := &b.hold
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.file == nil || !b.store.files.claim(h.file) {
		return nil, nil
	}
	return h.file.elf, h.debug
}

// overwritten reports whether the held binary was written over in place, as
// cp does, which no descriptor protects against.
func (h *hold) overwritten() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.tooLate || h.file == nil || h.file.elf == nil || !h.file.changed() {
		return h.tooLate
	}
	size := whole(h.file.file).Size()
	again, err := objfile.New("", h.file.file, size)
	return err != nil || size != h.file.info.Size() || h.id == nil || !bytes.Equal(again.BuildID(), h.id)
}

func (h *hold) object() *objfile.File {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.file.elf
}
