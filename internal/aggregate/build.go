package aggregate

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"gperf/format"
	"gperf/internal/input"
	"gperf/internal/intern"
	"gperf/internal/parallel"
	"gperf/internal/replay"
	"gperf/internal/selection"
	"gperf/internal/symbol"
)

// Options say what a Profile holds.
type Options struct {
	Symbols   symbol.Options
	Selection selection.Selection
	// CPU keeps apart the samples of different CPUs.
	CPU bool
	// LeavesOnly cuts each stack to the sample's own address, for a view that
	// shows no callers. Nothing is unwound then.
	LeavesOnly bool
	// Timeline fills Profile.Timeline.
	Timeline bool
	// Progress, if set, is told now and then how many more records are done.
	// With several recordings it is called concurrently.
	Progress func(records int)
}

// Build sums one recording.
func Build(recording *input.Recording, options Options) (*Profile, error) {
	filter, err := options.Selection.For(recording.Layout(), &recording.Features)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", recording.Name, err)
	}
	store := recording.NewStore(options.Symbols)
	defer store.Close()
	c := &collector{options: options, filter: filter, samples: newSampleTable(), player: replay.NewPlayer(recording.Reader, &recording.Features, store)}
	// In a pipe, the build ID that decides on a binary's names may come last.
	if !recording.Pipe {
		var finish func()
		c.scout, finish = startScout()
		defer finish()
	}
	err = c.player.Run(c.newWorker, func(batch *replay.Batch) error {
		if options.Progress != nil {
			options.Progress(len(batch.Items))
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", recording.Name, err)
	}

	p := &Profile{Lost: c.player.Losses.Lost(), Throttles: c.player.Losses.Throttles}
	for _, fault := range slices.Concat(c.player.Faults, recording.Faults) {
		p.Faults = append(p.Faults, fmt.Errorf("%s: %w", recording.Name, fault))
	}
	for _, event := range recording.Layout().Events {
		p.Events = append(p.Events, describeEvent(event))
	}
	var serials uint64
	for _, w := range c.workers {
		serials = max(serials, w.serials)
		p.Unselected += w.unselected
		for event, period := range w.hidden {
			p.Events[event].Hidden += period
		}
	}
	locations, threads := c.fillLocations(p), c.fillThreads(p)
	p.Samples = c.samples.drain(serials, func(s *Sample) {
		s.Thread = threads[s.Thread]
		stack := s.Stack()
		for i, id := range stack {
			stack[i] = locations[id]
		}
	})
	c.fillTimes(p, recording.Features.Clock)
	p.narrow(filter)
	p.total()
	return p, nil
}

func describeEvent(event *format.Event) Event {
	e := Event{Name: event.Name, Unit: Count, Clock: event.IsClock()}
	if e.Clock || e.Name == "offcpu-time" || e.Name == "syscall-time" {
		e.Unit = Nanoseconds
	}
	return e
}

func (p *Profile) total() {
	for _, s := range p.Samples {
		p.Events[s.Event].Samples += s.Count
		p.Events[s.Event].Period += s.Period
	}
}

func (c *collector) fillTimes(p *Profile, clock format.ClockData) {
	var ticks []pendingTick
	first, last := uint64(math.MaxUint64), uint64(0)
	for _, w := range c.workers {
		first, last = min(first, w.first), max(last, w.last)
		ticks, w.ticks = append(ticks, w.ticks...), nil
	}
	first = min(first, last)
	p.Duration = time.Duration(last - first)
	if clock.WallNS != 0 && last != 0 {
		p.Start = time.Unix(0, int64(clock.WallNS+first-clock.ClockNS))
	}
	slices.SortFunc(ticks, func(a, b pendingTick) int {
		return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.serial, b.serial))
	})
	for i := range ticks {
		ticks[i].time = min(max(ticks[i].time, first), last) - first
	}
	p.Timeline = settle(ticks)
}

// fillLocations names the places, in order of binary and offset. It returns
// the index in p.Locations of each place's number.
func (c *collector) fillLocations(p *Profile) (renumber []uint32) {
	places := c.places.drain()
	slices.SortFunc(places, func(a, b place) int {
		if a.binary != b.binary {
			return cmp.Compare(a.binary, b.binary)
		}
		return cmp.Compare(a.offset, b.offset)
	})

	var hit []*replay.Binary
	renumber = make([]uint32, len(places))
	p.Locations = make([]Location, len(places))
	for i, place := range places {
		renumber[place.id] = uint32(i)
		switch place.binary {
		case unmapped:
			p.Locations[i] = Location{Mapping: NoMapping, Address: place.offset}
		case truncation:
			p.Locations[i] = Location{Mapping: NoMapping, Frames: []symbol.Frame{{Name: TruncatedName, SystemName: TruncatedName}}}
		default:
			b := c.player.Binaries()[place.binary-firstBinary]
			if len(hit) == 0 || hit[len(hit)-1] != b {
				hit = append(hit, b)
			}
			p.Locations[i] = Location{Mapping: int32(len(hit) - 1), Address: place.offset + b.Start - b.Offset}
		}
	}

	// Neighbours share a compilation unit, and a piece this small still lets
	// the binaries of a short recording load side by side.
	parallel.For(len(places), min(256, len(places)/64+1), func(from, to int) {
		for i := from; i < to; i++ {
			if location := &p.Locations[i]; location.Mapping != NoMapping {
				b := hit[location.Mapping]
				found := b.Lookup(places[i].offset)
				if location.Frames = found.Frames; b.Ref.Kind == symbol.JIT {
					location.Address = found.Address
				}
			}
		}
	})
	for _, b := range hit {
		problem := b.Problem()
		p.Mappings = append(p.Mappings, Mapping{
			Kind: b.Ref.Kind, Name: b.Name, Path: b.Path(), BuildID: hex.EncodeToString(b.BuildID()),
			Start: b.Start, Limit: b.Limit, Offset: b.Offset, Problem: problem,
			Unreadable: problem != "" && b.Ref.Kind == symbol.File && !readable(b),
		})
	}
	return renumber
}

func readable(b *replay.Binary) bool {
	object, _ := b.Object()
	return object != nil
}

// fillThreads lists the threads that have samples. It returns the index in
// p.Threads of each replay.Thread's ID.
func (c *collector) fillThreads(p *Profile) (renumber []uint32) {
	seen := map[uint32]*replay.Thread{}
	for _, w := range c.workers {
		maps.Copy(seen, w.threads)
	}
	ids := slices.Sorted(maps.Keys(seen))
	if len(ids) == 0 {
		return nil
	}
	var threads intern.Table[Thread]
	renumber = make([]uint32, ids[len(ids)-1]+1)
	for _, id := range ids {
		t := seen[id]
		renumber[id] = threads.Number(Thread{Comm: t.SettledComm(), PID: t.PID, TID: t.TID})
	}
	p.Threads = threads.Values
	return renumber
}
