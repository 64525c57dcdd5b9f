// Package summary writes the few lines that follow a report: where the time
// went, and what stands between the user and a complete profile.
package summary

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"gperf/internal/aggregate"
	"gperf/internal/text"
)

const (
	hottestCount = 10
	// longestName keeps a template-heavy name from filling the screen.
	longestName = 100
)

// Hottest lists the functions in which most of the main event was spent.
func Hottest(w io.Writer, p *aggregate.Profile) {
	if p.SampleCount() == 0 {
		return
	}
	main := p.MainEvent()
	byLocation := make([]uint64, len(p.Locations))
	for _, s := range p.Samples {
		if int(s.Event) == main {
			byLocation[s.Stack()[0]] += s.Period
		}
	}
	type function struct{ name, binary string }
	self := map[function]uint64{}
	for i, period := range byLocation {
		if period == 0 {
			continue
		}
		location := &p.Locations[i]
		f := function{"[unnamed]", binaryOf(p, location.Mapping)}
		if len(location.Frames) > 0 {
			f.name = location.Frames[0].Name
		}
		self[f] += period
	}
	type share struct {
		function
		period uint64
	}
	var ranked []share
	for f, period := range self {
		if len(ranked) == hottestCount && period < ranked[hottestCount-1].period {
			continue
		}
		at, _ := slices.BinarySearchFunc(ranked, share{f, period}, func(a, b share) int {
			return cmp.Or(cmp.Compare(b.period, a.period), cmp.Compare(a.name, b.name), cmp.Compare(a.binary, b.binary))
		})
		ranked = slices.Insert(ranked, at, share{f, period})[:min(hottestCount, len(ranked)+1)]
	}
	width := 0
	for _, f := range ranked {
		width = min(max(width, len(f.name)), longestName/2)
	}
	event := p.Events[main]
	fmt.Fprintf(w, "Hottest functions in %d samples of %s:\n", event.Samples, text.Safe(event.Name))
	for _, f := range ranked {
		name := text.Shorten(text.Safe(f.name), longestName)
		fmt.Fprintf(w, "%8s  %-*s  %s\n", text.Share(f.period, event.Period), width, name, text.Safe(f.binary))
	}
}

func binaryOf(p *aggregate.Profile, mapping int32) string {
	if mapping == aggregate.NoMapping {
		return "[unknown]"
	}
	return p.Mappings[mapping].Name
}
