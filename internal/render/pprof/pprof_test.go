package pprof

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/google/pprof/profile"

	"gperf/internal/aggregate"
	"gperf/internal/symbol"
)

func TestIDsAreVarints(t *testing.T) {
	for shift := range 33 {
		for _, index := range []uint32{1<<shift - 2, 1<<shift - 1, 1 << shift} {
			want := message{7}.varint(uint64(index) + 1).varint(1)
			if got := (message{7}).ids([]uint32{index, 0}); !bytes.Equal(got, want) {
				t.Errorf("index %d is %x, want %x", index, got, want)
			}
		}
	}
}

func TestPprofReadsEveryField(t *testing.T) {
	inner := symbol.Frame{Name: "inner", SystemName: "_Z5innerv", File: "a.h", Line: 3, StartLine: 2}
	outer := symbol.Frame{Name: "main", SystemName: "main", File: "a.cc", Line: 12, StartLine: 10}
	in := &aggregate.Profile{
		Events: []aggregate.Event{
			{Name: "dummy", Unit: aggregate.Count}, {Name: "cycles", Unit: aggregate.Count, Samples: 2, Period: 50},
			{Name: "cycles", Unit: aggregate.Count, Samples: 1, Period: 7},
		},
		Mappings: []aggregate.Mapping{{Path: "/lib.so.1", Start: 0x100, Limit: 0x200}, {Path: "/app", BuildID: "ab", Start: 0x300, Limit: 0x400, Offset: 0x10}},
		Locations: []aggregate.Location{
			{Mapping: 0, Address: 0x110}, {Mapping: 1, Address: 0x320, Frames: []symbol.Frame{inner, outer}},
			{Mapping: aggregate.NoMapping, Address: 0x999},
		},
		Threads: []aggregate.Thread{{Comm: "swapper", Host: "db1"}},
		Samples: []*aggregate.Sample{aggregate.NewSample(2, 50, 0, 1), aggregate.NewSample(1, 7, 2)},
	}
	in.Samples[0].Event, in.Samples[1].Event = 1, 2
	var out bytes.Buffer
	if err := Write(&out, in, DefaultLabels()); err != nil {
		t.Fatal(err)
	}
	p, err := profile.Parse(&out)
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintln(p.DefaultSampleType, p.Period, p.Mapping[0].File)
	for _, column := range p.SampleType {
		got += column.Type + " "
	}
	for _, s := range p.Sample {
		got += fmt.Sprintln(s.Value, s.Label, s.NumLabel)
		for _, l := range s.Location {
			got += fmt.Sprintf("%#x", l.Address)
			if m := l.Mapping; m != nil {
				got += fmt.Sprintf(" %s %q %x-%x@%x", m.File, m.BuildID, m.Start, m.Limit, m.Offset)
			}
			for _, line := range l.Line {
				f := line.Function
				got += fmt.Sprintf(" %s(%s) %s:%d from %d", f.Name, f.SystemName, f.Filename, line.Line, f.StartLine)
			}
			got += "\n"
		}
	}
	want := `cycles 25 /app
cycles_samples cycles cycles#2_samples cycles#2 [2 50 0 0] map[comm:[swapper] host:[db1]] map[pid:[0] tid:[0]]
0x110 /lib.so.1 "" 100-200@0
0x320 /app "ab" 300-400@10 inner(_Z5innerv) a.h:3 from 2 main(main) a.cc:12 from 10
[0 0 1 7] map[comm:[swapper] host:[db1]] map[pid:[0] tid:[0]]
0x999
`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
