package probe

import (
	"bytes"
	"encoding/hex"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"gperf/internal/objfile"
)

// findProgram looks for a bare name here, on PATH, and among the libraries,
// where "libc" finds libc.so.6.
func findProgram(name string) string {
	if info, err := os.Stat(name); err == nil && !info.IsDir() || strings.Contains(name, "/") {
		return name
	}
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	folders := append(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")),
		"/lib/"+host.multiarch, "/usr/lib/"+host.multiarch, "/lib64", "/usr/lib64", "/usr/local/lib", "/lib", "/usr/lib")
	for _, folder := range folders {
		for _, form := range []string{name, name + ".so.*"} {
			if paths, _ := filepath.Glob(filepath.Join(folder, form)); len(paths) > 0 {
				return paths[0]
			}
		}
	}
	return name
}

// findDebugFile returns the path of a binary's separate debug file, or "".
func findDebugFile(path string) string {
	object, err := objfile.Open(path)
	if err != nil {
		return ""
	}
	defer object.Close()
	// Debug files are laid out by the real file, not by a link such as libc.so.6.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	id := object.BuildID()
	link, checksum := object.DebugLink()
	return firstFile(objfile.DebugFilePaths(path, hex.EncodeToString(id), link), func(f *objfile.File) bool {
		if len(id) == 0 {
			return f.Checksum() == checksum
		}
		return bytes.Equal(f.BuildID(), id)
	})
}

// findVmlinux returns the installed image of the running kernel, or "".
func findVmlinux() string {
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	id := objfile.ReadNotesBuildID("/sys/kernel/notes")
	return firstFile(objfile.VmlinuxPaths(string(bytes.TrimSpace(release)), hex.EncodeToString(id)), func(f *objfile.File) bool {
		return len(id) > 0 && bytes.Equal(f.BuildID(), id)
	})
}

// firstFile returns the first of paths that is an ELF file which accept likes, or "".
func firstFile(paths []string, accept func(*objfile.File) bool) string {
	for _, path := range paths {
		if f, err := objfile.Open(path); err == nil {
			accepted := accept(f)
			_ = f.Close()
			if accepted {
				return path
			}
		}
	}
	return ""
}
