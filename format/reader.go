package format

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// Reader reads a recording's records in the order in which they are stored.
// That is not time order: see [RecordFinishedRound].
type Reader struct {
	// Features is complete once the Reader is open, except that a pipe may
	// bring build IDs among its records.
	Features Features
	// Pipe reports whether the recording is in pipe mode.
	Pipe bool
	// Faults lists damage that did not stop the Reader, such as header
	// sections that are missing. It may grow while records are read.
	Faults []error

	layout  *Layout
	streams []*stream
	current *stream
	// turn counts down the records until a directory's next file is chosen.
	turn int
	// sinceRound counts the bytes of a directory read since its last round.
	sinceRound int
	// ahead holds the records that were read while looking for a pipe's header.
	ahead    []Record
	aheadErr error
	files    []*os.File
	// forked counts the events and IDs that were copied into new layouts.
	forked int
}

// Open opens a recording: a file, or the directory of perf record --threads.
// The caller must close it.
func Open(path string) (*Reader, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, "data")
		if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%w: it is a folder without the file data, which perf record --threads writes", ErrNotPerfData)
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r, err := NewReader(file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	r.files = append(r.files, file)
	if r.Pipe {
		r.current.end = sizeOf(file)
	}
	if r.Features.Directory {
		if err := r.openParts(path); err != nil {
			return nil, errors.Join(err, r.Close())
		}
	}
	return r, nil
}

// sizeOf stands in for the size that a stream of records does not declare, so
// that a file which shrinks while it is read does not seem to end cleanly.
func sizeOf(file *os.File) int64 {
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return info.Size()
	}
	return 0
}

// openParts adds data.0, data.1 and so on, which hold a directory's samples.
func (r *Reader) openParts(head string) error {
	for i := 0; ; i++ {
		name := "data." + strconv.Itoa(i)
		path := filepath.Join(filepath.Dir(head), name)
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			if i == 0 {
				r.Faults = append(r.Faults, fmt.Errorf("%w: the samples are in data.0 and its like, which are not beside this file", ErrTruncated))
			}
			return nil
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		r.files = append(r.files, file)
		r.streams = append(r.streams, &stream{name: name, outer: scanner{source: file, bigEndian: r.layout.BigEndian}, end: sizeOf(file)})
	}
}

// ErrNeedsSeeking says that a file-mode recording came through something that
// cannot seek. Its description is at its end, so store it in a file first.
var ErrNeedsSeeking = errors.New("a recording in file mode cannot be read from a stream")

// NewReader reads a recording's header. A recording in file mode needs a
// source that is also an [io.ReaderAt] and an [io.Seeker]. The caller must
// close the Reader, which leaves source open.
func NewReader(source io.Reader) (*Reader, error) {
	start := make([]byte, pipeHeaderSize)
	n, err := io.ReadFull(source, start)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, err
	}
	pipe, bigEndian, err := Identify(start[:n])
	if err != nil {
		return nil, err
	}
	r := &Reader{Pipe: pipe, layout: NewLayout(nil)}
	r.layout.BigEndian = bigEndian
	if pipe {
		r.startStream(source, pipeHeaderSize, 0)
		if r.readPipeHeader(); len(r.layout.Events) == 0 && r.aheadErr != nil {
			if errors.Is(r.aheadErr, io.EOF) {
				r.aheadErr = faultf(r.Offset(), ErrTruncated, "it ends before any event is described")
			}
			return nil, errors.Join(r.aheadErr, r.Close())
		}
	} else if err := r.readFileHeader(source); err != nil {
		return nil, err
	}
	r.nameEvents()
	return r, nil
}

// Identify tells from a recording's first 16 bytes how it is stored.
func Identify(start []byte) (pipe, bigEndian bool, err error) {
	magic := string(start[:min(len(start), 8)])
	if magic != "PERFILE2" && magic != "2ELIFREP" && magic != legacyMagic {
		return false, false, ErrNotPerfData
	}
	if len(start) < pipeHeaderSize {
		return false, false, faultf(int64(len(start)), ErrTruncated, "the file ends within its header")
	}
	size := binary.LittleEndian.Uint64(start[8:])
	if bigEndian = magic == "2ELIFREP" || magic == legacyMagic && size > math.MaxUint32; bigEndian {
		size = binary.BigEndian.Uint64(start[8:])
	}
	return size == pipeHeaderSize, bigEndian, nil
}

