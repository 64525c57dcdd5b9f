package symbol

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"
)

func TestStoredNamesNeedNoFiles(t *testing.T) {
	t.Parallel()
	dir := buildShapes(t, "gcc -O2 -g -Wl,--build-id one.cc two.cc -o prog", "g++")
	path := filepath.Join(dir, "prog")
	ref, live := inodeRef(t, path), newStore(t, Options{Live: true})
	var offsets []uint64
	for _, s := range sitesOf(t, path, 3, inShapes) {
		offsets = append(offsets, s.offset, s.offset)
	}
	recorded, missing := live.Binary(ref), live.Binary(Ref{Path: "/missing"})
	section := live.Export(map[*Binary][]uint64{recorded: offsets, missing: {1}})
	slices.Reverse(offsets)
	if !bytes.Equal(section, live.Export(map[*Binary][]uint64{missing: {1}, recorded: offsets})) {
		t.Error("the section depends on the order of hits")
	}
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}

	s, brief := newStore(t, Options{Features: withNames(section)}), newStore(t, Options{Features: withNames(section), NoInline: true})
	for _, offset := range offsets {
		want := recorded.Lookup(offset)
		if got := s.Binary(ref).Lookup(offset); len(got.Frames) == 0 || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
		if got := brief.Binary(ref).Lookup(offset); len(got.Frames) != 1 || outerName(got) != outerName(want) {
			t.Fatalf("without inline frames: %+v", got)
		}
	}
	if got := s.Binary(ref).BuildID(); len(got) == 0 || !bytes.Equal(got, recorded.BuildID()) {
		t.Errorf("build ID %x", got)
	}
	expectProblem(t, s.Binary(missing.Ref), "not here")

	section[4]++
	expectName(t, newStore(t, Options{Features: withNames(section)}).Binary(ref), offsets[0], "")
}

func FuzzStored(f *testing.F) {
	e := encoder{strings: map[string]uint64{}}
	e.numbers(2)
	e.binary(Ref{Path: "/a"}, &storedBinary{offsets: []uint64{5}, symbols: []Symbol{{Frames: []Frame{{Name: "f", Line: 3}}}}})
	e.binary(Ref{Kind: JIT}, &storedBinary{jit: jitTable{
		text: "f", lines: []jitLine{{0, 1, "a.js"}}, entries: []jitEntry{{start: 1, size: 9, time: 1, nameLength: 1, endLine: 1}},
	}})
	f.Add(e.data)
	f.Fuzz(func(_ *testing.T, data []byte) {
		for _, b := range decodeStored(append([]byte(storedMagic+"\x01\x00\x00\x00"), s2.EncodeSnappy(nil, data)...)) {
			b.lookup(5)
			b.jit.names = new(demangler)
			b.jit.index().lookup(entryOffset | 5)
		}
	})
}
