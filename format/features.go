package format

import (
	"maps"
	"slices"
)

// Feature numbers a header section.
type Feature uint8

// The features that [Features] has fields for.
const (
	FeatureTracingData Feature = 1
	FeatureBuildID     Feature = 2
	FeatureHostname    Feature = 3
	FeatureOSRelease   Feature = 4
	FeatureVersion     Feature = 5
	FeatureArch        Feature = 6
	FeatureCPUCount    Feature = 7
	FeatureCPUDesc     Feature = 8
	FeatureCPUID       Feature = 9
	FeatureTotalMemory Feature = 10
	FeatureCmdline     Feature = 11
	FeatureEventDesc   Feature = 12
	FeatureBranchStack Feature = 15
	FeaturePMUMappings Feature = 16
	FeatureGroupDesc   Feature = 17
	FeatureSampleTime  Feature = 21
	FeatureClockID     Feature = 23
	FeatureDirectory   Feature = 24
	FeatureBPFPrograms Feature = 25
	FeatureBPFBTF      Feature = 26
	FeatureCompressed  Feature = 27
	FeatureClockData   Feature = 29
)

// FeatureNames is gperf's section of stored symbol names, which perf skips.
const FeatureNames Feature = 250

// Features holds what a recording says about itself and its machine. A zero
// field is an absent section.
type Features struct {
	TracingData *TracingData
	BuildIDs    []BuildID

	Hostname, OSRelease, Version, Arch string
	CPUsAvailable, CPUsOnline          uint32
	CPUDesc, CPUID                     string
	TotalMemoryKB                      uint64
	Cmdline                            []string

	BranchStack             bool
	PMUs                    []PMU
	Groups                  []Group
	FirstSample, LastSample uint64
	ClockResolution         uint64
	Clock                   ClockData
	// Directory is true in the head file of a directory recording.
	Directory   bool
	BPFPrograms []BPFProgram
	BTFs        []BTF
	// Compression is set by the Writer when it compresses.
	Compression Compression

	// Other holds every other section as it is stored.
	Other map[Feature][]byte

	// described is the event description section: the source of events' names.
	described []*Event
}

// PMU gives the name behind an attr's Type.
type PMU struct {
	Type EventType
	Name string
}

// Group describes Members consecutive events, starting at index Leader.
type Group struct {
	Name            string
	Leader, Members uint32
}

// ClockData pairs a reading of the recording's clock with the wall clock.
type ClockData struct {
	ClockID         int32
	WallNS, ClockNS uint64
}

// BTF is the type information of BPF programs, by the kernel's ID.
type BTF struct {
	ID   uint32
	Data []byte
}

// Compression describes compressed records. MaxOutput is the most that one of
// them expands to.
type Compression struct{ Version, Method, Level, Ratio, MaxOutput uint32 }

// section codes one feature. known is false if Features has no field for it;
// present is whether the field, before decoding, has something to store.
func (f *Features) section(c *codec, id Feature) (known, present bool) {
	text := func(p *string) bool {
		c.str(p)
		return *p != ""
	}
	switch id {
	case FeatureTracingData:
		if !c.encoding {
			f.TracingData = new(TracingData)
		}
		if present = f.TracingData != nil; present {
			c.tracingData(f.TracingData)
		}
	case FeatureBuildID:
		present = len(f.BuildIDs) > 0
		c.buildIDs(&f.BuildIDs)
	case FeatureHostname:
		present = text(&f.Hostname)
	case FeatureOSRelease:
		present = text(&f.OSRelease)
	case FeatureVersion:
		present = text(&f.Version)
	case FeatureArch:
		present = text(&f.Arch)
	case FeatureCPUCount:
		present = f.CPUsAvailable != 0
		c.u32(&f.CPUsAvailable)
		c.u32(&f.CPUsOnline)
	case FeatureCPUDesc:
		present = text(&f.CPUDesc)
	case FeatureCPUID:
		present = text(&f.CPUID)
	case FeatureTotalMemory:
		present = f.TotalMemoryKB != 0
		c.u64(&f.TotalMemoryKB)
	case FeatureCmdline:
		present = list(c, &f.Cmdline, 4, c.str)
	case FeatureEventDesc:
		present = len(f.described) > 0
		c.eventDescriptions(&f.described)
	case FeatureBranchStack:
		present = f.BranchStack
		f.BranchStack = present || !c.encoding
	case FeaturePMUMappings:
		present = list(c, &f.PMUs, 8, func(pmu *PMU) {
			c.u32((*uint32)(&pmu.Type))
			c.str(&pmu.Name)
		})
	case FeatureGroupDesc:
		present = list(c, &f.Groups, 12, func(group *Group) {
			c.str(&group.Name)
			c.u32(&group.Leader)
			c.u32(&group.Members)
		})
	case FeatureSampleTime:
		present = f.LastSample != 0
		c.u64(&f.FirstSample)
		c.u64(&f.LastSample)
	case FeatureClockID:
		present = f.ClockResolution != 0
		c.u64(&f.ClockResolution)
	case FeatureDirectory:
		present = f.Directory
		f.Directory = present || !c.encoding
		c.u64(new(uint64(1)))
	case FeatureBPFPrograms:
		present = list(c, &f.BPFPrograms, 128, c.bpfProgram)
	case FeatureBPFBTF:
		present = list(c, &f.BTFs, 8, func(btf *BTF) {
			c.u32(&btf.ID)
			c.sized32(&btf.Data)
		})
	case FeatureCompressed:
		z := &f.Compression
		present = z.Method != 0
		for _, field := range []*uint32{&z.Version, &z.Method, &z.Level, &z.Ratio, &z.MaxOutput} {
			c.u32(field)
		}
	case FeatureClockData:
		present = f.Clock.WallNS != 0
		c.u32(new(uint32(1)))
		c.i32(&f.Clock.ClockID)
		c.u64(&f.Clock.WallNS)
		c.u64(&f.Clock.ClockNS)
	default:
		return false, false
	}
	return true, present
}

