package format

import (
	"errors"
	"fmt"
	"io"
)

// scanner cuts records out of a byte stream without copying them.
type scanner struct {
	source    io.Reader
	bigEndian bool
	buf       []byte
	// unread is the part of buf that no record has taken.
	unread []byte
	// offset is the position of unread in the file.
	offset int64
}

// scanWindow holds several of the largest records and still fits a CPU's cache.
const scanWindow = 256 << 10

// fill makes n bytes available, or says why it cannot.
func (s *scanner) fill(n int) error {
	if s.buf == nil {
		s.buf = make([]byte, scanWindow)
	}
	have := copy(s.buf, s.unread)
	got, err := io.ReadAtLeast(s.source, s.buf[have:], n-have)
	s.unread = s.buf[:have+got]
	if errors.Is(err, io.EOF) && have > 0 {
		return io.ErrUnexpectedEOF
	}
	return err
}

// next returns a record that is valid until the next call. A failed call
// consumes nothing.
func (s *scanner) next() (Record, error) {
	if len(s.unread) < HeaderSize {
		if err := s.fill(HeaderSize); err != nil {
			return Record{}, err
		}
	}
	r, size := parseHeader(s.unread, s.bigEndian)
	if size < HeaderSize {
		return Record{}, fmt.Errorf("%w: a record claims a size of %d bytes", ErrCorrupt, size)
	}
	if len(s.unread) < size {
		if err := s.fill(size); err != nil {
			return Record{}, err
		}
	}
	r.Body = s.unread[HeaderSize:size:size]
	s.unread = s.unread[size:]
	s.offset += int64(size)
	return r, nil
}

// copyPayload moves the n bytes that follow a record outside its size to dst.
func (s *scanner) copyPayload(dst io.Writer, n int64) error {
	buffered := min(n, int64(len(s.unread)))
	if _, err := dst.Write(s.unread[:buffered]); err != nil {
		return err
	}
	s.unread = s.unread[buffered:]
	copied, err := io.CopyN(dst, s.source, n-buffered)
	s.offset += buffered + copied
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// stream is one file's records, with the compressed ones expanded in place.
type stream struct {
	// name tells the files of a directory apart in errors.
	name  string
	outer scanner
	// end is where the data is known to end, or 0 if that is not known.
	end int64

	inner     scanner
	inflater  *inflater
	inflating bool
	// start is the offset of the last outer record.
	start int64
	// latest is the greatest time seen, kept only in a directory.
	latest uint64
}

func (s *stream) next() (Record, error) {
	for {
		if s.inflating {
			r, err := s.inner.next()
			if err == nil {
				s.inflater.allowance -= recordCost
				return r, nil
			}
			if !errors.Is(err, errStarved) {
				return r, s.locate(err)
			}
			s.inflating = false
		}
		s.start = s.outer.offset
		r, err := s.outer.next()
		if err != nil {
			return r, s.locate(err)
		}
		if r.Type != RecordCompressed && r.Type != RecordCompressed2 {
			return r, nil
		}
		if err := s.inflate(r); err != nil {
			return Record{}, s.locate(err)
		}
	}
}

func (s *stream) inflate(r Record) error {
	payload := r.Body
	if r.Type == RecordCompressed2 {
		c := codec{buf: r.Body, bigEndian: s.outer.bigEndian}
		if c.sized64(&payload); c.short {
			return errShort(r)
		}
	}
	if s.inflater == nil {
		s.inflater = newInflater()
		s.inner = scanner{source: s.inflater, bigEndian: s.outer.bigEndian}
	}
	s.inflater.feed(payload)
	s.inflating = true
	return nil
}

// locate turns a failure into an *Error, and a clean end into io.EOF.
func (s *stream) locate(err error) error {
	if errors.Is(err, io.EOF) && s.outer.offset >= s.end && len(s.inner.unread) == 0 {
		return io.EOF
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("%w: the last record is incomplete", ErrTruncated)
		if missing := s.end - s.outer.offset; missing > int64(len(s.outer.unread)) {
			err = fmt.Errorf("%w: the last %d bytes of records are missing", ErrTruncated, missing)
		}
	}
	if s.name != "" {
		err = fmt.Errorf("in %s: %w", s.name, err)
	}
	return &Error{s.start, err}
}

func (s *stream) close() {
	if s.inflater != nil {
		s.inflater.stop()
	}
}
