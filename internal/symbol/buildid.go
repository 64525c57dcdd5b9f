package symbol

import (
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"gperf/internal/objfile"
)

// sameBuildID compares a recorded ID with a file's. Recordings hold at most
// 20 bytes, and old ones pad shorter IDs with zeros.
func sameBuildID(recorded string, actual []byte) bool {
	const maxRecorded = 20
	kept := string(actual[:min(len(actual), maxRecorded)])
	return kept != "" && strings.TrimRight(recorded[:min(len(recorded), maxRecorded)], "\x00") == strings.TrimRight(kept, "\x00")
}

func mismatch(what string, recorded string, actual []byte) error {
	if len(actual) == 0 {
		return fmt.Errorf("%s has no build ID, but %s was recorded", what, hexID(recorded))
	}
	return fmt.Errorf("%s has build ID %x, but %s was recorded", what, actual, hexID(recorded))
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
	return under(root, objfile.DebugRoot+"/"+objfile.BuildIDPath(hexID(id))+suffix)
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
		if other := filepath.Join(s.options.SymFS, ".debug", objfile.BuildIDPath(hexID(id)), part); exists(other) {
			return other
		}
	}
	return filepath.Join(dir, objfile.BuildIDPath(hexID(id)), part)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
