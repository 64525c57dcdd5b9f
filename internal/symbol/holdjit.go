package symbol

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"gperf/internal/objfile"
)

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
