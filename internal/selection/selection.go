// Package selection holds the flags that choose samples, for every view.
package selection

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"gperf/format"
	"gperf/internal/text"
)

// Selection says which samples a view takes. The zero value takes all.
type Selection struct {
	Comms, DSOs, Symbols, Events names
	PIDs, TIDs, CPUs             numbers
	Times                        timeRanges
}

// AddFlags defines the flags that fill s.
func (s *Selection) AddFlags(flags *pflag.FlagSet) {
	flags.VarP(&s.Comms, "comms", "c", "only threads with these `names`")
	flags.Var(&s.PIDs, "pid", "only these `processes`")
	flags.Var(&s.TIDs, "tid", "only these `threads`")
	flags.VarP(&s.DSOs, "dsos", "d", "only samples taken in these `binaries`")
	flags.VarP(&s.Symbols, "symbols", "S", "only samples taken in these `functions`")
	flags.VarP(&s.CPUs, "cpu", "C", "only these `CPUs`, as in 0,2-3")
	flags.Var(&s.Times, "time", "only these `times`: START,STOP in seconds, 10%-20%, or 10%/2 for the second tenth")
	flags.Var(&s.Events, "event", "only these `events`")
}

// IsEmpty reports whether s takes every sample.
func (s *Selection) IsEmpty() bool {
	return len(s.Comms)+len(s.DSOs)+len(s.Symbols)+len(s.Events)+len(s.PIDs)+len(s.TIDs)+len(s.CPUs)+len(s.Times) == 0
}

// Filter is a Selection applied to one recording. It is safe for concurrent use.
type Filter struct {
	*Selection
	times []timeRange
}

// For checks that a recording has what the selection asks about.
func (s *Selection) For(layout *format.Layout, features *format.Features) (*Filter, error) {
	var all []string
	var fields format.SampleType
	for _, event := range layout.Events {
		all = append(all, event.Name)
		fields |= event.SampleType
	}
	for _, wanted := range s.Events {
		if !slices.ContainsFunc(all, func(name string) bool { return namesEvent(wanted.name, name) }) && !wanted.optional {
			return nil, fmt.Errorf("--event: the recording has no event %q; it has %s", wanted.name, text.Safe(strings.Join(all, ", ")))
		}
	}
	if len(s.CPUs) > 0 && fields&format.SampleCPU == 0 {
		return nil, fmt.Errorf("--cpu: the samples do not say which CPU they ran on; record with --sample-cpu")
	}
	if len(s.Times) > 0 && fields&format.SampleTime == 0 {
		return nil, fmt.Errorf("--time: the samples have no times; record with timestamps")
	}
	times, err := s.Times.resolve(features)
	return &Filter{s, times}, err
}

// WithoutModifiers turns "cycles:uP" into "cycles", and leaves "sched:sched_switch".
func WithoutModifiers(event string) string {
	if i := strings.LastIndexByte(event, ':'); i >= 0 && strings.Trim(event[i+1:], "ukhpPGHSDIWe") == "" {
		return event[:i]
	}
	return event
}

func namesEvent(wanted, name string) bool { return wanted == name || wanted == WithoutModifiers(name) }

// KeepsOrigin applies the event, process, thread, CPU and time flags.
func (f *Filter) KeepsOrigin(o *format.Origin) bool {
	return f.PIDs.has(int(o.PID)) && f.TIDs.has(int(o.TID)) && f.Covers(o)
}

// Covers applies the event, CPU and time flags, which in perf's table set the
// whole that percentages refer to.
func (f *Filter) Covers(o *format.Origin) bool {
	return f.CPUs.has(int(o.CPU)) &&
		(len(f.Events) == 0 || slices.ContainsFunc(f.Events, func(e name) bool { return namesEvent(e.name, o.Event.Name) })) &&
		(len(f.times) == 0 || slices.ContainsFunc(f.times, func(r timeRange) bool { return r.from <= o.Time && o.Time <= r.to }))
}

// KeepsComm applies --comms.
func (s *Selection) KeepsComm(comm string) bool { return s.Comms.has(comm) }

// KeepsBinary applies --dsos to the binary that a sample was taken in.
func (s *Selection) KeepsBinary(name, path string) bool { return s.DSOs.has(name) || s.DSOs.has(path) }

// KeepsFunction applies --symbols to a function that a sample was taken in.
func (s *Selection) KeepsFunction(name string) bool { return s.Symbols.has(name) }
