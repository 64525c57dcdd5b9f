package aggregate

import (
	"slices"

	"gperf/internal/selection"
	"gperf/internal/symbol"
)

// narrow applies the parts of a selection that need names.
func (p *Profile) narrow(filter *selection.Filter) {
	if len(filter.Comms)+len(filter.DSOs)+len(filter.Symbols) == 0 {
		return
	}
	const dropped = ^uint32(0)
	renumber := make([]uint32, len(p.Samples))
	kept := p.Samples[:0]
	for i, s := range p.Samples {
		if filter.KeepsComm(p.Threads[s.Thread].Comm) && p.keepsLeaf(filter, &p.Locations[s.Stack()[0]]) {
			renumber[i], kept = uint32(len(kept)), append(kept, s)
		} else {
			renumber[i] = dropped
			p.Unselected += s.Count
			p.Events[s.Event].Hidden += s.Period
		}
	}
	p.Samples = kept
	for i := range p.Timeline {
		p.Timeline[i].Sample = renumber[p.Timeline[i].Sample]
	}
	p.Timeline = slices.DeleteFunc(p.Timeline, func(t Tick) bool { return t.Sample == dropped })
}

func (p *Profile) keepsLeaf(filter *selection.Filter, leaf *Location) bool {
	mapping := Mapping{Name: "[unknown]"}
	if leaf.Mapping != NoMapping {
		mapping = p.Mappings[leaf.Mapping]
	}
	return filter.KeepsBinary(mapping.Name, mapping.Path) && (len(filter.Symbols) == 0 ||
		slices.ContainsFunc(leaf.Frames, func(f symbol.Frame) bool { return filter.KeepsFunction(f.Name) }))
}
