package bpfevent

import (
	"errors"
	"fmt"
	"slices"

	"gperf/bpfloader"
	"gperf/format"
	"gperf/internal/capture"
	"gperf/internal/event"
)

func isSampled(e *capture.Event) bool {
	return !e.Traced() && (e.Type != format.TypeSoftware || e.Config != format.SoftwareDummy)
}

// prepareSampled makes the attrs of filtered events sample what their programs read.
func (r *run) prepareSampled() error {
	for _, e := range r.session.Events {
		if filter := r.filters[e.Spec]; filter != nil {
			e.SampleType |= filter.Fields()
		}
		if r.sampler == nil || !isSampled(e) {
			continue
		}
		// Only a request for no stacks at all rules the callchain out.
		switch err := r.sampler.PrepareSampled(&e.Attr, e.CallGraph.Mode == event.StacksNone); {
		case errors.Is(err, bpfloader.ErrCallchain) && e.MostPrecise():
			e.SetPrecise(0) // the most that is on offer
			r.options.warn(fmt.Sprintf("%s is sampled without precision: %v", e.Name, err))
		case err != nil:
			return fmt.Errorf("%s: %w", e.Name, err)
		}
	}
	return nil
}

func (r *run) loadFilters() error {
	sampler := slices.IndexFunc(r.loaded, func(o *loadedObject) bool { return o.object == r.sampler })
	for _, e := range r.session.Events {
		var program *bpfloader.SampleFilter
		var err error
		switch filter := r.filters[e.Spec]; {
		case sampler >= 0 && isSampled(e):
			program, err = r.loaded[sampler].kernel.LoadSampler(filter)
		case filter != nil && e.Type != format.TypeTracepoint:
			program, err = bpfloader.LoadFilter(filter, r.types)
		default:
			continue
		}
		if err != nil {
			return err
		}
		r.sampled[e] = program
	}
	return nil
}
