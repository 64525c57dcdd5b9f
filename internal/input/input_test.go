package input

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"gperf/format"
)

const rounds = 1000

// recording returns a pipe-mode recording that holds only round markers.
func recording(t testing.TB) []byte {
	t.Helper()
	var out bytes.Buffer
	layout := format.NewLayout([]*format.Event{{Name: "e"}})
	w, err := format.NewPipeWriter(&out, layout, new(format.Features), format.WriterOptions{})
	if err == nil {
		err = w.Finish(nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	return append(out.Bytes(), bytes.Repeat(layout.AppendRecord(nil, format.Record{Type: format.RecordFinishedRound}), rounds)...)
}

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

// countRounds saves data under an awkward name and reads it to the end.
func countRounds(t *testing.T, data []byte) (n int, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "run 1, größer.data")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	r, err := Open(path)
	if err != nil {
		return 0, err
	}
	defer r.Close()
	for {
		record, err := r.Next()
		if err != nil {
			return n, err
		}
		if record.Type == format.RecordFinishedRound {
			n++
		}
	}
}

func TestCompressedCopies(t *testing.T) {
	plain := recording(t)
	packed := gzipped(plain)
	badSum := bytes.Clone(packed)
	badSum[len(badSum)-6]++
	const skippedFrame = "\x50\x2a\x4d\x18\x04\x00\x00\x00size"
	for name, c := range map[string]struct {
		data   []byte
		rounds int
		end    error
	}{
		"gzip":             {packed, rounds, io.EOF},
		"pzstd":            {zstd.EncodeTo([]byte(skippedFrame), plain), rounds, io.EOF},
		"cut at the start": {packed[:12], 0, format.ErrTruncated},
		"cut at the end":   {packed[:len(packed)-4], rounds, format.ErrTruncated},
		"a wrong checksum": {badSum, rounds, format.ErrCorrupt},
	} {
		if n, err := countRounds(t, c.data); n != c.rounds || !errors.Is(err, c.end) {
			t.Errorf("%s: %d rounds and %v, want %d and %v", name, n, err, c.rounds, c.end)
		}
	}
}

func TestOtherFilesAreNamed(t *testing.T) {
	const bzipped = "BZh9\x17\x72\x45\x38\x50\x90\x00\x00\x00\x00"
	for data, want := range map[string]string{
		bzipped:                   "empty",
		"\x04\x22\x4d\x18\x64":    "lz4",
		"\ufeff# captured on\r\n": "text",
		string(gzipped([]byte("\x0a\x04\x08\x01\x10\x02"))): "pprof",
	} {
		if _, err := countRounds(t, []byte(data)); !errors.Is(err, format.ErrNotPerfData) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", data, err, want)
		}
	}
}

func TestExpansionIsBounded(t *testing.T) {
	packed := zstd.EncodeTo(nil, make([]byte, 8<<20))
	u, err := newUnpacker(packed, bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	defer u.close()
	u.unpacked.bytes = format.FreeExpansion
	if n, err := io.Copy(io.Discard, u); !errors.Is(err, format.ErrCorrupt) {
		t.Errorf("%d bytes became %d: %v", len(packed), n, err)
	}
}
