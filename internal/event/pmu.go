package event

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gperf/format"
	"gperf/internal/text"
)

// pmuEvents resolves NAME/terms/.
func (m *Machine) pmuEvents(spec *Spec) ([]*Event, error) {
	if p, ok := m.pmu(spec.Name); ok {
		return m.onEach([]pmu{p}, spec)
	}
	if cores := m.cores(); spec.Name == "cpu" {
		if len(cores) == 0 {
			return nil, spec.Errorf("this machine has no hardware counters; cpu-clock samples by time")
		}
		return m.onEach(cores, spec)
	}
	// One name stands for the numbered instances of a device.
	instances := slices.DeleteFunc(m.pmus(), func(p pmu) bool {
		family := strings.TrimSuffix(strings.TrimRight(p.name, "0123456789"), "_")
		return family != spec.Name && family != "uncore_"+spec.Name
	})
	if len(instances) > 0 {
		return m.onEach(instances, spec)
	}
	if hint := suggest(spec.Name, m.names(".")); hint != "" {
		return nil, spec.Errorf("unknown PMU %q; %s", spec.Name, hint)
	}
	return m.named(spec)
}

// onEach returns one event for each PMU, set up by first and the spec's terms.
func (m *Machine) onEach(pmus []pmu, spec *Spec, first ...Term) ([]*Event, error) {
	hybrid := len(m.cores()) > 1
	var events []*Event
	for _, p := range pmus {
		terms := slices.Concat(first, spec.Terms)
		attr := format.Attr{Type: p.kind}
		if p.core {
			attr.Flags = format.FlagExcludeGuest
		}
		e := newEvent(spec.Text, attr, spec)
		if len(pmus) > 1 {
			e.Name = fmt.Sprintf("%s/%s/%s", p.name, joinTerms(terms), spec.Modifiers)
		}
		if e.CPUs = p.cpus; p.core && hybrid {
			e.Core = p.name
		}
		for _, term := range terms {
			if err := m.applyPMUTerm(e, p, term); err != nil {
				return nil, err
			}
		}
		events = append(events, e)
	}
	return events, nil
}

func joinTerms(terms []Term) string {
	words := make([]string, len(terms))
	for i, term := range terms {
		if words[i] = term.Name; term.HasValue {
			words[i] += "=" + term.Value
		}
	}
	return strings.Join(words, ",")
}

func (m *Machine) applyPMUTerm(e *Event, p pmu, term Term) error {
	if g, ok := findGeneric(term.Name); ok && p.core && g.kind != format.TypeSoftware {
		if e.Config = g.config; g.kind != format.TypeRaw {
			if e.Type = g.kind; e.Core != "" {
				e.Config |= uint64(p.kind) << 32
			}
		}
		return nil
	}
	definition, isEvent := m.read(p.name, "events", term.Name)
	if !isEvent {
		return m.applyField(e, p, term)
	}
	for part := range strings.SplitSeq(definition, ",") {
		inner := Term{offset: term.offset}
		inner.Name, inner.Value, inner.HasValue = strings.Cut(part, "=")
		// A question mark stands for a value that the user has to give.
		if e.Spec.hasTerm(inner.Name) {
			continue
		}
		if err := m.applyField(e, p, inner); err != nil {
			return err
		}
	}
	return nil
}

func (m *Machine) applyField(e *Event, p pmu, term Term) error {
	if known, err := e.applyTerm(term); known {
		return err
	}
	layout, ok := m.read(p.name, "format", term.Name)
	if !ok {
		return e.Spec.unknownTerm(term, slices.Concat(m.names(p.name, "format"), m.names(p.name, "events")))
	}
	value, err := e.Spec.number(term)
	if err != nil {
		return err
	}
	if err := e.scatter(layout, value); err != nil {
		return e.Spec.TermErrorf(term, "%s: %w", term.Name, err)
	}
	return nil
}

// scatter spreads value over the bits that a layout such as
// "config:0-7,32-35" names, lowest first.
func (e *Event) scatter(layout string, value uint64) error {
	name, list, _ := strings.Cut(layout, ":")
	field := e.configField(name)
	bits, err := text.ParseNumbers(list)
	if field == nil || err != nil {
		return errors.New("the kernel describes it as " + layout + ", which gperf cannot read")
	}
	if value>>len(bits) != 0 {
		return fmt.Errorf("the largest value is %#x", uint64(1)<<len(bits)-1)
	}
	for i, bit := range bits {
		*field = *field&^(1<<bit) | value>>i&1<<bit
	}
	return nil
}
