package probe

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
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
