package format

import (
	"reflect"
	"testing"
)

func TestMappingWithAnotherRecordersBuildIDFlag(t *testing.T) {
	layout := NewLayout([]*Event{{Name: "e"}})
	for _, layout.BigEndian = range []bool{false, true} {
		for _, major := range []uint32{0, 8, 254, 259} {
			want := &Mmap{Path: "/bin/sh", Major: major, Minor: 1, Inode: 1234, Generation: 5678}
			encoded := layout.Append(nil, want, 0, Origin{})
			got, _, err := layout.Decode(Record{Type: RecordMmap2, Misc: MiscMmapBuildID, Body: encoded[HeaderSize:]})
			if err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, %v; want %+v", got, err, want)
			}
		}
	}
}
