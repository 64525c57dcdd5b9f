package symbol

import (
	"debug/elf"
	"errors"
	"slices"
	"strings"
	"time"

	"gperf/internal/objfile"
)

var (
	errReplacedMeanwhile = errors.New("the file was replaced while it was being recorded")
	errOverwritten       = errors.New("the file was overwritten while it was being recorded")
	errChanged           = errors.New("no build ID was recorded, and the file here is another one or has changed since")
	errRelinked          = errors.New("the file was made anew since the recording, and its build ID does not cover its names")
	errOtherMachine      = errors.New("no build ID was recorded, and the recording comes from another machine")
)

// machine is what identifies the system that gperf runs on.
type machine struct {
	hostname, release string
	kernelID          []byte
	booted            time.Time
}

// inode is what the kernel writes about a file into an MMAP2 record.
type inode struct {
	major, minor       uint32
	number, generation uint64 // zero if unknown
	// The rest is not recorded. born is when the inode here was made, or zero,
	// and changed when it was last written or renamed.
	born, changed time.Time
	overlaid      bool
}

// verify returns why f is not the recorded file, or nil if it is. id is the
// recorded build ID, if any; byName means that only f's base name matched.
func (b *Binary) verify(f *openFile, id string, byName bool) error {
	s := b.store
	switch {
	case f.elf == nil:
		return objfile.ErrNotELF
	case id != "" && !sameBuildID(id, f.elf.BuildID()):
		return mismatch("the file here", id, f.elf.BuildID())
	case id != "":
		if b.Ref.BuildID == "" && b.replacedMeanwhile(f) {
			return errReplacedMeanwhile
		}
		if b.relinked(f) {
			return errRelinked
		}
		return nil
	case !runsOn(f.elf.Machine, s.features.Arch):
		return errOtherMachine
	}
	listed := s.listedIDs(b.Ref.Path)
	switch {
	case len(listed) > 0 && !slices.ContainsFunc(listed, func(id string) bool { return sameBuildID(id, f.elf.BuildID()) }):
		return mismatch("the file here", listed[0], f.elf.BuildID())
	case byName:
		return errChanged
	case s.options.SymFS != "" && len(listed) == 0:
		return nil // the user vouches for it
	}
	return b.verifyWithoutID(f)
}

// replacedMeanwhile catches a trap: perf reads build IDs when it finishes, so
// after a rebuild during the recording it lists the new file's for the old one.
func (b *Binary) replacedMeanwhile(f *openFile) bool {
	const slack = 2 * time.Second
	end, features := b.store.options.Recorded, &b.store.features
	start := end.Add(-slack - time.Duration(features.LastSample-features.FirstSample))
	if written := f.info.ModTime(); b.Ref.Inode == 0 || written.After(end) || written.Before(start) {
		return false
	}
	here := inodeOf(f)
	return here.major == b.Ref.Major && here.minor == b.Ref.Minor && !b.sameInode(here)
}

// sameInode leaves the device out, because on overlayfs and btrfs the kernel
// records another one than stat reports. File systems reuse the number of a
// deleted file at once; the generation tells the two apart, and so does a birth
// after the recording.
func (b *Binary) sameInode(here inode) bool {
	recorded := b.store.options.Recorded
	return here.number == b.Ref.Inode && (here.generation == 0 || b.Ref.Generation == 0 || here.generation == b.Ref.Generation) &&
		(recorded.IsZero() || !here.born.After(recorded))
}

// idMissesNames reports whether f's names could change under one build ID. GNU
// ld leaves the symbols' names out of it, unless debug information repeats them.
func idMissesNames(f *objfile.File) bool {
	if f.Section(".symtab") == nil {
		return false
	}
	for _, name := range []string{".debug_info", ".gopclntab", ".note.gnu.gold-version"} {
		if f.Section(name) != nil {
			return false
		}
	}
	// Debug information that was moved to another file was hashed too.
	if link, _ := f.DebugLink(); link != "" {
		return false
	}
	tools := string(f.Section(".comment").Data())
	return !strings.Contains(tools, "LLD") && !strings.Contains(tools, "mold")
}

