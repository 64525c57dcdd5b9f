package recorder

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/term"

	"gperf/format"
)

// Destination is the file, pipe or device that one recording goes to.
//
// A file is private to the user, and starts under another name. It takes its
// place only at Publish, so that a run which fails to start costs nothing.
type Destination struct {
	*os.File
	path string
	// draft is the file's name until Publish.
	draft string
	// stream is set if the output cannot seek, and so is in pipe mode.
	stream bool
}

// isStdout reports whether path names gperf's own standard output.
func isStdout(path string) bool {
	return path == "-" || path == "/dev/stdout" || path == "/dev/fd/1" || path == "/proc/self/fd/1"
}

// OpenDestination opens path, which is "-" for standard output.
func OpenDestination(path string) (*Destination, error) {
	if isStdout(path) {
		return &Destination{path: "standard output", File: os.Stdout, stream: true}, nil
	}
	d := &Destination{path: path}
	var err error
	switch existing, absent := os.Stat(path); {
	case absent == nil && existing.IsDir():
		return nil, fmt.Errorf("%s is a folder; give -o a file name", path)
	case absent == nil && !existing.Mode().IsRegular():
		d.stream = true
		d.File, err = os.OpenFile(path, os.O_WRONLY, 0)
	case absent == nil && isDir(path+".old"):
		return nil, fmt.Errorf("%s.old is a folder, so %[1]s cannot be kept under that name; move one, or choose another output with -o", path)
	case absent != nil && !errors.Is(absent, fs.ErrNotExist):
		err = absent
	default:
		if d.File, err = os.CreateTemp(filepath.Dir(path), ".gperf-*"); err == nil {
			d.draft = d.Name()
			giveToCaller(d.File)
		}
	}
	if err != nil {
		return nil, d.explain(err)
	}
	return d, nil
}

func isDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// giveToCaller lets the user who ran sudo read the recording without it.
func giveToCaller(file *os.File) {
	uid, err1 := strconv.Atoi(os.Getenv("SUDO_UID"))
	gid, err2 := strconv.Atoi(os.Getenv("SUDO_GID"))
	if err2 != nil {
		gid = -1
	}
	if err1 == nil && os.Geteuid() == 0 {
		_ = file.Chown(uid, gid) // some file systems have no owners
	}
}

func (d *Destination) newWriter(layout *format.Layout, features *format.Features, level int) (*format.Writer, error) {
	options := format.WriterOptions{CompressionLevel: level}
	switch {
	case !d.stream:
		return format.NewWriter(d.File, layout, features, options)
	case term.IsTerminal(int(d.Fd())):
		return nil, fmt.Errorf("%s is a terminal; pipe the recording somewhere, as in 'gperf record -o - CMD | gperf report -i -'", d.path)
	}
	return format.NewPipeWriter(d.File, layout, features, options)
}

// Publish moves the file to its path. What was there gains the ending .old.
func (d *Destination) Publish() error {
	if d.draft == "" {
		return nil
	}
	if existing, err := os.Stat(d.path); err == nil && existing.Size() > 0 {
		if err := os.Rename(d.path, d.path+".old"); err != nil {
			return d.explain(err)
		}
	}
	if err := os.Rename(d.draft, d.path); err != nil {
		return d.explain(err)
	}
	d.draft = ""
	return nil
}

// Close also removes a file that was never published.
func (d *Destination) Close() error {
	if d.draft != "" {
		_ = os.Remove(d.draft)
	}
	return d.File.Close()
}

// explain words a failure to create or write the output.
func (d *Destination) explain(err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok {
		return err
	}
	const makeRoom = "make room, choose another place with -o, or write less with -z, --max-size or a lower rate"
	advice := map[syscall.Errno]string{
		syscall.ENOSPC: makeRoom,
		syscall.EDQUOT: makeRoom,
		syscall.EFBIG:  "raise 'ulimit -f', or write less with -z, --max-size or --switch-output",
		syscall.EPIPE:  "the program that read it has ended",
		syscall.ENOENT: "create the folder, or choose another output with -o",
	}[errno]
	return fmt.Errorf("cannot write %s: %w; %s", d.path, errno, cmp.Or(advice, "choose another place with -o"))
}
