package format

import (
	"errors"
	"fmt"
	"io"
)

// WriterOptions are the choices that a recording is written with.
type WriterOptions struct {
	// CompressionLevel is a zstd level from 1 to 22, or 0 for none.
	CompressionLevel int
}

// Writer writes a recording. It buffers; after the first failure, every call
// returns that failure.
type Writer struct {
	layout   *Layout
	out      container
	deflater *deflater
	// pending always holds whole records.
	pending []byte
	err     error
}

// container stores the encoded records: as a file or as a pipe.
type container interface {
	// write takes whole records.
	write(records []byte) error
	finish(*Features) error
	size() int64
}

// flushSize is how much the Writer buffers.
const flushSize = 512 << 10

// NewWriter starts a recording in file mode, with the features that are known
// so far. The file is a valid recording from then on, whenever the process
// dies: it holds every record up to the last flush.
func NewWriter(file io.WriterAt, layout *Layout, features *Features, options WriterOptions) (*Writer, error) {
	w, err := newWriter(layout, options)
	if err != nil {
		return nil, err
	}
	if w.out, err = startFile(file, layout, w.complete(features)); err != nil {
		return nil, err
	}
	return w, nil
}

// NewPipeWriter starts a recording in pipe mode, which needs no seeking.
// Features beyond those that perf 6.1 knows are left out, since perf stops at
// them in a pipe.
func NewPipeWriter(pipe io.Writer, layout *Layout, features *Features, options WriterOptions) (*Writer, error) {
	w, err := newWriter(layout, options)
	if err != nil {
		return nil, err
	}
	if w.out, err = startPipe(pipe, layout, w.complete(features)); err != nil {
		return nil, err
	}
	return w, nil
}

func newWriter(layout *Layout, options WriterOptions) (w *Writer, err error) {
	if len(layout.Events) == 0 {
		return nil, errors.New("a recording needs at least one event")
	}
	w = &Writer{layout: layout}
	if options.CompressionLevel != 0 {
		w.deflater, err = newDeflater(options.CompressionLevel)
	}
	return w, err
}

// complete returns a copy of features with what only the Writer knows.
func (w *Writer) complete(features *Features) *Features {
	var all Features
	if features != nil {
		all = *features
	}
	all.described, all.Compression = w.layout.Events, Compression{}
	if w.deflater != nil {
		all.Compression = w.deflater.describe()
	}
	return &all
}

// Write adds encoded records, as a [Layout] or the kernel made them. They must
// be whole.
func (w *Writer) Write(records []byte) (n int, err error) {
	for len(w.pending)+len(records)-n > flushSize && w.err == nil {
		end := n
		for len(w.pending)+end-n < flushSize && end+HeaderSize <= len(records) {
			_, size := parseHeader(records[end:], w.layout.BigEndian)
			if size < HeaderSize || end+size > len(records) {
				break
			}
			end += size
		}
		if len(w.pending)+end-n < flushSize {
			return n, fmt.Errorf("%w: Write was given part of a record", ErrCorrupt)
		}
		w.pending, n = append(w.pending, records[n:end]...), end
		w.err = w.Flush()
	}
	if w.err != nil {
		return n, w.err
	}
	w.pending = append(w.pending, records[n:]...)
	return len(records), nil
}

// WriteRecord adds one undecoded record.
func (w *Writer) WriteRecord(r Record) error {
	if w.err != nil {
		return w.err
	}
	if w.pending = w.layout.AppendRecord(w.pending, r); len(w.pending) >= flushSize {
		return w.Flush()
	}
	return nil
}

// Flush stores all that was written, so that it survives the process.
func (w *Writer) Flush() error {
	if w.err != nil || len(w.pending) == 0 {
		return w.err
	}
	records := w.pending
	w.pending = w.pending[:0]
	if w.deflater != nil {
		if records, w.err = w.deflater.wrap(w.layout, records); w.err != nil {
			return w.err
		}
	}
	w.err = w.out.write(records)
	return w.err
}

// Size returns the number of bytes stored so far.
func (w *Writer) Size() int64 { return w.out.size() }

// Finish flushes and completes the recording. features replaces the first set
// whole; a pipe, which has sent that already, takes only the build IDs.
//
// If it fails, as on a full disk, the file still reads as an unfinished one.
func (w *Writer) Finish(features *Features) error {
	if err := w.Flush(); err != nil {
		return err
	}
	w.err = w.out.finish(w.complete(features))
	return w.err
}
