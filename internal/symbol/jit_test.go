package symbol

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"gperf/format"
)

func jitBinary(s *Store) *Binary {
	return s.Binary(RefOf(&format.Mmap{PID: 42, Path: "//anon"}, false))
}

func storeWithMap(t *testing.T, text string) *Store {
	root := t.TempDir()
	write(t, filepath.Join(root, "tmp", "perf-42.map"), text)
	return newStore(t, Options{SymFS: root})
}

func TestPerfMap(t *testing.T) {
	b := jitBinary(storeWithMap(t, "\ufeff1000 100 first\r\n\r\n0x2000 0x20 JS:*with spaces a.js:1\nnot an entry\n  1040\t10\tlater \n3000 1"))
	for addr, want := range map[uint64]string{0xfff: "", 0x1000: "first", 0x1045: "later", 0x1050: "first", 0x1100: "", 0x201f: "JS:*with spaces a.js:1", 0x3000: ""} {
		expectName(t, b, b.JITOffset(addr, 5), want)
	}
}

func TestLaterMapEntryWins(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var text strings.Builder
	var owner [5000]string
	for i := range 300 {
		start, size := 1+random.IntN(4000), 1+random.IntN(1<<random.IntN(10))
		fmt.Fprintf(&text, "%x %x f%d\n", start, size, i)
		for addr := start; addr < start+size; addr++ {
			owner[addr] = fmt.Sprint("f", i)
		}
	}
	b := jitBinary(storeWithMap(t, text.String()))
	for addr, want := range owner {
		expectName(t, b, uint64(addr), want)
	}
}

// sampleDump has "one" at 0x1000, which moves to 0x2000 and is replaced by "two".
func sampleDump(order binary.ByteOrder) []byte {
	pack := func(fields ...any) []byte {
		var out bytes.Buffer
		for _, field := range fields {
			switch v := field.(type) {
			case string:
				out.WriteString(v + "\x00")
			case int:
				_ = binary.Write(&out, order, uint64(v))
			default:
				_ = binary.Write(&out, order, v)
			}
		}
		return out.Bytes()
	}
	record := func(kind uint32, time int, fields ...any) []byte {
		body := pack(fields...)
		return pack(kind, uint32(16+len(body)), time, body)
	}
	return pack(
		[]uint32{0x4a695444, 1, 40, 62, 0, 42}, 1, 0,
		record(dumpDebugInfo, 99, 0x1000, 2, 0x1000, []uint32{7, 0}, "a.js", 0x1010, []uint32{9, 0}, "\xff"),
		record(dumpCodeLoad, 100, 0, 0x1000, 0x1000, 0x20, 1, "one", make([]byte, 0x20)),
		record(dumpCodeMove, 200, 0, 0x2000, 0x1000, 0x2000, 0x20, 1),
		record(dumpDebugInfo, 299, 0x1000, 2, 0x1000, []uint32{7, 0}, "\xa9b\x00>", 0x1010, []uint32{9, 0}, "\xa9b\x00>"),
		record(dumpCodeLoad, 300, 0, 0x1000, 0x1000, 0x20, 2, "two", make([]byte, 0x20)),
		record(dumpCodeLoad, 400, 0, 0x3000, 0x3000, 0x20, 3, "cut short")[:30],
	)
}

func TestJITDump(t *testing.T) {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		dump := RefOf(&format.Mmap{PID: 42, Path: write(t, filepath.Join(t.TempDir(), "jit-1.dump"), string(sampleDump(order)))}, false)
		open := func(options Options) *Binary {
			s := newStore(t, options)
			s.Binary(dump)
			return jitBinary(s)
		}
		live := open(Options{Live: true, Monotonic: true})
		section := live.store.Export(map[*Binary][]uint64{live: {live.JITOffset(0x1010, 150), live.JITOffset(0x2010, 250)}})

		for _, b := range []*Binary{open(Options{Monotonic: true}), jitBinary(newStore(t, Options{Features: withNames(section)}))} {
			expectName(t, b, b.JITOffset(0x1010, 50), "")
			expectName(t, b, b.JITOffset(0x1010, 150), "one")
			if got := b.Lookup(b.JITOffset(0x1010, 350)).Frames; !reflect.DeepEqual(got, []Frame{{Name: "two", SystemName: "two"}}) {
				t.Errorf("code with garbled lines has the frames %+v", got)
			}
			expectName(t, b, b.JITOffset(0x3000, 450), "")
			want := Symbol{Frames: []Frame{{Name: "one", SystemName: "one", File: "a.js", Line: 9}}, Offset: 0x10, Address: 0x2010}
			if got := b.Lookup(b.JITOffset(0x2010, 250)); !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, want %+v", got, want)
			}
		}

		otherClock := open(Options{})
		expectName(t, otherClock, otherClock.JITOffset(0x2010, 1), "one")
		expectName(t, otherClock, otherClock.JITOffset(0x1010, 150), "")
		expectProblem(t, otherClock, "-k mono")
	}
}

func FuzzJIT(f *testing.F) {
	f.Add(sampleDump(binary.LittleEndian), uint64(0x1010))
	f.Add([]byte("1000 100 first\n0x1010 8 second\n"), uint64(0x1010))
	f.Fuzz(func(t *testing.T, data []byte, addr uint64) {
		dump, perfMap := &jitTable{names: new(demangler)}, &jitTable{names: new(demangler)}
		dump.readDump(bytes.NewReader(data))
		perfMap.parseMap(data)
		for _, table := range []*jitTable{dump.index(), perfMap.index()} {
			table.lookup(addr)
			for i, e := range table.entries {
				if got := table.lookup(entryOffset | uint64(i)<<32); len(got.Frames) != 1 || got.Address != e.start {
					t.Errorf("entry %d: %+v", i, got)
				}
			}
		}
	})
}
