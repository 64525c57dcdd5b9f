// Package input opens a recording in whatever form a user brings it.
package input

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/term"

	"gperf/format"
	"gperf/internal/symbol"
	"gperf/internal/text"
)

// MaxUnpacked bounds a recording that must be unpacked into a temporary file.
const MaxUnpacked = 256 << 30

// Recording is an open recording.
type Recording struct {
	*format.Reader
	// Name is what messages call it.
	Name string
	// written is when the recording was last changed, if it is a file.
	written time.Time
	cleanUp []func()
}

// Open opens a perf.data file, a directory, a named pipe or, for "-", standard
// input. Any but a directory may be compressed with gzip, zstd, xz or bzip2.
// Errors name the recording.
func Open(path string) (*Recording, error) {
	r := &Recording{Name: text.Safe(path)}
	if path == "-" {
		r.Name = "standard input"
	}
	if err := r.open(path); err != nil {
		r.Close()
		return nil, r.explain(err)
	}
	return r, nil
}

func (r *Recording) explain(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s: %w; make one with 'gperf record', or name another with -i", r.Name, errNoRecording)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%s: %w; recordings are private to whoever made them, so use sudo or chown", r.Name, fs.ErrPermission)
	case errors.Is(err, format.ErrTruncated), errors.Is(err, format.ErrCorrupt):
		return fmt.Errorf("%s: %w; copy it again from where it was made, or record again", r.Name, err)
	}
	return fmt.Errorf("%s: %w", r.Name, err)
}

var errNoRecording = errors.New("there is no such recording")

func (r *Recording) open(path string) (err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return err
		}
		r.cleanUp = append(r.cleanUp, func() { _ = file.Close() })
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() || info.Mode().IsRegular() {
		r.written = info.ModTime()
	}
	if info.IsDir() {
		r.Reader, err = format.Open(path)
		return err
	}
	if term.IsTerminal(int(file.Fd())) {
		return errors.New("is a terminal; pipe a recording in, or name one with -i")
	}
	if info.Mode().IsRegular() {
		if path == "-" {
			r.Reader, err = format.NewReader(io.NewSectionReader(file, 0, info.Size()))
		} else {
			r.Reader, err = format.Open(path)
		}
		if !errors.Is(err, format.ErrNotPerfData) {
			return err
		}
	}
	return r.openStream(file)
}

// openStream reads what cannot seek, or has to be unpacked first.
func (r *Recording) openStream(source io.Reader) error {
	stream := bufio.NewReader(source)
	start, _ := stream.Peek(sniffSize)
	unpacked, err := newUnpacker(start, stream)
	if err != nil {
		return err
	}
	if unpacked != nil {
		r.cleanUp = append(r.cleanUp, unpacked.close)
		stream = bufio.NewReader(unpacked)
		if start, err = stream.Peek(sniffSize); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
	}
	pipe, _, err := format.Identify(start)
	switch {
	case errors.Is(err, format.ErrNotPerfData):
		return fmt.Errorf("%w: %s", err, describe(start))
	case err != nil:
		return err
	case pipe:
		r.Reader, err = format.NewReader(stream)
		return err
	}
	return r.spool(stream)
}

// spool stores a recording in file mode, whose description comes last.
func (r *Recording) spool(stream io.Reader) error {
	file, err := os.CreateTemp("", "gperf-*.data")
	if err != nil {
		return fmt.Errorf("cannot make a temporary copy (%v); set TMPDIR to a writable folder", err) //nolint:errorlint // Wrapped, it would pass for a fault of the recording.
	}
	// Where an open file can be removed, no signal can leave it behind.
	_ = os.Remove(file.Name())
	r.cleanUp = append(r.cleanUp, func() { _, _ = file.Close(), os.Remove(file.Name()) })
	size, err := io.Copy(file, io.LimitReader(stream, MaxUnpacked))
	if _, isWrite := errors.AsType[*fs.PathError](err); isWrite {
		return fmt.Errorf("cannot make a temporary copy: %w; set TMPDIR to a folder with room", err)
	}
	if size == MaxUnpacked {
		return fmt.Errorf("it unpacks to over %s; unpack it yourself", text.Size(MaxUnpacked))
	}
	unpackErr := err
	if r.Reader, err = format.NewReader(io.NewSectionReader(file, 0, size)); err != nil {
		return cmp.Or(unpackErr, err)
	}
	if unpackErr != nil {
		r.Faults = append(r.Faults, unpackErr)
	}
	return nil
}

// NewStore returns the source of the recording's names. options needs only
// the user's choices.
func (r *Recording) NewStore(options symbol.Options) *symbol.Store {
	const clockMonotonic = 1
	options.Features, options.Recorded = &r.Features, r.written
	for _, event := range r.Layout().Events {
		options.Monotonic = options.Monotonic || event.Has(format.FlagUseClockID) && event.ClockID == clockMonotonic
	}
	return symbol.NewStore(options)
}

// Close releases the recording.
func (r *Recording) Close() {
	if r.Reader != nil {
		_ = r.Reader.Close()
	}
	for _, do := range r.cleanUp {
		do()
	}
}
