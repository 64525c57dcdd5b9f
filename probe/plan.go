package probe

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Plan is the lasting events that a probe becomes.
type Plan struct {
	Events []Event
	// Sites holds the sites of each event.
	Sites [][]Site
}

// maxNumberedNames bounds the search for a free NAME_1, NAME_2 and so on.
const maxNumberedNames = 1024

// NewPlan names the events of a resolved probe as perf probe does: one for
// each function unless the probe has a name, in the group "probe" or
// "probe_PROGRAM". A name that one of taken has is an error, unless force is
// set: then it gains a number.
func NewPlan(spec Spec, sites []Site, taken []Event, force bool) (Plan, error) {
	group := "probe"
	if spec.Exec != "" {
		program, _, _ := strings.Cut(filepath.Base(sites[0].Path), ".")
		group = toIdentifier("probe_"+program, maxNameLength)
	}
	baseName := func(site Site) string { return cmp.Or(spec.Name, site.eventName(&spec)) }
	plan := Plan{Sites: groupBy(sites, func(a, b Site) bool {
		return baseName(a) == baseName(b) && slices.Equal(a.Fields(), b.Fields())
	})}
	for _, sites := range plan.Sites {
		event := Event{Group: cmp.Or(spec.Group, group), Name: baseName(sites[0]), User: spec.Exec != ""}
		same := func(other Event) bool { return other.String() == event.String() }
		if !force && slices.ContainsFunc(taken, same) {
			return Plan{}, existsError(spec.Text, event, "pass --force")
		}
		for number := 1; slices.ContainsFunc(taken, same) || slices.ContainsFunc(plan.Events, same); number++ {
			if number == maxNumberedNames {
				return Plan{}, spec.fail(ErrNamesExhausted, "%s", event)
			}
			event.Name = fmt.Sprintf("%s_%d", baseName(sites[0]), number)
		}
		for _, site := range sites {
			event.Definitions = append(event.Definitions, site.definition(event, site.Path))
		}
		plan.Events = append(plan.Events, event)
	}
	return plan, nil
}

// eventName derives an event's name from its function, as perf probe does.
func (s Site) eventName(spec *Spec) string {
	name, _, _ := strings.Cut(s.name, ".")
	if s.Path != "" && !hasCompilerSuffix(s.name, name) {
		name = s.name
	}
	suffix := ""
	switch {
	case s.Return:
		suffix = "__return"
	case spec.Line != 0:
		suffix = fmt.Sprintf("_L%d", spec.Line)
	}
	const roomForNumber = len("_999")
	return toIdentifier(name, maxNameLength-roomForNumber-len(suffix)) + suffix
}

func toIdentifier(name string, length int) string {
	words := strings.FieldsFunc(name, func(r rune) bool { return !identifier.MatchString("_" + string(r)) })
	if name = strings.Join(words, "_"); !identifier.MatchString(name) {
		name = "_" + name
	}
	return name[:min(len(name), length)]
}

// definition returns the site's line for the kernel, with path for a uprobe's file.
func (s Site) definition(event Event, path string) string {
	kind, where := "p", fmt.Sprintf("%s+%d", s.qualifiedName(), s.Offset)
	if s.Return {
		kind = "r"
	}
	if s.Return && s.Path == "" {
		// By default the kernel follows only about ten calls at once, and misses
		// returns as soon as a few tasks sleep in the function.
		kind = "r2048"
	}
	switch {
	case s.Semaphore != 0:
		where = fmt.Sprintf("%s:%#x(%#x)", path, s.FileOffset, s.Semaphore)
	case s.Path != "":
		where = fmt.Sprintf("%s:%#x", path, s.FileOffset)
	case s.byAddress:
		where = fmt.Sprintf("%#x", s.Address)
	}
	line := fmt.Sprintf("%s:%s/%s %s", kind, event.Group, event.Name, where)
	for _, fetch := range s.Fetches {
		line += " " + fetch.String()
	}
	return line
}
