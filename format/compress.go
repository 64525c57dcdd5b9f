package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// A recording has one zstd stream, flushed but never ended, cut into
// compressed records without regard to the records inside it.

// deflater turns records into compressed records.
type deflater struct {
	level      int
	encoder    *zstd.Encoder
	compressed bytes.Buffer
	wrapped    []byte
	in, out    int
}

func newDeflater(level int) (*deflater, error) {
	if level < 1 || level > 22 {
		return nil, fmt.Errorf("compression level %d is not between 1 and 22", level)
	}
	d := &deflater{level: level}
	var err error
	d.encoder, err = zstd.NewWriter(&d.compressed, zstd.WithEncoderLevel(zstd.EncoderLevelFromZstd(level)),
		zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<20))
	return d, err
}

// wrap compresses one flush. The result is valid until the next call.
func (d *deflater) wrap(layout *Layout, records []byte) ([]byte, error) {
	d.compressed.Reset()
	if _, err := d.encoder.Write(records); err != nil {
		return nil, err
	}
	if err := d.encoder.Flush(); err != nil {
		return nil, err
	}
	d.wrapped = d.wrapped[:0]
	for piece := range slices.Chunk(d.compressed.Bytes(), MaxRecordSize&^7-HeaderSize) {
		d.wrapped = layout.AppendRecord(d.wrapped, Record{Type: RecordCompressed, Body: piece})
	}
	d.in += len(records)
	d.out += len(d.wrapped)
	return d.wrapped, nil
}

func (d *deflater) describe() Compression {
	const zstdMethod = 1
	// No compressed record spans two flushes, and a flush overshoots its size
	// by less than two records.
	return Compression{Method: zstdMethod, Level: uint32(d.level), Ratio: uint32(d.in / max(d.out, 1)), MaxOutput: flushSize + 2<<16}
}

// recordCost is what each record takes from an inflater's allowance besides its
// bytes, since the smallest are the most work for their size.
const recordCost = 256

// errStarved says that an inflater has given out all that it was fed.
var errStarved = errors.New("the zstd stream needs its next record")

// inflater reads what the compressed records so far expand to. The zstd
// decoder pulls its input and cannot resume after running dry, so it runs as a
// coroutine that is suspended instead.
type inflater struct {
	input, output []byte
	// allowance is how much more output the input so far can justify.
	allowance int64
	// resume runs the decoder until it has output, or nil for want of input.
	resume func() ([]byte, bool)
	stop   func()
	err    error
}

func newInflater() *inflater {
	z := &inflater{allowance: FreeExpansion}
	z.resume, z.stop = iter.Pull(func(yield func([]byte) bool) {
		ends := coroutineEnds{z, yield}
		decoder, err := zstd.NewReader(ends, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(MaxWindow))
		if err == nil {
			defer decoder.Close()
			_, err = decoder.WriteTo(ends)
		}
		z.err = fmt.Errorf("%w: compressed data: %w", ErrCorrupt, err)
	})
	return z
}

// feed supplies a record's payload, which must stay valid until Read starves.
func (z *inflater) feed(payload []byte) {
	z.input = payload
	z.allowance += MaxExpansion * int64(len(payload))
}

func (z *inflater) Read(p []byte) (int, error) {
	if len(z.output) == 0 {
		var running bool
		if z.output, running = z.resume(); !running {
			return 0, z.err
		}
		if len(z.output) == 0 {
			return 0, errStarved
		}
		if z.allowance -= int64(len(z.output)); z.allowance < 0 {
			return 0, fmt.Errorf("%w: compressed records expand to over %d times their size", ErrCorrupt, MaxExpansion)
		}
	}
	n := copy(p, z.output)
	z.output = z.output[n:]
	return n, nil
}

// coroutineEnds is the decoder's input and output.
type coroutineEnds struct {
	z     *inflater
	yield func([]byte) bool
}

func (e coroutineEnds) Read(p []byte) (int, error) {
	for len(e.z.input) == 0 {
		if !e.yield(nil) {
			return 0, io.ErrClosedPipe
		}
	}
	n := copy(p, e.z.input)
	e.z.input = e.z.input[n:]
	return n, nil
}

func (e coroutineEnds) Write(p []byte) (int, error) {
	if len(p) > 0 && !e.yield(p) {
		return 0, io.ErrClosedPipe
	}
	return len(p), nil
}
