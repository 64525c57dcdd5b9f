package pprof

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"runtime"
	"sync"

	"github.com/klauspost/compress/flate"
)

// piece appends one part of the profile's encoding.
type piece func(message) message

// deflated is a piece, before and after compression.
type deflated struct {
	plain      message
	compressed bytes.Buffer
	compressor *flate.Writer
	done       sync.WaitGroup
}

// writeGzip encodes and compresses the pieces on every core, and writes them
// in order as one gzip member. Each is compressed by itself and ends on a byte
// boundary, so the output does not depend on who did which.
func writeGzip(w io.Writer, pieces []piece) error {
	if _, err := w.Write([]byte{0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff}); err != nil {
		return err
	}
	window := make([]deflated, min(2*runtime.GOMAXPROCS(0), len(pieces)))
	start := func(i int) {
		d := &window[i%len(window)]
		d.done.Go(func() { d.fill(pieces[i]) })
	}
	for i := range window {
		start(i)
	}
	var checksum, size uint32
	for i := range pieces {
		d := &window[i%len(window)]
		d.done.Wait()
		checksum, size = crc32.Update(checksum, crc32.IEEETable, d.plain), size+uint32(len(d.plain))
		if _, err := d.compressed.WriteTo(w); err != nil {
			return err
		}
		if next := i + len(window); next < len(pieces) {
			start(next)
		}
	}
	emptyLastBlock := []byte{1, 0, 0, 0xff, 0xff}
	_, err := w.Write(binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(emptyLastBlock, checksum), size))
	return err
}

func (d *deflated) fill(encode piece) {
	d.plain = encode(d.plain[:0])
	if d.compressor == nil {
		// Only a bad level makes this fail.
		d.compressor, _ = flate.NewWriter(nil, flate.BestSpeed)
	}
	// Writing to a buffer cannot fail.
	d.compressor.Reset(&d.compressed)
	_, _ = d.compressor.Write(d.plain)
	_ = d.compressor.Flush()
}
