package bpfloader

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/cilium/ebpf"

	"gperf/internal/text"
	"gperf/internal/tracefs"
	"gperf/probe"
)

// Plan is an object with every site found.
type Plan struct {
	*Object
	// Events are what the programs on probes and tracepoints keep or drop.
	Events []*Event
	// Outputs are the maps through which programs write records of their own,
	// other than those in Bindings.
	Outputs []Output
	// Sampler is the program that filters the samples of other events, or nil.
	Sampler *Program

	// functions holds the kernel's name for the target of each fentry and fexit.
	functions map[*Program]string
}

// Event is a tracepoint or a probe that a program guards.
type Event struct {
	Group, Name string
	Program     *Program
	// Sites is empty for a tracepoint.
	Sites []probe.Site
	// ID is the type at the start of each record: the kernel's for a tracepoint.
	// For a probe, the caller may set one that no other event of its file has.
	ID uint16
	// Period, if the caller sets it above 1, writes one in so many kept events.
	Period uint32

	// format is the kernel's description of a tracepoint, and unreadable the
	// reason for having none.
	format     string
	unreadable error
}

// String returns the event's name, such as perf_bpf_probe:reads.
func (e *Event) String() string { return e.Group + ":" + e.Name }

// Format describes the event's records as tracefs would.
func (e *Event) Format() string {
	if len(e.Sites) == 0 {
		return e.format
	}
	return newProbeRecord(e.Sites[0]).format(e.Name, e.ID)
}

// Output is a perf event array or a BPF ring buffer.
type Output struct {
	Map  string
	Ring bool
}

// Plan finds where the object's programs go. It needs no privilege, though
// without any, tracepoints may go unchecked until [Plan.Load].
func (o *Object) Plan(resolver *probe.Resolver) (*Plan, error) {
	p := &Plan{Object: o, functions: map[*Program]string{}}
	if !slices.ContainsFunc(o.Programs, func(program *Program) bool { return !program.Detached }) {
		return nil, o.fail(StageParse, nil, ErrNoPrograms, "")
	}
	for _, program := range o.Programs {
		if err := p.place(program, resolver); err != nil {
			return nil, err
		}
	}
	for _, m := range o.Maps() {
		bound := slices.ContainsFunc(o.Bindings, func(b Binding) bool { return b.Map == m.Name })
		if m.Type == ebpf.RingBuf || m.Type == ebpf.PerfEventArray && !bound {
			p.Outputs = append(p.Outputs, Output{Map: m.Name, Ring: m.Type == ebpf.RingBuf})
		}
	}
	return p, nil
}

func (p *Plan) place(program *Program, resolver *probe.Resolver) error {
	switch {
	case program.Detached:
		if !strings.HasPrefix(program.Text, "!") {
			p.warnIfUnused(program)
		}
	case program.Kind == Probe:
		return p.placeProbe(program, resolver)
	case program.Kind == Tracepoint:
		return p.placeTracepoint(program)
	case program.Kind == FunctionEntry || program.Kind == FunctionExit:
		sites, err := resolver.Resolve(probe.Spec{Text: program.Text, Function: program.Target, NoInlines: true})
		if err != nil {
			return p.fail(StageProbe, program, err, "")
		}
		p.functions[program] = sites[0].Function
	case program.Kind == Sampler && p.Sampler != nil:
		return p.fail(StageAttach, program, ErrManySamplers, "%s and %s", p.Sampler.Name, program.Name)
	case program.Kind == Sampler:
		p.Sampler = program
	}
	return nil
}

// warnIfUnused tells of a program that libbpf's users attach by hand.
func (p *Plan) warnIfUnused(program *Program) {
	if !slices.ContainsFunc(p.tailCalls(), func(s setting) bool { return s.program == program }) {
		p.warn("%s will not run: its section %q names no place, and no program array holds it", program.Name, program.Text)
	}
}

// tailCalls returns the contents of program arrays: the object's own, then the terms'.
func (o *Object) tailCalls() []setting {
	var all []setting
	for name, m := range o.spec.Maps {
		for _, entry := range m.Contents {
			index, _ := entry.Key.(uint32)
			if program, _ := entry.Value.(string); m.Type == ebpf.ProgramArray && o.program(program) != nil {
				all = append(all, setting{mapName: name, indices: []Range{{index, index}}, program: o.program(program)})
			}
		}
	}
	for _, set := range o.settings {
		if set.program != nil {
			all = append(all, set)
		}
	}
	return all
}

func (p *Plan) placeProbe(program *Program, resolver *probe.Resolver) error {
	base := cmp.Or(program.Probe.Name, program.Name)
	name := base
	taken := func(e *Event) bool { return e.Group == Group && e.Name == name }
	if !program.Force {
		if slices.ContainsFunc(p.Events, taken) {
			return p.fail(StageProbe, program, errors.Join(ErrDuplicate, probe.ErrExists), "")
		}
		if err := probe.CheckUnused(Group, name); err != nil {
			return p.fail(StageProbe, program, err, "")
		}
	}
	sites, err := resolver.Resolve(program.Probe)
	if err != nil {
		return p.fail(StageProbe, program, err, "")
	}
	if count := len(sites[0].Fetches); count > maxArguments && program.Probe.Provider == "" {
		p.warn("section %q: the program gets only the first %d of its %d arguments; the event has them all", program.Text, maxArguments, count)
	}
	for _, group := range probe.GroupSites(sites) {
		for _, site := range group {
			if err := checkFetches(site); err != nil {
				return p.fail(StageProbe, program, err, "")
			}
		}
		for number := 1; slices.ContainsFunc(p.Events, taken); number++ {
			name = fmt.Sprintf("%s_%d", base, number)
		}
		p.Events = append(p.Events, &Event{Group: Group, Name: name, Program: program, Sites: group})
	}
	return nil
}

func (p *Plan) placeTracepoint(program *Program) error {
	system, name, _ := strings.Cut(program.Target, ":")
	dir, err := tracefs.Open()
	var found []tracefs.Tracepoint
	if err == nil && strings.ContainsAny(program.Target, "*?[") {
		found, err = dir.Glob(system, name)
	} else if err == nil {
		found = make([]tracefs.Tracepoint, 1)
		found[0], err = dir.Tracepoint(system, name)
	}
	if dir != "" && (errors.Is(err, fs.ErrNotExist) || err == nil && len(found) == 0) {
		detail := program.Target
		known, _ := dir.Names("*", "*")
		if near := text.Near(program.Target, slices.Values(known), 3); len(near) > 0 {
			detail += "; the nearest are " + strings.Join(near, ", ")
		}
		return p.fail(StageProbe, program, errors.Join(ErrNoTracepoint, fs.ErrNotExist), "%s", detail)
	}
	if err != nil {
		p.Events = append(p.Events, &Event{Group: system, Name: name, Program: program, unreadable: err})
		return nil
	}
	for _, t := range found {
		p.Events = append(p.Events, &Event{Group: t.System, Name: t.Name, Program: program, ID: uint16(t.ID), format: t.Format})
	}
	return nil
}