// relinked reports whether f has taken the place of the recorded file, on the
// recorded machine, with names for which its build ID is no evidence.
func (b *Binary) relinked(f *openFile) bool {
	s := b.store
	return s.options.SymFS == "" && s.writtenSince(f) && b.Ref.Inode != 0 && s.features.Hostname == s.running().hostname &&
		idMissesNames(f.elf) && !b.sameInode(inodeOf(f))
}

func (b *Binary) verifyWithoutID(f *openFile) error {
	s, ref := b.store, b.Ref
	if s.writtenSince(f) {
		return errChanged
	}
	otherHost := s.features.Hostname != "" && s.features.Hostname != s.running().hostname
	if ref.Inode == 0 {
		if otherHost {
			return errOtherMachine
		}
		if ref.Size != 0 && !hasCodeAt(f.elf, ref.Offset, ref.Size) {
			return errChanged
		}
		return nil
	}
	here := inodeOf(f)
	switch {
	case otherHost && (here.major != ref.Major || here.minor != ref.Minor || here.number != ref.Inode):
		return errOtherMachine
	case !b.sameInode(here):
		return errChanged
	}
	return nil
}

func (s *Store) writtenSince(f *openFile) bool {
	return !s.options.Recorded.IsZero() && f.info.ModTime().After(s.options.Recorded)
}

// hasCodeAt reports whether a loader would map just that part of f as code.
func hasCodeAt(f *objfile.File, offset, size uint64) bool {
	return slices.ContainsFunc(f.Segments, func(s objfile.Segment) bool {
		if s.Type != elf.PT_LOAD || s.Flags&elf.PF_X == 0 {
			return false
		}
		return slices.ContainsFunc([]uint64{4 << 10, 16 << 10, 64 << 10}, func(page uint64) bool {
			return offset == s.Offset&^(page-1) && offset+size == (s.Offset+s.FileSize+page-1)&^(page-1)
		})
	})
}

// runsOn reports whether code for a machine could have run on the recorded
// architecture, as uname spells it. It says yes if it cannot tell.
func runsOn(code elf.Machine, arch string) bool {
	switch {
	case arch == "x86_64" || strings.HasSuffix(arch, "86"):
		return code == elf.EM_386 || code == elf.EM_X86_64 && arch == "x86_64"
	case arch == "aarch64" || strings.HasPrefix(arch, "arm"):
		return code == elf.EM_ARM || code == elf.EM_AARCH64 && is64Bit(arch)
	}
	return arch == "" || code != elf.EM_X86_64 && code != elf.EM_AARCH64
}

func is64Bit(arch string) bool { return strings.Contains(arch, "64") || arch == "s390x" }

// onThisKernel reports whether the recording was made on the running kernel's
// build, if not in this boot.
func (s *Store) onThisKernel() bool {
	if s.options.Live {
		return true
	}
	here := s.running()
	if id := s.recordedKernel().recordedID(); id != "" && here.kernelID != nil {
		return sameBuildID(id, here.kernelID)
	}
	// Distributions reuse a release name for updates, which need a reboot.
	return here.release != "" && s.features.OSRelease == here.release && s.features.Hostname == here.hostname && s.sinceBoot()
}

// sinceBoot reports whether the recording may have been made in this boot.
func (s *Store) sinceBoot() bool {
	return s.options.Recorded.IsZero() || s.options.Recorded.After(s.running().booted)
}

// recordedKernel returns the kernel's Binary, or a bare one if it has no mapping.
func (s *Store) recordedKernel() *Binary {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.kernel == nil {
		return &Binary{Ref: Ref{Kind: Kernel}, store: s}
	}
	return s.kernel
}
