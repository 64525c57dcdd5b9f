package event

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"gperf/format"
	"gperf/internal/tracefs"
)

// Resolve returns the events for the specs that are Builtin, and skips the
// others. One spec gives several events if it is a pattern, or if several PMUs
// have it, as on a hybrid processor.
func (m *Machine) Resolve(specs []*Spec) ([]*Event, error) {
	var events []*Event
	for len(specs) > 0 {
		n := 1
		for n < len(specs) && specs[n].Group != nil && specs[n].Group == specs[0].Group {
			n++
		}
		var members []*Event
		for _, spec := range specs[:n] {
			resolved, err := m.resolve(spec)
			if err != nil {
				return nil, err
			}
			members = append(members, resolved...)
		}
		events, specs = append(events, splitByCore(members)...), specs[n:]
	}
	return events, nil
}

// Default returns the events for a run that names none: cycles, or cpu-clock
// where no counter can sample them.
func (m *Machine) Default() []*Event {
	events, _ := m.resolve(&Spec{Name: "cycles", Text: "cycles"})
	if slices.ContainsFunc(events, func(e *Event) bool { return !m.works(e) }) {
		events, _ = m.resolve(&Spec{Name: "cpu-clock", Text: "cpu-clock"})
	}
	return events
}

func (m *Machine) works(e *Event) bool {
	attr, cpu := e.Attr, -1
	attr.Period = 1 << 20
	if len(e.CPUs) > 0 {
		cpu = e.CPUs[0]
	}
	return m.Try(attr, cpu) == nil
}

// splitByCore turns a group that spans the PMUs of a hybrid processor into one
// group for each, since the kernel cannot schedule it otherwise. Members that
// belong to no such PMU join every copy.
func splitByCore(members []*Event) []*Event {
	var split []*Event
	for _, first := range members {
		if first.Core == "" || slices.ContainsFunc(split, func(e *Event) bool { return e.Core == first.Core }) {
			continue
		}
		for _, member := range members {
			if member.Core == "" || member.Core == first.Core {
				clone := *member
				clone.Core, clone.CPUs = first.Core, first.CPUs
				split = append(split, &clone)
			}
		}
	}
	if split == nil {
		return members
	}
	return split
}

func (m *Machine) resolve(spec *Spec) ([]*Event, error) {
	switch spec.Kind {
	case Named:
		return m.named(spec)
	case Tracepoint:
		return m.tracepoints(spec, spec.Name, spec.Point)
	case PMU:
		return m.pmuEvents(spec)
	case Breakpoint:
		e, err := breakpoint(spec)
		return []*Event{e}, err
	}
	return nil, nil
}

func (m *Machine) named(spec *Spec) ([]*Event, error) {
	g, ok := findGeneric(spec.Name)
	if cores := m.cores(); ok && g.kind != format.TypeSoftware && len(cores) > 1 {
		return m.onEach(cores, spec, Term{Name: spec.Name, offset: spec.offset})
	}
	if ok {
		attr := format.Attr{Type: g.kind, Config: g.config}
		if g.kind != format.TypeSoftware {
			attr.Flags = format.FlagExcludeGuest
		}
		e, err := New(spec.Text, attr, spec)
		return []*Event{e}, err
	}
	owners := slices.DeleteFunc(m.pmus(), func(p pmu) bool { return !slices.Contains(m.names(p.name, "events"), spec.Name) })
	if len(owners) > 0 {
		return m.onEach(owners, spec, Term{Name: spec.Name, offset: spec.offset})
	}
	// A tracepoint's name may consist of modifier letters, as in probe:up.
	if system, name, found := strings.Cut(spec.Text, ":"); found {
		plain := *spec
		plain.Modifiers = strings.TrimPrefix(spec.Modifiers, name)
		if events, err := m.tracepoints(&plain, system, name); err == nil {
			return events, nil
		}
	}
	return nil, m.unknown(spec, spec.Name)
}

// unknown suggests near names among all that the machine offers.
func (m *Machine) unknown(spec *Spec, name string) error {
	var known []string
	for _, g := range generics() {
		known = append(known, g.name)
	}
	for _, p := range m.pmus() {
		known = append(known, m.names(p.name, "events")...)
	}
	hint := suggest(name, known)
	if hint == "" {
		known, _ = m.tracepointNames()
		hint = suggest(name, known)
	}
	return spec.Errorf("unknown event %q; %s", name, cmp.Or(hint, "'gperf list' shows what this machine has"))
}

func (m *Machine) tracepointNames() ([]string, error) {
	dir, err := m.Tracefs()
	if err != nil {
		return nil, err
	}
	return dir.Names("*", "*")
}

func (m *Machine) tracepoints(spec *Spec, system, name string) ([]*Event, error) {
	dir, err := m.Tracefs()
	if err != nil {
		return nil, err
	}
	var found []tracefs.Tracepoint
	if strings.ContainsAny(system+name, "*?[") {
		found, err = dir.Glob(system, name)
	} else {
		found = make([]tracefs.Tracepoint, 1)
		found[0], err = dir.Tracepoint(system, name)
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, err
	case errors.Is(err, fs.ErrNotExist), err == nil && len(found) == 0:
		return nil, m.unknown(spec, system+":"+name)
	case err != nil:
		return nil, spec.Errorf("%w", err)
	}
	events := make([]*Event, len(found))
	for i, tracepoint := range found {
		if events[i], err = FromTracepoint(tracepoint, spec); err != nil {
			return nil, err
		}
	}
	return events, nil
}

func breakpoint(spec *Spec) (*Event, error) {
	const read, write, execute = 1, 2, 4
	attr := format.Attr{Type: format.TypeBreakpoint, Config2: 4}
	for _, letter := range cmp.Or(spec.Point, "rw") {
		attr.BreakpointType |= map[rune]uint32{'r': read, 'w': write, 'x': execute}[letter]
	}
	if attr.BreakpointType > execute {
		return nil, spec.Errorf("a breakpoint watches either data (r, w) or execution (x)")
	}
	if attr.BreakpointType == execute {
		attr.Config2 = instructionBreakpointLength()
	}
	address, length, hasLength := strings.Cut(spec.Name, "/")
	var err error
	if attr.Config1, err = strconv.ParseUint(address, 0, 64); err == nil && hasLength {
		attr.Config2, err = strconv.ParseUint(length, 0, 64)
	}
	if err != nil || attr.Config2 == 0 || attr.Config2 > 8 {
		return nil, spec.Errorf("expected mem:ADDRESS[/LENGTH][:rwx] with a length of at most 8, such as mem:0x404028/8:w")
	}
	return New(spec.Text, attr, spec)
}
