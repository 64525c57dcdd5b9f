// Package pprof writes a profile in the format of go tool pprof.
//
// It streams the encoding instead of building pprof's object graph, which for
// a large recording would cost more than all the rest of a report.
package pprof

import (
	"fmt"
	"io"
	"math"
	"path"
	"slices"
	"strings"

	"gperf/internal/aggregate"
	"gperf/internal/symbol"
	"gperf/internal/text"
)

// Labels says which labels the samples carry. Host and CPU are left out where
// the profile has none.
type Labels struct{ Comm, PID, TID, CPU, Host bool }

// DefaultLabels returns the labels that a profile gets unless the user chooses.
func DefaultLabels() Labels { return Labels{Comm: true, PID: true, TID: true, Host: true} }

// samplesPerPiece makes pieces of about half a megabyte.
const samplesPerPiece = 8192

// Write writes p, compressed. The same profile gives the same bytes.
func Write(w io.Writer, p *aggregate.Profile, labels Labels) error {
	e := &encoder{profile: p, labels: labels, strings: map[string]uint64{}}
	e.intern("")
	head := e.header()
	e.encodeLabels()
	pieces := []piece{func(m message) message { return append(m, head...) }}
	for samples := range slices.Chunk(byLeaf(p), samplesPerPiece) {
		pieces = append(pieces, func(m message) message { return e.samples(m, samples) })
	}
	// This piece alone adds strings. It is the longest, so it starts early.
	pieces = slices.Insert(pieces, 1, e.locationsAndStrings)
	return writeGzip(w, pieces)
}

type encoder struct {
	profile *aggregate.Profile
	labels  Labels
	strings map[string]uint64
	// stringTable is the encoding of the strings so far.
	stringTable message
	// columns gives the first of each event's two values.
	columns     []int
	columnCount int
	// threadLabels and cpuLabels are ready-made label fields.
	threadLabels []message
	cpuLabels    map[int16]message
}

// intern returns a string's index. pprof prints names as they are, so they are
// made safe here.
func (e *encoder) intern(s string) uint64 {
	id, ok := e.strings[s]
	if !ok {
		id = uint64(len(e.strings))
		e.strings[s] = id
		e.stringTable = e.stringTable.bytes(profileString, text.AppendSafe(nil, s))
	}
	return id
}

func (e *encoder) valueType(name, unit string) message {
	return message(nil).number(valueTypeName, e.intern(name)).number(valueTypeUnit, e.intern(unit))
}

func (e *encoder) header() message {
	p := e.profile
	m := e.sampleTypes(nil)
	if !p.Start.IsZero() {
		m = m.number(profileTime, uint64(p.Start.UnixNano()))
	}
	m = m.number(profileDuration, uint64(p.Duration))
	if p.Lost > 0 {
		m = m.number(profileComment, e.intern(fmt.Sprintf("lost samples: %d", p.Lost)))
	}
	if p.Throttles > 0 {
		m = m.number(profileComment, e.intern(fmt.Sprintf("times throttled: %d", p.Throttles)))
	}
	if len(p.Faults) > 0 {
		m = m.number(profileComment, e.intern("the recording is incomplete"))
	}
	// pprof takes the first mapping for the program.
	program := mainProgram(p)
	if program >= 0 {
		m = e.mapping(m, program)
	}
	for i := range p.Mappings {
		if i != program {
			m = e.mapping(m, i)
		}
	}
	return m
}

func (e *encoder) sampleTypes(m message) message {
	p := e.profile
	var shown []int
	for i, event := range p.Events {
		if event.Samples > 0 || i == p.MainEvent() {
			shown = append(shown, i)
		}
	}
	e.columns, e.columnCount = make([]int, len(p.Events)), 2*len(shown)
	repeats := map[string]int{}
	for n, i := range shown {
		event := p.Events[i]
		name := event.Name
		// pprof selects columns by name, so equal names are numbered.
		if repeats[event.Name]++; repeats[event.Name] > 1 {
			name = fmt.Sprintf("%s#%d", name, repeats[event.Name])
		}
		counts := name + "_samples"
		if len(shown) == 1 {
			counts = "samples"
			if event.Clock {
				name = "cpu"
			}
		}
		e.columns[i] = 2 * n
		m = m.bytes(profileSampleType, e.valueType(counts, aggregate.Count)).bytes(profileSampleType, e.valueType(name, event.Unit))
		if n == 0 {
			m = m.bytes(profilePeriodType, e.valueType(name, event.Unit)).
				number(profilePeriod, event.Period/max(event.Samples, 1)).
				number(profileDefaultSample, e.intern(name))
		}
	}
	return m
}

