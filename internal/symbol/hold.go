package symbol

import (
	"bytes"
	"fmt"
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

// holdPerfMap holds the map if it exists, and else the folder where it will.
func (b *Binary) holdPerfMap(proc string) {
	s, h := b.store, &b.hold
	h.mu.Lock()
	defer h.mu.Unlock()
	if s.files.isOpen(h.file) {
		return
	}
	if h.mapName == "" {
		status, err := os.ReadFile(proc + "/status")
		if err != nil {
			return
		}
		h.mapName = perfMapName(innermostPID(string(status), b.Ref.PID))
		ours, _ := os.Stat("/tmp")
		if theirs, err := os.Stat(proc + "/root/tmp"); err == nil && theirs.IsDir() && !os.SameFile(ours, theirs) {
			// The final slash keeps anything but a folder from being opened.
			if file, err := os.Open(proc + "/root/tmp/"); err == nil {
				if folder := (&openFile{file: file, info: theirs}); s.files.add(folder) == nil {
					h.folder = folder
					s.files.release(folder)
				}
			}
		}
	}
	if f, err := s.files.open(b.mapPath()); err == nil {
		h.file = f
		s.files.release(f)
	}
}

// mapPath returns "" if the folder had to be let go.
func (b *Binary) mapPath() string {
	switch h := &b.hold; {
	case h.folder == nil:
		return "/tmp/" + h.mapName
	case b.store.files.isOpen(h.folder):
		return fmt.Sprintf("/proc/self/fd/%d/%s", h.folder.file.Fd(), h.mapName)
	}
	return ""
}

func innermostPID(status string, outer int32) int32 {
	for line := range strings.Lines(status) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "NStgid:" {
			if pid, err := strconv.ParseInt(fields[len(fields)-1], 10, 32); err == nil {
				return int32(pid)
			}
		}
	}
	return outer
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

// openJITFile returns the perf map or jitdump that is held or at path, or nil.
// The caller closes it.
func (b *Binary) openJITFile(path string) *os.File {
	s, h := b.store, &b.hold
	h.mu.Lock()
	defer h.mu.Unlock()
	paths := s.everywhere(path)
	if h.mapName != "" {
		// The map by its name comes first: a stale one may have been replaced.
		paths = []string{b.mapPath()}
	}
	if h.file != nil && s.files.claim(h.file) {
		held := fmt.Sprintf("/proc/self/fd/%d", h.file.file.Fd())
		if paths = append(paths, held); b.Ref.Kind == File {
			paths = []string{held}
		}
	}
	for _, candidate := range paths {
		if file, _, err := objfile.OpenRegular(candidate); err == nil {
			return file
		}
	}
	return nil
}