func (r *Reader) startStream(source io.Reader, offset, end int64) {
	r.current = &stream{outer: scanner{source: source, bigEndian: r.layout.BigEndian, offset: offset}, end: end}
	r.streams = []*stream{r.current}
}

// Layout returns the layout of the records read so far. A Layout never
// changes; a recording that describes more events half-way gets a new one.
func (r *Reader) Layout() *Layout { return r.layout }

// Offset returns the position in its file of the record that Next returned
// last.
func (r *Reader) Offset() int64 { return r.current.start }

// Next returns the next record, whose Body is valid until the next call.
// Compressed records are expanded, and AUX payloads are skipped.
//
// The error is io.EOF at a clean end. Any other error ends the recording too.
func (r *Reader) Next() (Record, error) {
	if len(r.ahead) > 0 {
		record := r.ahead[0]
		r.ahead = r.ahead[1:]
		return record, nil
	}
	if r.aheadErr != nil {
		return Record{}, r.aheadErr
	}
	record, err := r.nextOfAnyStream()
	if err != nil || record.Type.FromKernel() {
		return record, err
	}
	return r.absorb(record, false)
}

// directoryTurn is how many records are read from one file of a directory
// before the file that lags most gets its turn.
const directoryTurn = 64

// directoryRound is the spacing of the round markers that a directory is given,
// since it has none. It is far more than its level files can be apart.
const directoryRound = 32 << 20

// nextOfAnyStream keeps a directory's files level in time, so that a sorter
// need not hold them whole. A damaged file ends without ending the others.
func (r *Reader) nextOfAnyStream() (Record, error) {
	for len(r.streams) > 1 {
		if r.sinceRound > directoryRound {
			r.sinceRound = 0
			return Record{Type: RecordFinishedRound}, nil
		}
		if r.turn--; r.turn < 0 {
			r.turn = directoryTurn
			for _, s := range r.streams {
				if s.latest < r.current.latest {
					r.current = s
				}
			}
		}
		record, err := r.current.next()
		if err == nil {
			var origin Origin
			if record.Type.FromKernel() && r.layout.DecodeOrigin(record, &origin) == nil {
				r.current.latest = max(r.current.latest, origin.Time)
			}
			// One file's rounds say nothing about the others.
			if record.Type == RecordFinishedRound {
				continue
			}
			r.sinceRound += len(record.Body)
			return record, nil
		}
		if !errors.Is(err, io.EOF) {
			r.Faults = append(r.Faults, err)
		}
		r.current.close()
		r.streams = slices.DeleteFunc(r.streams, func(s *stream) bool { return s == r.current })
		r.current, r.turn = r.streams[0], 0
	}
	return r.current.next()
}

// readPipeHeader reads up to the first record that needs the header.
func (r *Reader) readPipeHeader() {
	for held := 0; held < MaxSectionSize/8; {
		record, err := r.current.next()
		if err == nil && !record.Type.FromKernel() {
			record, err = r.absorb(record, true)
		}
		if err != nil {
			r.aheadErr = err
			return
		}
		record.Body = bytes.Clone(record.Body)
		r.ahead = append(r.ahead, record)
		held += 64 + len(record.Body)
		// Old recorders name their events after the first mappings.
		if record.Type == RecordSample || record.Type == RecordFinishedRound || record.Type == RecordFinishedInit {
			return
		}
	}
}

// Close releases the Reader and the files that Open opened.
func (r *Reader) Close() error {
	for _, s := range r.streams {
		s.close()
	}
	var err error
	for _, file := range r.files {
		err = errors.Join(err, file.Close())
	}
	r.files = nil
	return err
}
