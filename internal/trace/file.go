package trace

import (
	"fmt"
	"io"
	"slices"

	"gperf/format"
	"gperf/internal/input"
	"gperf/internal/symbol"
)

// Result is what the user should know once a trace is over.
type Result struct {
	Counts Counts
	// Notes are whole lines.
	Notes []string
	// Status is the workload's exit status.
	Status int
}

func (r *Result) addFaults(faults []error) {
	for _, fault := range faults {
		r.Notes = append(r.Notes, fault.Error())
	}
}

// Replay prints a recording as Live would have printed the run.
func Replay(recording *input.Recording, output io.Writer, choice Choice, view View, symbols symbol.Options) (Result, error) {
	if !slices.ContainsFunc(recording.Layout().Events, func(e *format.Event) bool { return e.Samples(format.SampleRaw) }) {
		return Result{}, fmt.Errorf("%s has neither system calls nor tracepoints; 'gperf trace record' records those, and 'gperf script' shows samples", recording.Name)
	}
	p := &printer{View: view, tables: choice.tables, output: output, filter: &choice.Filter}
	faults, err := p.run(recording, &recording.Features, recording.NewStore(symbols))
	result := Result{Counts: p.counts}
	result.addFaults(slices.Concat(recording.Faults, faults))
	if err != nil || !view.summarizes() {
		return result, err
	}
	all := summary{}
	for _, worker := range p.workers {
		for key, t := range worker.summary {
			all.add(key, t)
		}
	}
	return result, p.writeSummary(all)
}
