// Package event turns the text of -e into perf_event attributes, and knows
// what this machine offers.
//
// It works in three steps. Parse splits the text into Specs without asking
// the kernel anything. Machine.Resolve turns the Specs that name the kernel's
// own events into Events; those that need a probe or a BPF program are left to
// their owners, who build Events with New or FromTracepoint. Last,
// Sampling.Apply sets the rate and the fields of each Event's samples.
package event

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Kind says which form of the -e grammar a Spec has.
type Kind int

// The forms of the grammar, with the parts that go to Spec.Name and Spec.Point.
const (
	Named      Kind = iota // NAME: cycles, L1-dcache-loads, r1a8 or a PMU's own name
	Tracepoint             // NAME:POINT, either of which may be a shell pattern
	PMU                    // NAME/terms/
	Breakpoint             // mem:NAME:POINT, where NAME is ADDR[/LEN] and POINT the access
	BPFObject              // NAME, the path of an object file
	BPFSource              // NAME, the path of a .c file
	BPFOutput              // bpf-output
	Kprobe                 // kprobe:POINT; kretprobe:F reads as kprobe:F%return
	Uprobe                 // uprobe:NAME:POINT; uretprobe likewise
)

// Spec is one event as the user wrote it.
type Spec struct {
	Kind        Kind
	Name, Point string
	Terms       []Term
	// Modifiers are the letters after the last colon, a group's included.
	Modifiers string
	// Group is shared by the members of one {group}, and otherwise nil.
	Group *Group
	// Text is this event's part of the argument.
	Text string

	// Index is the place among all of the command line's events.
	Index int
	// Filter is the --filter that followed: the kernel applies it to a
	// tracepoint, and a BPF program to any other event.
	Filter string
	// Cgroup is the -G entry at the same place, if there was one.
	Cgroup string

	argument string
	offset   int
}

// Group is a set of events that the kernel schedules together.
type Group struct {
	Name string
}

// Term is one NAME or NAME=VALUE between slashes. The Name of a BPF term is
// all that precedes the equals sign: "map:M.value[0,3...5]" or "var:limit".
type Term struct {
	Name, Value string
	HasValue    bool

	offset int
}

// Builtin reports whether Machine.Resolve handles the spec.
func (s *Spec) Builtin() bool { return s.Kind < BPFObject }

// IsBPF reports whether the term configures a BPF object and not an event.
func (t Term) IsBPF() bool {
	return strings.HasPrefix(t.Name, "map:") || strings.HasPrefix(t.Name, "var:")
}

// Errorf returns a *SyntaxError that points at the spec.
func (s *Spec) Errorf(format string, args ...any) error {
	return &SyntaxError{Argument: s.argument, Offset: s.offset, Err: fmt.Errorf(format, args...)}
}

// TermErrorf returns a *SyntaxError that points at one of the spec's terms.
func (s *Spec) TermErrorf(term Term, format string, args ...any) error {
	return &SyntaxError{Argument: s.argument, Offset: term.offset, Err: fmt.Errorf(format, args...)}
}

// number reads a term's value as C would; a term without one means 1.
func (s *Spec) number(term Term) (uint64, error) {
	if !term.HasValue {
		return 1, nil
	}
	value, err := strconv.ParseUint(term.Value, 0, 64)
	if err != nil {
		return 0, s.TermErrorf(term, "%s needs a number, not %q", term.Name, term.Value)
	}
	return value, nil
}

// SyntaxError is a mistake at a known place in an -e argument.
type SyntaxError struct {
	Argument string
	Offset   int // in bytes
	Err      error
}

// Error gives the cause, then the argument with a caret under the place.
func (e *SyntaxError) Error() string {
	if e.Argument == "" {
		return e.Err.Error()
	}
	column := utf8.RuneCountInString(e.Argument[:e.Offset])
	return fmt.Sprintf("%v\n  -e %s\n     %s^", e.Err, e.Argument, strings.Repeat(" ", column))
}

func (e *SyntaxError) Unwrap() error { return e.Err }