// list codes entries of at least entrySize bytes behind a 32-bit count, and
// reports whether there are any.
func list[T any](c *codec, p *[]T, entrySize int, entry func(*T)) bool {
	for i := range resize(c, p, c.count32(len(*p), entrySize)) {
		entry(&(*p)[i])
	}
	return len(*p) > 0
}

// decode stores one section, which it keeps. A damaged one changes nothing.
func (f *Features) decode(id Feature, data []byte, bigEndian bool) (ok bool) {
	c := codec{buf: data, bigEndian: bigEndian}
	known, _ := new(Features).section(&c, id)
	switch {
	case c.short:
		return false
	case known:
		f.section(&codec{buf: data, bigEndian: bigEndian}, id)
	case f.Other == nil:
		f.Other = map[Feature][]byte{id: data}
	default:
		f.Other[id] = data
	}
	return true
}

type encodedFeature struct {
	id   Feature
	data []byte
}

// encode returns the sections that are present, in ascending order.
func (f *Features) encode(bigEndian bool) []encodedFeature {
	sections := map[Feature][]byte{}
	maps.Copy(sections, f.Other)
	for id := range FeatureClockData + 1 {
		c := codec{encoding: true, bigEndian: bigEndian}
		if _, present := f.section(&c, id); present {
			sections[id] = c.buf
		}
	}
	var encoded []encodedFeature
	for _, id := range slices.Sorted(maps.Keys(sections)) {
		encoded = append(encoded, encodedFeature{id, sections[id]})
	}
	return encoded
}

// buildIDs codes a run of build-ID records, whose type is left 0.
func (c *codec) buildIDs(p *[]BuildID) {
	if c.encoding {
		for _, entry := range *p {
			_, misc := entry.header()
			start := c.beginRecord(0, misc)
			entry.code(c, bodyContext{})
			c.endRecord(start)
		}
		return
	}
	for len(c.buf) >= HeaderSize {
		r, size := parseHeader(c.take(HeaderSize), c.bigEndian)
		body := codec{buf: c.take(size - HeaderSize), bigEndian: c.bigEndian}
		var entry BuildID
		entry.code(&body, bodyContext{misc: r.Misc})
		if body.short {
			c.take(-1)
			return
		}
		*p = append(*p, entry)
	}
}

func (c *codec) eventDescriptions(p *[]*Event) {
	n := c.count32(len(*p), smallestAttrSize)
	attrSize := c.size32(attrSizeOf(*p))
	for i := range resize(c, p, n) {
		if !c.encoding {
			(*p)[i] = new(Event)
		}
		event := (*p)[i]
		c.attr(&event.Attr, attrSize)
		ids := c.count32(len(event.IDs), 8)
		c.str(&event.Name)
		c.words(&event.IDs, ids)
	}
}

// attrSizeOf returns the one size in which all of events' attrs are written.
func attrSizeOf(events []*Event) int {
	size := usualAttrSize
	for _, event := range events {
		size = max(size, event.size())
	}
	return size
}
