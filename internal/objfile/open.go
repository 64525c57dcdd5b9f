package objfile

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// ErrNotRegular reports a path that names a device, pipe, socket or folder.
var ErrNotRegular = errors.New("not a regular file")

// OpenRegular opens a path that came from untrusted input. It looks before it
// opens, because merely opening a device can have effects, and again after, in
// case the path changed in between.
func OpenRegular(path string) (*os.File, fs.FileInfo, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	notRegular := &fs.PathError{Op: "open", Path: path, Err: ErrNotRegular}
	if !info.Mode().IsRegular() {
		return nil, nil, notRegular
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, nil, err
	}
	if info, err = file.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, nil, notRegular
	}
	return file, info, nil
}
