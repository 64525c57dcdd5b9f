package format

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"reflect"
	"testing"
)

// maker makes random but valid recordings.
type maker struct{ *rand.Rand }

func newMaker(seed int) maker { return maker{rand.New(rand.NewPCG(uint64(seed), 1))} }

// fill gives every exported field of what p points to a random value.
func (m maker) fill(p any) { m.fillValue(reflect.ValueOf(p).Elem()) }

func (m maker) fillValue(v reflect.Value) {
	switch {
	case !v.CanSet():
	case v.CanUint():
		v.SetUint(m.Uint64() | 1)
	case v.CanInt():
		v.SetInt(m.Int64())
	case v.Kind() == reflect.Bool:
		v.SetBool(m.IntN(2) == 0)
	case v.Kind() == reflect.String:
		v.SetString("/ä b-cdefghijkl"[:3+m.IntN(12)])
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		m.fillValue(v.Elem())
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			m.fillValue(v.Field(i))
		}
	case v.Kind() == reflect.Slice:
		n := 1 + m.IntN(6)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		fallthrough
	case v.Kind() == reflect.Array:
		for i := range v.Len() {
			m.fillValue(v.Index(i))
		}
	}
}

func (m maker) words(n int) (words []uint64) {
	for range n {
		words = append(words, m.Uint64())
	}
	return words
}

func (m maker) bytes(n int) (data []byte) {
	for range n {
		data = append(data, byte(m.IntN(4)))
	}
	return data
}

func (m maker) layout() *Layout {
	var events []*Event
	for i := range 1 + m.IntN(3) {
		e := &Event{Name: fmt.Sprint("event", i), IDs: []uint64{uint64(10 + 2*i), uint64(11 + 2*i)}}
		m.fill(&e.Attr)
		e.SampleType = SampleType(m.Uint64())&(SampleWeightStruct<<1-1) | SampleIdentifier
		e.ReadFormat = ReadFormat(m.IntN(32))
		e.Flags |= FlagSampleIDAll
		if m.IntN(2) == 0 {
			e.Config3, e.Config4 = 0, 0
		}
		events = append(events, e)
	}
	layout := NewLayout(events)
	layout.BigEndian = m.IntN(2) == 0
	return layout
}

func (m maker) features() *Features {
	f := new(Features)
	m.fill(f)
	f.Directory, f.Compression = false, Compression{}
	f.Other = map[Feature][]byte{20: m.bytes(16), FeatureNames: m.bytes(24)}
	for i := range f.BuildIDs {
		f.BuildIDs[i].Mode = ModeUser
	}
	return f
}

// when returns v if the event samples field, and otherwise zero.
func when[T any](e *Event, field SampleType, v T) (zero T) {
	return either(e.Samples(field), v, zero)
}

func (m maker) origin(layout *Layout) Origin {
	e := layout.Events[m.IntN(len(layout.Events))]
	return Origin{
		Event: e, PID: when(e, SampleTID, m.Int32N(99)+1) - 1, TID: when(e, SampleTID, m.Int32N(99)+1) - 1,
		Time: when(e, SampleTime, m.Uint64()), ID: e.IDs[m.IntN(2)],
		StreamID: when(e, SampleStreamID, m.Uint64()), CPU: when(e, SampleCPU, m.Uint32()),
	}
}

func (m maker) reading(layout ReadFormat) Reading {
	value := func(field ReadFormat) uint64 { return either(layout&field != 0, m.Uint64(), 0) }
	r := Reading{TimeEnabled: value(ReadTimeEnabled), TimeRunning: value(ReadTimeRunning)}
	for range either(layout&ReadGroup != 0, 1+m.IntN(3), 1) {
		r.Counters = append(r.Counters, Counter{m.Uint64(), value(ReadID), value(ReadLost)})
	}
	return r
}

func (m maker) regs(mask uint64) Regs {
	return either(m.IntN(4) == 0, Regs{}, Regs{Regs64, m.words(bits.OnesCount64(mask))})
}

func (m maker) sample(layout *Layout) *Sample {
	o := m.origin(layout)
	e := o.Event
	word := func(field SampleType) uint64 { return when(e, field, m.Uint64()) }
	branches := BranchStack{HWIndex: either(e.BranchType&BranchHWIndex != 0, m.Uint64(), 0)}
	m.fill(&branches.Entries)
	if e.BranchType&BranchCounters != 0 {
		branches.Counters = m.words(len(branches.Entries))
	}
	return &Sample{
		Origin: o, Misc: ModeUser, IP: word(SampleIP), Addr: word(SampleAddr),
		Period: either(e.Samples(SamplePeriod), m.Uint64(), e.Period),
		Read:   when(e, SampleRead, m.reading(e.ReadFormat)), Callchain: when(e, SampleCallchain, m.words(m.IntN(40))),
		Raw: when(e, SampleRaw, m.bytes(4+8*m.IntN(4))), Branches: when(e, SampleBranchStack, branches),
		RegsUser: when(e, SampleRegsUser, m.regs(e.RegsUser)), Stack: when(e, SampleStackUser, m.bytes(m.IntN(3)*m.IntN(9000))),
		Weight: word(SampleWeight | SampleWeightStruct), DataSrc: word(SampleDataSrc), Transaction: word(SampleTransaction),
		RegsIntr: when(e, SampleRegsIntr, m.regs(e.RegsIntr)), PhysAddr: word(SamplePhysAddr), Cgroup: word(SampleCgroup),
		DataPageSize: word(SampleDataPageSize), CodePageSize: word(SampleCodePageSize), Aux: when(e, SampleAux, m.bytes(8+8*m.IntN(3))),
	}
}

// body makes a record of any type that has a Body, apart from those that a
// Reader acts on.
func (m maker) body(layout *Layout) (Body, Origin) {
	var body Body
	var kind RecordType
	for body == nil || kind == RecordEventUpdate || kind == RecordBuildID {
		kind = RecordType(m.IntN(90))
		body = newBody(kind)
	}
	m.fill(body)
	origin := either(kind.FromKernel(), m.origin(layout), Origin{})
	switch b := body.(type) {
	case *Mmap:
		if b.Plain {
			*b = Mmap{PID: b.PID, TID: b.TID, Start: b.Start, Size: b.Size, Offset: b.Offset, Path: b.Path, Plain: true}
		} else if m.IntN(2) == 0 {
			b.BuildID = nil
		} else {
			b.Major, b.Minor, b.Inode, b.Generation = 0, 0, 0, 0
		}
	case *Switch:
		*b = either(b.CPUWide, *b, Switch{})
	case *Read:
		b.Reading = m.reading(origin.Event.ReadFormat)
	}
	return body, origin
}

// entry is a sample, or a body with its origin.
type entry struct {
	Sample *Sample
	Body   Body
	Origin Origin
}

func (m maker) entries(t testing.TB, layout *Layout, n int) (entries []entry, encoded []byte) {
	for range n {
		var e entry
		if m.IntN(2) == 0 {
			var fits bool
			e.Sample = m.sample(layout)
			if encoded, fits = layout.AppendSample(encoded, e.Sample); !fits {
				t.Fatal("a small sample did not fit")
			}
		} else {
			e.Body, e.Origin = m.body(layout)
			encoded = layout.Append(encoded, e.Body, 0, e.Origin)
		}
		entries = append(entries, e)
	}
	return entries, encoded
}
