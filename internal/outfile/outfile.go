// Package outfile writes a command's output without ever losing a file.
package outfile

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// File is an output that is made from recordings.
type File struct {
	// Path is "-" for standard output.
	Path string
	// Inputs are never overwritten, and the output is no more readable than
	// any of them. "-" is standard input.
	Inputs []string
}

func statInput(path string) (fs.FileInfo, error) {
	if path == "-" {
		return os.Stdin.Stat()
	}
	return os.Stat(path)
}

// Check refuses an output that cannot or must not be written. Call it before
// the work, so that the user does not wait for a failure.
func (f File) Check() error {
	if f.Path == "-" {
		return nil
	}
	if _, err := os.Stat(filepath.Dir(f.Path)); err != nil {
		return fmt.Errorf("cannot write %s: %w; create the folder or choose another output with -o", f.Path, errors.Unwrap(err))
	}
	existing, err := os.Stat(f.Path)
	if err != nil {
		return nil
	}
	if existing.IsDir() {
		return fmt.Errorf("%s is a folder; give -o a file name", f.Path)
	}
	for _, input := range f.Inputs {
		info, err := statInput(input)
		if err == nil && (os.SameFile(existing, info) || isPartOf(f.target(), info)) {
			return fmt.Errorf("%s is the recording being read; choose another output with -o", f.Path)
		}
	}
	return nil
}

// target is the file that is replaced, which a link only leads to.
func (f File) target() string {
	if resolved, err := filepath.EvalSymlinks(f.Path); err == nil {
		return resolved
	}
	return f.Path
}

// isPartOf reports whether path is a file of a directory recording, which
// input gives as the folder or as its file data.
func isPartOf(path string, input fs.FileInfo) bool {
	folder, name := filepath.Dir(path), filepath.Base(path)
	if part, _ := filepath.Match("data.[0-9]*", name); !part && name != "data" {
		return false
	}
	whole, _ := os.Stat(folder)
	head, _ := os.Stat(filepath.Join(folder, "data"))
	return os.SameFile(whole, input) || os.SameFile(head, input)
}

// Write gives fill a buffered writer, and puts what it wrote in place only if
// all went well. A device or a pipe is written directly.
func (f File) Write(fill func(io.Writer) error) error {
	if f.Path == "-" {
		return buffered(os.Stdout, fill)
	}
	if err := f.Check(); err != nil {
		return err
	}
	if info, err := os.Stat(f.Path); err == nil && !info.Mode().IsRegular() {
		device, err := os.OpenFile(f.Path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return cmp.Or(buffered(device, fill), device.Close())
	}
	if err := f.replace(fill); err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			return fmt.Errorf("cannot write %s: %w; choose another place with -o", f.Path, pathErr.Err)
		}
		return err
	}
	return nil
}

func (f File) replace(fill func(io.Writer) error) error {
	target := f.target()
	draftPath := filepath.Join(filepath.Dir(target), ".gperf-"+rand.Text())
	draft, err := os.OpenFile(draftPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, f.mode())
	if err != nil {
		return err
	}
	if err = cmp.Or(buffered(draft, fill), draft.Close()); err == nil {
		err = os.Rename(draftPath, target)
	}
	if err != nil {
		_ = os.Remove(draftPath)
	}
	return err
}

// mode lets everyone read the output only if everyone can read every input.
// The group gets no more than that, since it may be another group than theirs.
func (f File) mode() fs.FileMode {
	for _, input := range f.Inputs {
		if info, err := statInput(input); err != nil || !info.Mode().IsRegular() || info.Mode()&0o044 != 0o044 {
			return 0o600
		}
	}
	return 0o644
}

func buffered(w io.Writer, fill func(io.Writer) error) error {
	buffer := bufio.NewWriterSize(w, 256<<10)
	if err := fill(buffer); err != nil {
		return err
	}
	return buffer.Flush()
}
