package aggregate

import (
	"cmp"
	"runtime"
	"slices"

	"gperf/internal/input"
	"gperf/internal/intern"
	"gperf/internal/symbol"
)

// Load sums the recordings at paths, several at a time. With more than one,
// each thread says which host it ran on.
func Load(paths []string, options Options) (*Profile, error) {
	if len(paths) == 1 {
		one := load(paths[0], options)
		return one.profile, one.err
	}
	options.Symbols.Sharing = new(symbol.Sharing)
	defer options.Symbols.Sharing.Close()
	// The channel's size bounds how many unmerged profiles exist at once.
	pending := make(chan chan loaded, runtime.GOMAXPROCS(0))
	failed := make(chan struct{})
	go func() {
		defer close(pending)
		for _, path := range paths {
			result := make(chan loaded, 1)
			select {
			case pending <- result:
				go func() { result <- load(path, options) }()
			case <-failed:
				return
			}
		}
	}()
	m := &merger{adder: adder{table: newSampleTable()}}
	for result := range pending {
		one := <-result
		if one.err != nil {
			close(failed)
			return nil, one.err
		}
		m.add(one)
	}
	return m.finish(), nil
}

type loaded struct {
	profile *Profile
	host    string
	err     error
}

func load(path string, options Options) loaded {
	recording, err := input.Open(path)
	if err != nil {
		return loaded{err: err}
	}
	defer recording.Close()
	p, err := Build(recording, options)
	return loaded{p, cmp.Or(recording.Features.Hostname, path), err}
}

// merger adds profiles up. Events are matched by name, and binaries by build ID.
type merger struct {
	sum       Profile
	events    intern.Table[eventKey]
	mappings  intern.Table[mappingKey]
	locations intern.Table[locationKey]
	threads   intern.Table[Thread]
	adder     adder
	ticks     []pendingTick
	serials   uint64
}

// eventKey tells apart events of one recording that share a name.
type eventKey struct {
	name  string
	which int
}

type mappingKey struct {
	path, buildID string
	// host is set where only the place says which code this is.
	host string
}

// locationKey includes the name, since code without a build ID may differ
// between recordings, and one recording may have names that another lacks.
type locationKey struct {
	mapping   int32
	offset    uint64
	innermost symbol.Frame
}

func (m *merger) add(one loaded) {
	p := one.profile
	events, locations := m.addEvents(p), m.addLocations(p, one.host)
	threads := make([]uint32, len(p.Threads))
	for i, thread := range p.Threads {
		thread.Host = one.host
		threads[i] = m.threads.Number(thread)
	}
	sums := make([]*Sample, 0, len(p.Samples))
	var stacks []uint32
	for batch := range slices.Chunk(p.Samples, 256) {
		stacks = stacks[:0]
		for _, s := range batch {
			merged := m.adder.stage(len(s.Stack()), m.serials)
			merged.Count, merged.Period, merged.Thread, merged.Event, merged.CPU = s.Count, s.Period, threads[s.Thread], events[s.Event], s.CPU
			for _, location := range s.Stack() {
				stacks = append(stacks, locations[location])
			}
			m.serials++
		}
		sums = append(sums, m.adder.commit(stacks)...)
	}
	// Recordings share no clock, so they follow each other on the timeline.
	for _, tick := range p.Timeline {
		m.ticks = append(m.ticks, pendingTick{time: tick.Time + uint64(m.sum.Duration), period: tick.Period, sum: sums[tick.Sample]})
	}
	m.sum.Duration += p.Duration
	if m.sum.Start.IsZero() || !p.Start.IsZero() && p.Start.Before(m.sum.Start) {
		m.sum.Start = p.Start
	}
	m.sum.Lost += p.Lost
	m.sum.Throttles += p.Throttles
	m.sum.Unselected += p.Unselected
	m.sum.Faults = append(m.sum.Faults, p.Faults...)
}

func (m *merger) addEvents(p *Profile) []uint16 {
	ids := make([]uint16, len(p.Events))
	seen := map[string]int{}
	for i, event := range p.Events {
		id := m.events.Number(eventKey{event.Name, seen[event.Name]})
		if seen[event.Name]++; int(id) == len(m.sum.Events) {
			m.sum.Events = append(m.sum.Events, Event{Name: event.Name, Unit: event.Unit, Clock: event.Clock})
		}
		ids[i] = uint16(id)
		m.sum.Events[id].Hidden += event.Hidden
	}
	return ids
}

func (m *merger) addLocations(p *Profile, host string) []uint32 {
	mappings := make([]int32, len(p.Mappings))
	for i, mapping := range p.Mappings {
		key := mappingKey{path: mapping.Path, buildID: mapping.BuildID}
		if mapping.BuildID == "" || mapping.Kind != symbol.File {
			key.host = host
		}
		id := m.mappings.Number(key)
		if int(id) == len(m.sum.Mappings) {
			m.sum.Mappings = append(m.sum.Mappings, mapping)
		}
		m.sum.Mappings[id].cover(&mapping)
		mappings[i] = int32(id)
	}
	ids := make([]uint32, len(p.Locations))
	for i, location := range p.Locations {
		key := locationKey{mapping: NoMapping, offset: location.Address}
		if location.Mapping != NoMapping {
			key = locationKey{mapping: mappings[location.Mapping], offset: location.Address - p.Mappings[location.Mapping].shift()}
			location.Mapping, location.Address = key.mapping, key.offset+m.sum.Mappings[key.mapping].shift()
		}
		if len(location.Frames) > 0 {
			key.innermost = location.Frames[0]
		}
		if ids[i] = m.locations.Number(key); int(ids[i]) == len(m.sum.Locations) {
			m.sum.Locations = append(m.sum.Locations, location)
		}
	}
	return ids
}

// shift turns an offset in the binary into an address.
func (m *Mapping) shift() uint64 { return m.Start - m.Offset }

// cover widens m to take in the offsets of another mapping of its binary.
func (m *Mapping) cover(other *Mapping) {
	shift := m.shift()
	m.Limit = max(m.Limit-shift, other.Limit-other.shift()) + shift
	m.Offset = min(m.Offset, other.Offset)
	m.Start = m.Offset + shift
	m.Problem = cmp.Or(m.Problem, other.Problem)
}

func (m *merger) finish() *Profile {
	p := m.sum
	p.Threads = m.threads.Values
	p.Samples = m.adder.table.drain(m.serials, func(*Sample) {})
	p.Timeline = settle(m.ticks)
	p.total()
	return &p
}
