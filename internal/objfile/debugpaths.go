package objfile

import (
	"encoding/binary"
	"os"
	"path"
)

// DebugRoot is where distributions install debug files.
const DebugRoot = "/usr/lib/debug"

// BuildIDPath is the place of a build ID, in hexadecimal, below a folder of
// debug files or a cache.
func BuildIDPath(id string) string {
	return ".build-id/" + id[:min(2, len(id))] + "/" + id[min(2, len(id)):]
}

// DebugFilePaths lists where GDB looks for the debug file of the binary at a
// path, given its build ID in hexadecimal and its debug link. Either may be
// empty. The caller checks what it finds against the ID or the link's checksum.
func DebugFilePaths(object, id, link string) []string {
	var paths []string
	if id != "" {
		paths = append(paths, DebugRoot+"/"+BuildIDPath(id)+".debug")
	}
	if dir := path.Dir(object); link != "" {
		for _, dir := range []string{dir, dir + "/.debug", DebugRoot + dir} {
			if candidate := dir + "/" + link; path.Clean(candidate) != path.Clean(object) {
				paths = append(paths, candidate)
			}
		}
	}
	if id != "" {
		paths = append(paths, object+".debug", DebugRoot+object+".debug", DebugRoot+object)
	}
	return paths
}

// VmlinuxPaths lists where the image of a kernel may be, given its release and
// its build ID in hexadecimal. The caller checks the ID of what it finds.
func VmlinuxPaths(release, id string) []string {
	return []string{
		DebugRoot + "/" + BuildIDPath(id) + ".debug", DebugRoot + "/boot/vmlinux-" + release, DebugRoot + "/lib/modules/" + release + "/vmlinux",
		"/boot/vmlinux-" + release, "/lib/modules/" + release + "/build/vmlinux", "/boot/vmlinux", "/vmlinux",
	}
}

// ReadNotesBuildID returns the build ID in a file of bare notes, such as sysfs
// has for the kernel and each module, or nil.
func ReadNotesBuildID(notesPath string) []byte {
	notes, _ := os.ReadFile(notesPath)
	return NoteBuildID(NewCursor(notes, binary.NativeEndian.Uint16([]byte{0, 1}) == 1))
}
