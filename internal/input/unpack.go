package input

import (
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"gperf/format"
	"gperf/internal/unxz"
)

// An unpacker reads a compressed copy of a recording. It holds the copy to the
// format's limit on expansion, and reports faults as the recording's own.
type unpacker struct {
	packed, unpacked counter
	close            func()
}

type counter struct {
	io.Reader
	bytes int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.bytes += int64(n)
	return n, err
}

// newUnpacker returns nil if start is not that of a compressed file.
func newUnpacker(start []byte, source io.Reader) (u *unpacker, err error) {
	u = &unpacker{packed: counter{Reader: source}, close: func() {}}
	begins := func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) }
	switch {
	case begins("\x1f\x8b"):
		u.unpacked.Reader, err = gzip.NewReader(&u.packed)
	case begins("\xfd7zXZ\x00"):
		u.unpacked.Reader, err = unxz.NewReader(&u.packed)
	case begins("BZh"):
		u.unpacked.Reader = bzip2.NewReader(&u.packed)
	case begins("\x28\xb5\x2f\xfd"), begins("\x50\x2a\x4d\x18"): // pzstd starts with a frame to be skipped
		var decoder *zstd.Decoder
		// With concurrency, another goroutine would be counting the input.
		decoder, err = zstd.NewReader(&u.packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(format.MaxWindow))
		u.unpacked.Reader, u.close = decoder, decoder.Close
	default:
		return nil, nil
	}
	if err != nil {
		return nil, u.fault(err)
	}
	return u, nil
}

func (u *unpacker) Read(p []byte) (int, error) {
	if u.unpacked.bytes > format.FreeExpansion+format.MaxExpansion*u.packed.bytes {
		return 0, u.fault(fmt.Errorf("it expands to over %d times its size", format.MaxExpansion))
	}
	n, err := u.unpacked.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = u.fault(err)
	}
	return n, err
}

// fault does not wrap cause, which a reader of records would take for the end
// of its own data.
func (u *unpacker) fault(cause error) error {
	kind := format.ErrCorrupt
	if errors.Is(cause, io.ErrUnexpectedEOF) {
		kind = format.ErrTruncated
	}
	return fmt.Errorf("%w: unpacking stopped at offset %d of the compressed file: %s", kind, u.packed.bytes, cause.Error())
}
