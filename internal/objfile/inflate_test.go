package objfile

import (
	"bytes"
	"compress/flate"
	"math/rand/v2"
	"testing"
)

func inflateAll(packed []byte, size int) (out []byte, err error) {
	z := inflater{in: append(bytes.Clone(packed), make([]byte, inflatePadding)...)}
	for out = make([]byte, 0, size); !z.last && err == nil; {
		out, err = z.block(out)
	}
	return out, err
}

// FuzzInflate checks a round trip through the standard library's compressor,
// and that the same bytes, taken as a stream, do no harm.
func FuzzInflate(f *testing.F) {
	random := rand.New(rand.NewPCG(5, 6))
	skewed := []byte("a")
	for len(skewed) < 200_000 { // rare symbols get the longest codes
		skewed = append(skewed, byte(random.ExpFloat64()*9))
		if back := 1 + random.IntN(min(len(skewed), 1<<random.IntN(16))); random.IntN(4) == 0 {
			for range random.IntN(1 << random.IntN(10)) {
				skewed = append(skewed, skewed[len(skewed)-back])
			}
		}
	}
	for level := range uint8(12) {
		f.Add(skewed[:len(skewed)>>(level/8*6)], level)
		f.Add([]byte("abcabcabc"), level)
	}
	f.Add([]byte{}, uint8(8))
	f.Fuzz(func(t *testing.T, data []byte, level uint8) {
		var packed bytes.Buffer
		w, _ := flate.NewWriter(&packed, int(level%12)-2)
		_, _ = w.Write(data[:len(data)/2])
		_ = w.Flush()
		_, _ = w.Write(data[len(data)/2:])
		_ = w.Close()
		if out, err := inflateAll(packed.Bytes(), len(data)); err != nil || !bytes.Equal(out, data) {
			t.Fatalf("%d bytes came back as %d: %v", len(data), len(out), err)
		}
		if _, err := inflateAll(packed.Bytes(), max(len(data)-1, 0)); err == nil && len(data) > 0 {
			t.Fatal("the declared size was exceeded")
		}
		_, _ = inflateAll(data, 1<<16)
	})
}
