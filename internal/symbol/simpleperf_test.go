package symbol

import (
	"encoding/binary"
	"slices"
	"testing"

	"gperf/format"
)

func sized(entry []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(entry))), entry...)
}

// packedFile lists one symbol of 16 bytes; tail follows it.
func packedFile(path string, kind uint32, address, start uint64, name string, tail ...uint64) []byte {
	le := binary.LittleEndian
	entry := le.AppendUint32(le.AppendUint64(le.AppendUint32([]byte(path+"\x00"), kind), address), 1)
	entry = append(le.AppendUint32(le.AppendUint64(entry, start), 16), name+"\x00"...)
	entry, _ = binary.Append(entry, le, tail)
	return sized(entry)
}

func simpleperfSections() map[format.Feature][]byte {
	return map[format.Feature][]byte{
		featureSimpleperfPacked: slices.Concat(
			packedFile(kernelPath, 0, 0, 0xffff1000, "schedule"),
			packedFile("/android/new.so", simpleperfELF, 0x5000, 0x5100, "_ZN3art3RunEv", 0x4000),
			packedFile("/android/old.so", simpleperfELF, 0x5000, 0x5100, "__dl__Z4linkv"),
			packedFile("/android/app.jar", simpleperfDex, 0, 0x200, "App.main"),
			packedFile("/android/jit", simpleperfELF, 0, 0x9000, "App.hot", 0),
			packedFile("/android/wifi.ko", simpleperfModule, 0x40, 0x50, "scan", 0x100),
		),
		// An ELF file whose code is at address 0x50 and offset 0x40, with 16 bytes at 0x60.
		featureSimpleperfProto: sized([]byte("\x0a\x05/p.so\x10\x02\x18\x50\x22\x0a\x08\x60\x10\x10\x1a\x04draw\x32\x02\x08\x40")),
	}
}

func TestSimpleperfNamesItsOwnFiles(t *testing.T) {
	s := newStore(t, Options{Features: &format.Features{Arch: "aarch64", OSRelease: "android", Other: simpleperfSections()}})
	for _, c := range []struct {
		mapping     format.Mmap
		kernel      bool
		first, last uint64
		name        string
	}{
		{format.Mmap{Path: kernelPath}, true, 0xffff1000, 0xffff100f, "schedule"},
		{format.Mmap{Path: "[absent]", Start: 0xffff1000}, true, 0xffff1000, 0xffff100f, "schedule"},
		{format.Mmap{Path: "/android/wifi.ko", Start: 0xffff8000}, true, 0xffff8110, 0xffff811f, "scan"},
		{format.Mmap{Path: "/android/new.so", Offset: 0x3000}, false, 0x4100, 0x410f, "art::Run"},
		{format.Mmap{Path: "/android/old.so", Offset: 0x3000}, false, 0x3100, 0x310f, "link"},
		{format.Mmap{Path: "/android/app.jar"}, false, 0x1ff, 0x20e, "App.main"},
		{format.Mmap{Path: "/android/jit", Start: 0x9000, Offset: 0x70, Prot: protSimpleperfJIT}, false, 0x70, 0x7f, "App.hot"},
		{format.Mmap{Path: "/p.so"}, false, 0x50, 0x5f, "draw"},
	} {
		b := s.Binary(RefOf(&c.mapping, c.kernel))
		for offset, want := range map[uint64]string{c.first - 1: "", c.first: c.name, c.last: c.name, c.last + 1: ""} {
			expectName(t, b, offset, want)
		}
	}
}

func FuzzSimpleperf(f *testing.F) {
	sections := simpleperfSections()
	f.Add(sections[featureSimpleperfPacked], sections[featureSimpleperfProto])
	f.Fuzz(func(t *testing.T, packed, proto []byte) {
		symbols := 0
		for _, file := range decodeSimpleperf(map[format.Feature][]byte{featureSimpleperfPacked: packed, featureSimpleperfProto: proto}) {
			symbols += len(file.list)
		}
		if symbols > len(packed)+len(proto) {
			t.Errorf("%d symbols from %d bytes", symbols, len(packed)+len(proto))
		}
	})
}
