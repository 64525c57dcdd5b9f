package unxz

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/ulikunitz/xz"
	"github.com/ulikunitz/xz/lzma"
)

// pack returns a stream of one block that declares a dictionary of that size.
func pack(t testing.TB, data []byte, dictionary int64) []byte {
	t.Helper()
	var out bytes.Buffer
	w, err := xz.WriterConfig{DictCap: 1 << 16}.NewWriter(&out)
	if err != nil {
		t.Fatal(err)
	}
	_, _ = w.Write(data)
	_ = w.Close()
	header := out.Bytes()[12:]
	header[4] = lzma.EncodeDictCap(dictionary)
	binary.LittleEndian.PutUint32(header[8:], crc32.ChecksumIEEE(header[:8]))
	return out.Bytes()
}

func unpack(packed []byte) ([]byte, error) {
	r, err := NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(r, 1<<20))
}

func TestDictionariesAreBounded(t *testing.T) {
	data := make([]byte, 3*piece+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	good := pack(t, data, 8<<20)
	if got, err := unpack(bytes.Repeat(good, 2)); err != nil || !bytes.Equal(got, bytes.Repeat(data, 2)) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
	for name, packed := range map[string][]byte{
		"one":         pack(t, data, 1<<30),
		"a later one": append(bytes.Clone(good), pack(t, data, 1<<30)...),
		"many":        bytes.Repeat(pack(t, data[:1], 64<<20), 10),
	} {
		if _, err := unpack(packed); !errors.Is(err, errDictionary) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add(pack(f, []byte("abcabcabc"), 1<<16))
	f.Fuzz(func(t *testing.T, packed []byte) {
		if data, err := unpack(packed); err == nil && len(data) > 0 && !bytes.HasPrefix(packed, []byte("\xfd7zXZ")) {
			t.Errorf("%q was taken for a stream", packed)
		}
	})
}