// mainProgram returns the executable with the most addresses, or -1.
func mainProgram(p *aggregate.Profile) int {
	addresses := make([]int, len(p.Mappings))
	for i := range p.Locations {
		if mapping := p.Locations[i].Mapping; mapping != aggregate.NoMapping {
			addresses[mapping]++
		}
	}
	best := -1
	for i, mapping := range p.Mappings {
		isProgram := mapping.Kind == symbol.File && !strings.Contains(path.Base(mapping.Path), ".so")
		if isProgram && (best < 0 || addresses[i] > addresses[best]) {
			best = i
		}
	}
	return best
}

// mapping claims every kind of name, so that pprof does not go looking in a
// local file that may be another build.
func (e *encoder) mapping(m message, index int) message {
	mapping := &e.profile.Mappings[index]
	return m.bytes(profileMapping, message(nil).number(mappingID, uint64(index+1)).
		number(mappingStart, mapping.Start).number(mappingLimit, mapping.Limit).number(mappingOffset, mapping.Offset).
		number(mappingFile, e.intern(mapping.Path)).number(mappingBuildID, e.intern(mapping.BuildID)).
		number(mappingHasFunctions, 1).number(mappingHasFiles, 1).number(mappingHasLines, 1).number(mappingHasInlines, 1))
}

func (e *encoder) encodeLabels() {
	textLabel := func(m message, wanted bool, key, value string) message {
		if !wanted || value == "" {
			return m
		}
		return m.bytes(sampleLabel, message(nil).number(labelKey, e.intern(key)).number(labelText, e.intern(value)))
	}
	numberLabel := func(m message, wanted bool, key string, value int32) message {
		if !wanted {
			return m
		}
		label := message(nil).number(labelKey, e.intern(key)).number(labelNumber, uint64(value))
		if value == 0 {
			// pprof drops a zero that has no unit. The key is its default unit.
			label = label.number(labelUnit, e.intern(key))
		}
		return m.bytes(sampleLabel, label)
	}
	for _, thread := range e.profile.Threads {
		m := textLabel(nil, e.labels.Comm, "comm", thread.Comm)
		m = textLabel(m, e.labels.Host, "host", thread.Host)
		m = numberLabel(m, e.labels.PID, "pid", thread.PID)
		e.threadLabels = append(e.threadLabels, numberLabel(m, e.labels.TID, "tid", thread.TID))
	}
	if !e.labels.CPU {
		return
	}
	e.cpuLabels = map[int16]message{}
	for i := range e.profile.Samples {
		if cpu := e.profile.Samples[i].CPU; cpu != aggregate.NoCPU && e.cpuLabels[cpu] == nil {
			e.cpuLabels[cpu] = numberLabel(nil, true, "cpu", int32(cpu))
		}
	}
}

func (e *encoder) samples(m message, samples []*aggregate.Sample) message {
	var sample, list message
	for _, s := range samples {
		list = list[:0].ids(s.Stack())
		sample = sample[:0].bytes(sampleLocations, list)

		column := e.columns[s.Event]
		list = append(list[:0], make([]byte, column)...).varint(s.Count).varint(min(s.Period, math.MaxInt64))
		list = append(list, make([]byte, e.columnCount-column-2)...)
		sample = append(sample.bytes(sampleValues, list), e.threadLabels[s.Thread]...)
		m = m.bytes(profileSample, append(sample, e.cpuLabels[s.CPU]...))
	}
	return m
}

func (e *encoder) locationsAndStrings(m message) message {
	functions := map[symbol.Frame]uint64{}
	var location, field, functionTable message
	for i := range e.profile.Locations {
		l := &e.profile.Locations[i]
		location = location[:0].number(locationID, uint64(i+1)).
			number(locationMapping, uint64(l.Mapping+1)).number(locationAddress, l.Address)
		for _, frame := range l.Frames {
			function := frame
			function.Line = 0
			id, known := functions[function]
			if !known {
				id = uint64(len(functions) + 1)
				functions[function] = id
				field = field[:0].number(functionID, id).
					number(functionName, e.intern(frame.Name)).number(functionSystemName, e.intern(frame.SystemName)).
					number(functionFile, e.intern(frame.File)).number(functionStartLine, uint64(frame.StartLine))
				functionTable = functionTable.bytes(profileFunction, field)
			}
			field = field[:0].number(lineFunction, id).number(lineNumber, uint64(frame.Line))
			location = location.bytes(locationLine, field)
		}
		m = m.bytes(profileLocation, location)
	}
	return append(append(m, functionTable...), e.stringTable...)
}
