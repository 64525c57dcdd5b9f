package summary

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"gperf/internal/aggregate"
	"gperf/internal/text"
)

// Health says what is missing from a profile, who is responsible and what to
// do. It prints nothing where all is well.
func Health(w io.Writer, p *aggregate.Profile) {
	for _, fault := range p.Faults {
		fmt.Fprintf(w, "%s\n", text.Safe(fault.Error()))
	}
	total := p.SampleCount()
	switch {
	case total > 0 && len(p.Faults) > 0:
		fmt.Fprintln(w, "  Every whole sample before the fault is in the report.")
	case total == 0 && p.Unselected > 0:
		fmt.Fprintf(w, "The selection matches none of the %d samples; 'gperf report --stdio --sort tgid,tid,dso,sym' shows what there is.\n", p.Unselected)
	case total == 0:
		fmt.Fprintln(w, "The recording has no samples. Record for longer, at a higher rate (-F), or with an event that occurs.")
	}
	if p.Lost > 0 {
		fmt.Fprintf(w, "%s of samples were lost (%d) because a ring was full; record with a larger -m or a lower rate.\n",
			text.Share(p.Lost, p.Lost+total+p.Unselected), p.Lost)
	}
	if p.Throttles > 0 {
		fmt.Fprintf(w, "The kernel throttled sampling %d times; lower -F or raise kernel.perf_event_max_sample_rate.\n", p.Throttles)
	}

	truncated, unnamed := blame{}, blame{}
	for _, s := range p.Samples {
		stack := s.Stack()
		if depth := len(stack); depth > 1 && p.Locations[stack[depth-1]].IsTruncation() {
			truncated[p.Locations[stack[depth-2]].Mapping] += s.Count
		}
		if leaf := &p.Locations[stack[0]]; len(leaf.Frames) == 0 {
			unnamed[leaf.Mapping] += s.Count
		}
	}
	truncated.print(w, p, "have a stack that was cut short", func(m *aggregate.Mapping) string {
		if m.Unreadable {
			return m.Problem
		}
		return "the stack goes deeper than was recorded, or has no unwind tables here; 'gperf record' without --call-graph reaches furthest"
	})
	unnamed.print(w, p, "were taken in code without a name", func(m *aggregate.Mapping) string {
		return cmp.Or(m.Problem, "no symbol covers these addresses; install its debug symbols or set DEBUGINFOD_URLS")
	})
}

// blame counts faulty samples by the mapping responsible.
type blame map[int32]uint64

const (
	// negligible is the share below which a fault changes no conclusion.
	negligible   = 0.001
	mostCulprits = 3
)

func (b blame) print(w io.Writer, p *aggregate.Profile, fault string, causeIn func(*aggregate.Mapping) string) {
	var faulty uint64
	for _, count := range b {
		faulty += count
	}
	total := p.SampleCount()
	if faulty == 0 || float64(faulty) < negligible*float64(total) {
		return
	}
	fmt.Fprintf(w, "%s of samples %s:\n", text.Share(faulty, total), fault)
	culprits := slices.SortedFunc(maps.Keys(b), func(x, y int32) int { return cmp.Or(cmp.Compare(b[y], b[x]), cmp.Compare(x, y)) })
	for _, mapping := range culprits[:min(mostCulprits, len(culprits))] {
		cause := "the recording maps nothing at these addresses; it lost records, was made without the privilege to see them, or followed a broken frame pointer"
		if mapping != aggregate.NoMapping {
			cause = causeIn(&p.Mappings[mapping])
		}
		fmt.Fprintf(w, "%8s  %s: %s\n", text.Share(b[mapping], total), text.Safe(binaryOf(p, mapping)), text.Safe(cause))
	}
	if more := len(culprits) - mostCulprits; more > 0 {
		fmt.Fprintf(w, "%8s  and %d more\n", "", more)
	}
}
