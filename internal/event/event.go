package event

import (
	"math"
	"slices"
	"strings"

	"gperf/format"
	"gperf/internal/text"
	"gperf/internal/tracefs"
)

// Event is one attr to record.
type Event struct {
	// Event is how a recording describes it.
	format.Event
	// Spec is what the user wrote. It is never nil.
	Spec *Spec
	// Tracepoint goes into the recording's tracing data. It may be made up.
	Tracepoint *tracefs.Tracepoint
	// CPUs are the only ones that the event works on; nil means all.
	CPUs []int
	// Core names the PMU of a hybrid processor that this copy of the event is
	// for. Each PMU has its own copy of a group.
	Core string
	// CallGraph is what the event's terms ask for. After Sampling.Apply it is
	// what the event gets, and never auto.
	CallGraph CallGraph

	inherit *bool
}

// New returns an event with attr, changed as the spec's modifiers and terms
// say. It skips BPF terms. The spec is nil for an event that gperf adds itself.
func New(name string, attr format.Attr, spec *Spec) (*Event, error) {
	e := newEvent(name, attr, spec)
	for _, term := range e.Spec.Terms {
		if known, err := e.applyTerm(term); err != nil {
			return nil, err
		} else if !known {
			return nil, e.Spec.unknownTerm(term, nil)
		}
	}
	return e, nil
}

// FromTracepoint is New for a tracepoint, which may be a probe's or made up.
func FromTracepoint(tracepoint tracefs.Tracepoint, spec *Spec) (*Event, error) {
	e, err := New(tracepoint.String(), format.Attr{Type: format.TypeTracepoint, Config: tracepoint.ID}, spec)
	if err == nil {
		e.Tracepoint = &tracepoint
	}
	return e, err
}

func newEvent(name string, attr format.Attr, spec *Spec) *Event {
	if spec == nil {
		spec = &Spec{Text: name, Index: math.MaxInt}
	}
	e := &Event{Event: format.Event{Attr: attr, Name: name}, Spec: spec}
	e.applyModifiers()
	return e
}

// ModesChosen reports whether the user said which of user and kernel mode to
// count. If not, gperf takes what it is permitted.
func (e *Event) ModesChosen() bool { return strings.ContainsAny(e.Spec.Modifiers, "ukh") }

// MostPrecise reports whether the event wants whatever precision is on offer.
func (e *Event) MostPrecise() bool { return strings.Contains(e.Spec.Modifiers, "P") }

// Traced reports whether the event marks things that happen, which can be
// millions a second, as opposed to a quantity that is sampled at some rate.
func (e *Event) Traced() bool {
	return e.Type == format.TypeTracepoint || e.Type == format.TypeBreakpoint ||
		e.Type == format.TypeSoftware && e.Config == format.SoftwareBPFOutput
}

// RestrictToUser leaves the kernel out, and says so in the name.
func (e *Event) RestrictToUser() {
	e.Flags |= format.FlagExcludeKernel | format.FlagExcludeHV
	if e.Spec.hasTerm("name") {
		return
	}
	if e.Spec.Modifiers == "" && !strings.HasSuffix(e.Name, "/") || !strings.HasSuffix(e.Name, e.Spec.Modifiers) {
		e.Name += ":"
	}
	e.Name += "u"
}

// CountOnlyIn makes the event count in one mode, "u" or "k", whatever its
// modifiers said. Its name stays as it is.
func (e *Event) CountOnlyIn(mode string) {
	e.Spec.Modifiers = strings.NewReplacer("u", "", "k", "", "h", "").Replace(e.Spec.Modifiers) + mode
	e.applyModes()
}

func (s *Spec) hasTerm(name string) bool {
	return slices.ContainsFunc(s.Terms, func(term Term) bool { return term.Name == name })
}

