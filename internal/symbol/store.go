// Package symbol gives names, inline frames and source lines to the addresses
// in a recording.
//
// A wrong name is worse than none: a file, kernel or vDSO lends its names only
// if the evidence says that it is the one that was recorded.
package symbol

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"gperf/format"
	"gperf/internal/objfile"
)

// Options says what is known about a recording and where to look for names.
type Options struct {
	// Features are read by NewStore only. They may be nil.
	Features *format.Features
	// Recorded is when the recording was last written, or zero if unknown.
	// It tells whether a file without a recorded build ID has changed since.
	Recorded time.Time
	// Live means that the recording is being made now, on this machine.
	Live bool
	// Monotonic means that samples are timed by CLOCK_MONOTONIC, as jitdump
	// files are. It need not be set if Features say so.
	Monotonic bool
	// NoInline limits each address to the name of its outermost function.
	NoInline bool
	// Sharing, if set, is common to the stores of several finished recordings.
	Sharing *Sharing

	SymFS    string // a folder that stands for the recorded machine's root
	Kallsyms string // a copy of the recorded machine's /proc/kallsyms
	Vmlinux  string // the recorded kernel's image
}

// Check reports an option that names a file which is not what it should be.
func (o Options) Check() error {
	if o.SymFS != "" {
		if _, err := os.ReadDir(o.SymFS); err != nil {
			return fmt.Errorf("--symfs needs a folder: %w", err)
		}
	}
	if o.Kallsyms != "" {
		if _, err := readKallsyms(o.Kallsyms); err != nil {
			return fmt.Errorf("--kallsyms: %w", err)
		}
	}
	if o.Vmlinux != "" {
		f, err := objfile.Open(o.Vmlinux)
		if err != nil {
			return fmt.Errorf("--vmlinux needs the uncompressed kernel with its symbols: %w", err)
		}
		return f.Close()
	}
	return nil
}

// A Store holds the binaries of one recording. It is safe for concurrent use.
type Store struct {
	options  Options
	features format.Features

	*library
	debuginfod *debuginfod
	stored     func() map[Ref]*storedBinary
	simpleperf func() map[string]*simpleperfFile
	bpfCode    func() map[uint64][]bpfFunction
	running    func() machine

	mu       sync.Mutex
	binaries map[Ref]*Binary
	buildIDs map[string][]string // by path
	kernel   *Binary
}

// NewStore returns a store that has not yet read anything.
func NewStore(options Options) *Store {
	s := &Store{options: options, library: options.Sharing.join(), binaries: map[Ref]*Binary{}, buildIDs: map[string][]string{}}
	if options.Features != nil {
		s.features = *options.Features
	}
	for _, entry := range s.features.BuildIDs {
		s.AddBuildID(&entry)
	}
	// A download would stall a recorder; the report can still make it.
	if !options.Live {
		s.debuginfod = newDebuginfod()
	}
	section := s.features.Other[format.FeatureNames]
	s.stored = sync.OnceValue(func() map[Ref]*storedBinary { return decodeStored(section) })
	s.simpleperf = sync.OnceValue(func() map[string]*simpleperfFile { return decodeSimpleperf(s.features.Other) })
	s.bpfCode = sync.OnceValue(s.indexBPF)
	s.running = sync.OnceValue(thisMachine)
	return s
}

// Close closes every file that the store opened or holds.
func (s *Store) Close() { s.leave() }

// AddBuildID notes a BUILD_ID record of a pipe. It applies to binaries that
// have not been asked for names yet.
func (s *Store) AddBuildID(entry *format.BuildID) {
	id, path := string(entry.ID), entry.Path
	if strings.Trim(id, "\x00") == "" {
		return
	}
	// perf lists the kernel under the path of its image, if it found one.
	if entry.Mode == format.ModeKernel && (strings.HasPrefix(path, kernelPath) || !strings.HasPrefix(path, "[") && !strings.Contains(path, ".ko")) {
		path = kernelPath
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if ids := s.buildIDs[path]; len(ids) < 64 && !slices.Contains(ids, id) {
		s.buildIDs[path] = append(ids, id)
	}
}

// listedIDs returns the build IDs that the recording lists for a path. There
// are several if containers had different files there.
func (s *Store) listedIDs(path string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.buildIDs[path]
}

// Binary returns the one Binary for a Ref. It reads nothing.
func (s *Store) Binary(ref Ref) *Binary {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.intern(ref)
}

func (s *Store) intern(ref Ref) *Binary {
	b := s.binaries[ref]
	if b != nil {
		return b
	}
	b = &Binary{Ref: ref, store: s}
	s.binaries[ref] = b
	switch {
	case ref.Kind == Kernel && s.kernel == nil:
		s.kernel = b
	case ref.isJITDump():
		s.intern(Ref{Kind: JIT, PID: ref.PID}).jitDump.Store(b)
	}
	return b
}
