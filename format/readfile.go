package format

import (
	"errors"
	"fmt"
	"io"
	"math"
)

// seekableFile is a recording in file mode.
type seekableFile struct {
	io.ReaderAt
	size uint64
	// budget is what may still be read. Sections can be made to overlap; this
	// keeps their total near the file's own size.
	budget    uint64
	bigEndian bool
}

// read returns a decoder over a section.
func (f *seekableFile) read(s section, what string) (*codec, error) {
	at := int64(min(s.offset, f.size))
	if s.size > 0 && (s.offset > f.size || s.size > f.size-s.offset) {
		return nil, faultf(at, ErrTruncated, "the file ends before %s does", what)
	}
	if s.size > min(MaxSectionSize, f.budget) {
		return nil, faultf(at, ErrCorrupt, "%s claims %d bytes", what, s.size)
	}
	f.budget -= s.size
	data := make([]byte, s.size)
	if n, err := f.ReadAt(data, at); n < len(data) {
		return nil, &Error{at, fmt.Errorf("reading %s: %w", what, err)}
	}
	return &codec{buf: data, bigEndian: f.bigEndian}, nil
}

func (r *Reader) readFileHeader(source io.Reader) error {
	seekable, ok := source.(interface {
		io.ReaderAt
		io.Seeker
	})
	if !ok {
		return ErrNeedsSeeking
	}
	size, err := seekable.Seek(0, io.SeekEnd)
	if err != nil {
		return ErrNeedsSeeking
	}
	file := &seekableFile{seekable, uint64(size), 3 * uint64(size), r.layout.BigEndian}

	c, err := file.read(section{0, min(max(file.size, featurelessHeaderSize), fileHeaderSize+preambleSize)}, "its header")
	if err != nil {
		return err
	}
	var header fileHeader
	if c.fileHeader(&header); c.short {
		return faultf(size, ErrTruncated, "the file ends within its header")
	}
	if header.size < featurelessHeaderSize || header.data.offset > math.MaxInt64/2 || header.data.size > math.MaxInt64/2 {
		return faultf(8, ErrCorrupt, "the header's sizes are impossible")
	}
	var early preamble
	c.preamble(&early)
	hasPreamble := !c.short
	if err := r.readAttrs(file, &header); err != nil {
		return err
	}

	start, end := int64(header.data.offset), int64(header.data.offset+header.data.size)
	// perf fills in the data's size, and writes the features, only on its way out.
	killed := header.data.size == 0 && size > start && !looksLikeFeatureTable(file, &header)
	if killed {
		r.startStream(io.NewSectionReader(file, start, size-start), start, size)
	} else {
		r.startStream(io.NewSectionReader(file, start, end-start), start, end)
	}
	if killed || hasPreamble && early.finished == 0 {
		r.Faults = append(r.Faults, fmt.Errorf("%w: its last moments and its build IDs are missing", ErrUnfinished))
	} else {
		err := r.readFeatures(file, header.features, uint64(end))
		if err == nil {
			return nil
		}
		r.Faults = append(r.Faults, err)
	}
	if hasPreamble {
		// The fault above covers whatever is missing here too.
		_ = r.readFeatures(file, early.features, fileHeaderSize+preambleSize)
	}
	return nil
}

// looksLikeFeatureTable tells a finished recording without data from one whose
// recorder was killed: the first section lies just behind the table.
func looksLikeFeatureTable(file *seekableFile, header *fileHeader) bool {
	c, err := file.read(section{header.data.offset, sectionSize}, "the feature table")
	if err != nil {
		return false
	}
	var first section
	c.section(&first)
	return first.offset > header.data.offset && first.offset <= file.size
}

func (r *Reader) readAttrs(file *seekableFile, header *fileHeader) error {
	entrySize := header.attrEntrySize
	if entrySize < smallestAttrSize+sectionSize || header.attrs.size < entrySize || header.attrs.size/entrySize > MaxEvents {
		return faultf(16, ErrCorrupt, "the header gives %d bytes to events of %d bytes each", header.attrs.size, entrySize)
	}
	c, err := file.read(header.attrs, "the list of events")
	if err != nil {
		return err
	}
	for range header.attrs.size / entrySize {
		event := new(Event)
		var where section
		c.attr(&event.Attr, int(entrySize-sectionSize))
		c.section(&where)
		ids, err := file.read(where, "the list of event IDs")
		if err != nil {
			return err
		}
		ids.words(&event.IDs, len(ids.buf)/8)
		r.layout.add(event)
	}
	return nil
}

// readFeatures takes every section that is whole, and reports the others.
func (r *Reader) readFeatures(file *seekableFile, set featureSet, tableOffset uint64) error {
	table, err := file.read(section{tableOffset, uint64(sectionSize * set.len())}, "the header's closing part (event names, build IDs)")
	if err != nil {
		return err
	}
	var faults []error
	for i := range 256 {
		id := Feature(i)
		if !set.has(id) {
			continue
		}
		var where section
		table.section(&where)
		if where.size == 0 && id != FeatureBranchStack {
			continue
		}
		what := fmt.Sprintf("header section %d", id)
		c, err := file.read(where, what)
		if err == nil && !r.Features.decode(id, c.buf, file.bigEndian) {
			err = faultf(int64(where.offset), ErrCorrupt, "%s is malformed", what)
		}
		if err != nil {
			faults = append(faults, err)
		}
		if errors.Is(err, ErrTruncated) {
			break
		}
	}
	return errors.Join(faults...)
}