// applyModes follows the modifiers that say where to count.
func (e *Event) applyModes() {
	letters := e.Spec.Modifiers
	// Naming one of a set excludes the others.
	only := func(set string, excludes ...format.AttrFlags) {
		for i, exclude := range excludes {
			if strings.ContainsAny(letters, set) {
				e.Flags |= exclude
			}
			if strings.IndexByte(letters, set[i]) >= 0 {
				e.Flags &^= exclude
			}
		}
	}
	only("ukh", format.FlagExcludeUser, format.FlagExcludeKernel, format.FlagExcludeHV)
	only("HG", format.FlagExcludeHost, format.FlagExcludeGuest)
}

func (e *Event) applyModifiers() {
	e.applyModes()
	for _, letter := range e.Spec.Modifiers {
		switch letter {
		case 'p':
			e.SetPrecise(min(e.Precise()+1, 3))
		case 'P':
			e.SetPrecise(3)
		case 'I':
			e.Flags |= format.FlagExcludeIdle
		case 'D':
			e.Flags |= format.FlagPinned
		case 'e':
			e.Flags |= format.FlagExclusive
		case 'S':
			e.SampleType |= format.SampleRead
		}
	}
}

var commonTerms = []string{
	"name", "period", "freq", "call-graph", "stack-size", "max-stack", "branch_type", "inherit", "no-inherit",
	"config", "config1", "config2", "config3",
}

// applyTerm handles the terms that every event takes.
func (e *Event) applyTerm(term Term) (known bool, err error) {
	switch term.Name {
	case "name":
		if e.Name = term.Value; e.Name == "" {
			return true, e.Spec.TermErrorf(term, "name needs a value")
		}
	case "call-graph":
		size := e.CallGraph.StackSize
		if err = e.CallGraph.Set(term.Value); size != 0 {
			e.CallGraph.StackSize = size
		}
	case "stack-size":
		e.CallGraph.StackSize, err = parseStackSize(term.Value)
	case "branch_type":
		e.BranchType, err = ParseBranchFilter(term.Value)
	default:
		if !slices.Contains(commonTerms, term.Name) {
			return term.IsBPF() && !e.Spec.Builtin(), nil
		}
		return true, e.applyNumber(term)
	}
	if err != nil {
		return true, e.Spec.TermErrorf(term, "%w", err)
	}
	return true, nil
}

func (e *Event) applyNumber(term Term) error {
	value, err := e.Spec.number(term)
	if err != nil {
		return err
	}
	switch term.Name {
	case "period", "freq":
		if value == 0 || value > math.MaxInt64 {
			return e.Spec.TermErrorf(term, "%s must be positive", term.Name)
		}
		if e.Period, e.Flags = value, e.Flags&^format.FlagFreq; term.Name == "freq" {
			e.Flags |= format.FlagFreq
		}
	case "max-stack":
		if value == 0 || value > math.MaxUint16 {
			return e.Spec.TermErrorf(term, "max-stack must be from 1 to %d", math.MaxUint16)
		}
		e.MaxStack = uint16(value)
	case "inherit", "no-inherit":
		e.inherit = new((value != 0) == (term.Name == "inherit"))
	default:
		*e.configField(term.Name) = value
	}
	return nil
}

// configField returns the field that sysfs calls name, or nil.
func (e *Event) configField(name string) *uint64 {
	return map[string]*uint64{"config": &e.Config, "config1": &e.Config1, "config2": &e.Config2, "config3": &e.Config3, "config4": &e.Config4}[name]
}

func (s *Spec) unknownTerm(term Term, more []string) error {
	known := slices.Concat(more, commonTerms)
	if hint := suggest(term.Name, known); hint != "" {
		return s.TermErrorf(term, "unknown term %q; %s", term.Name, hint)
	}
	return s.TermErrorf(term, "unknown term %q; this event takes %s", term.Name, strings.Join(known, ", "))
}

// suggest returns a question that offers the names near name, or "".
func suggest(name string, known []string) string {
	near := text.Near(name, slices.Values(known), 3)
	if len(near) == 0 {
		return ""
	}
	return "did you mean " + strings.Join(near, " or ") + "?"
}
