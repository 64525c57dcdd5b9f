package probe

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gperf/internal/tracefs"
)

// Event is a lasting probe: a tracepoint that every tracer on the machine sees.
type Event struct {
	Group, Name string
	// Definitions holds a line of kprobe_events or uprobe_events for each site.
	Definitions []string
	// User is set for a uprobe.
	User bool
}

// String returns the event's name as -e spells it.
func (e Event) String() string { return e.Group + ":" + e.Name }

func (e Event) file() string {
	if e.User {
		return "uprobe_events"
	}
	return "kprobe_events"
}

func (s Site) kind() (name string, absent Code) {
	if s.Path != "" {
		return "uprobe", ErrNoUprobes
	}
	return "kprobe", ErrNoKprobes
}

func (s Site) qualifiedName() string {
	if s.Module != "" {
		return s.Module + ":" + s.Function
	}
	return s.Function
}

func (s Site) hiddenAddress() error {
	return &Error{Probe: s.String(), Err: ErrHiddenAddress, Detail: "several functions have that name, and only addresses tell them apart"}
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

func existsError(probe string, event Event, forceHint string) error {
	return &Error{Probe: probe, Err: ErrExists,
		Detail: fmt.Sprintf("%s; delete it with 'gperf probe --del %[1]s', choose another name, or %s", event, forceHint)}
}

// CheckUnused returns ErrExists, in an [*Error], if a lasting probe that this
// process can see has that name.
func CheckUnused(group, name string) error {
	events, _ := List()
	for _, event := range events {
		if event.Group == group && event.Name == name {
			return existsError(name, event, "put force=yes; before it")
		}
	}
	return nil
}

// Add creates the plan's events, which last until [Delete]. On failure none is
// left. Optional sites that the kernel refuses are passed to skipped.
func (p Plan) Add(skipped func(error)) (added []Event, err error) {
	dir, err := tracefs.Open()
	if err != nil {
		return nil, &Error{Probe: p.Events[0].String(), Err: err}
	}
	var refusals []error
	for i, event := range p.Events {
		created := event
		created.Definitions = nil
		for j, site := range p.Sites[i] {
			if err = site.add(dir, event); err == nil {
				created.Definitions = append(created.Definitions, event.Definitions[j])
			} else if site.Optional && IsRefusal(err) {
				refusals, err = append(refusals, err), nil
			} else {
				break
			}
		}
		if len(created.Definitions) > 0 {
			added = append(added, created)
		}
		if err != nil {
			for _, event := range added {
				err = errors.Join(err, Delete(event))
			}
			return nil, err
		}
	}
	if len(added) == 0 {
		return nil, refusals[0]
	}
	for _, refusal := range refusals {
		skipped(refusal)
	}
	return added, nil
}

func (s Site) add(dir tracefs.FS, event Event) error {
	if s.byAddress && s.Address == 0 {
		return s.hiddenAddress()
	}
	path := s.Path
	// The kernel splits the line at spaces and ends it at #, but only opens the
	// path once.
	if strings.ContainsAny(path, " \t\n#") {
		file, err := os.Open(path)
		if err != nil {
			return &Error{Probe: s.String(), Err: err}
		}
		defer file.Close()
		path = fmt.Sprintf("/proc/self/fd/%d", file.Fd())
	}
	_, absent := s.kind()
	if err := command(dir, event, s.definition(event, path), absent); err != nil {
		return &Error{Probe: s.String(), Err: err}
	}
	return nil
}

func command(dir tracefs.FS, event Event, line string, absent Code) error {
	// Without O_APPEND, opening for writing would delete everybody's probes.
	file, err := os.OpenFile(dir.Path(event.file()), os.O_WRONLY|os.O_APPEND, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return absent
	}
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(line + "\n")
	return err
}

// Delete removes a lasting probe. The error matches EBUSY while it is in use.
func Delete(event Event) error {
	dir, err := tracefs.Open()
	if err == nil {
		err = command(dir, event, "-:"+event.Group+"/"+event.Name, ErrNoProbe)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = ErrNoProbe
	}
	if err != nil {
		return &Error{Probe: event.String(), Err: err}
	}
	return nil
}

// List returns the machine's lasting kprobes and uprobes.
func List() ([]Event, error) {
	dir, err := tracefs.Open()
	if err != nil {
		return nil, &Error{Probe: "*", Err: err}
	}
	var events []Event
	for _, kind := range []Event{{}, {User: true}} {
		lines, err := os.ReadFile(dir.Path(kind.file()))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, &Error{Probe: "*", Err: err}
		}
		events = append(events, parseEvents(string(lines), kind.User)...)
	}
	return events, nil
}

func parseEvents(lines string, user bool) []Event {
	var events []Event
	for line := range strings.Lines(lines) {
		head, _, _ := strings.Cut(line, " ")
		_, full, _ := strings.Cut(head, ":")
		group, name, found := strings.Cut(full, "/")
		if !found {
			continue
		}
		i := slices.IndexFunc(events, func(e Event) bool { return e.Group == group && e.Name == name })
		if i < 0 {
			i, events = len(events), append(events, Event{Group: group, Name: name, User: user})
		}
		events[i].Definitions = append(events[i].Definitions, strings.TrimSpace(line))
	}
	return events
}

// Matches reports whether the event fits "[GROUP:]NAME", where both are shell patterns.
func (e Event) Matches(pattern string) bool {
	group, name, grouped := strings.Cut(pattern, ":")
	if !grouped {
		group, name = "*", pattern
	}
	return matches(group, e.Group) && matches(name, e.Name)
}
