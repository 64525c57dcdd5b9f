package symbol

import (
	"fmt"
	"time"

	"gperf/format"
)

// The kernel can put build IDs into its records, but then it also marks the
// records of every other recorder of those tasks as having one, and perf
// crashes on them. So a recording's build IDs come from the files themselves.

// A sighting is one version of a mapped file.
type sighting struct {
	file *openFile
	id   []byte
	// written is when this version came to be, at the latest.
	written time.Time
}

// sight finds the file behind m, which is a mapping of b's inode. The result
// has no file if that is out of reach, or is no longer what was mapped.
func (b *Binary) sight(proc string, m *format.Mmap, mapped time.Time) sighting {
	h := &b.hold
	h.mu.Lock()
	defer h.mu.Unlock()
	if !b.store.files.isOpen(h.latest.file) || h.latest.file.changed() {
		h.latest = b.openMapped(proc, m, mapped)
	}
	// A date in the future says nothing, and a jitdump file is meant to grow.
	if seen := h.latest; seen.written.After(mapped) && seen.written.Before(time.Now()) && seen.file.elf != nil {
		h.tooLate = true
		return sighting{}
	}
	return h.latest
}

func (b *Binary) openMapped(proc string, m *format.Mmap, mapped time.Time) sighting {
	files, path := b.store.files, b.Ref.filePath()
	// map_files needs privilege and root needs the file to have a name still.
	// By now any of them may lead to another file, so each is checked.
	mapping, underRoot := fmt.Sprintf("%s/map_files/%x-%x", proc, m.Start, m.Start+m.Size), proc+"/root"+path
	for _, candidate := range []string{mapping, underRoot, proc + "/exe", path} {
		f, err := files.open(candidate)
		if err != nil {
			continue
		}
		// On overlayfs the kernel may record the number of the underlying
		// inode. There it must do that the file was at its path before.
		here := inodeOf(f)
		if !b.sameInode(here) && (candidate != underRoot || path != m.Path || !here.overlaid || here.changed.After(mapped)) {
			files.close(f)
			continue
		}
		seen := sighting{file: f, written: f.info.ModTime()}
		if here.born.After(seen.written) {
			seen.written = here.born
		}
		if f.elf != nil {
			f.elf.Path, seen.id = path, f.elf.BuildID()
		}
		files.release(f)
		return seen
	}
	return sighting{}
}
