// Package tracefs reads the kernel's tracing file system: which tracepoints
// exist, their ids and the text that describes their fields.
package tracefs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
)

// FS is the directory where tracefs is mounted. Tests may point it at a
// made-up tree.
type FS string

// Tracepoint describes one trace event, static or created by a probe.
type Tracepoint struct {
	System, Name string
	// ID is the config of a PERF_TYPE_TRACEPOINT attr.
	ID uint64
	// Format is the text of the event's format file.
	Format string
}

// String returns the tracepoint's name as -e spells it.
func (t Tracepoint) String() string { return t.System + ":" + t.Name }

// Path returns the path of a file in tracefs, such as "kprobe_events".
func (t FS) Path(elem ...string) string {
	return filepath.Join(append([]string{string(t)}, elem...)...)
}

// Tracepoint looks one tracepoint up. The error matches fs.ErrNotExist if
// the kernel has none of that name.
func (t FS) Tracepoint(system, name string) (Tracepoint, error) {
	if !isFileName(system) || !isFileName(name) {
		return Tracepoint{}, fmt.Errorf("tracepoint %s:%s: %w", system, name, fs.ErrNotExist)
	}
	text, err := os.ReadFile(t.Path("events", system, name, "format"))
	if errors.Is(err, fs.ErrPermission) {
		return Tracepoint{}, t.explain(err)
	}
	if err != nil {
		// Control files such as events/sched/enable give ENOTDIR.
		return Tracepoint{}, fmt.Errorf("tracepoint %s:%s: %w", system, name, fs.ErrNotExist)
	}
	_, rest, _ := strings.Cut(string(text), "\nID: ")
	number, _, _ := strings.Cut(rest, "\n")
	id, err := strconv.ParseUint(number, 10, 64)
	if err != nil {
		return Tracepoint{}, fmt.Errorf("the format of tracepoint %s:%s has no ID line", system, name)
	}
	return Tracepoint{System: system, Name: name, ID: id, Format: string(text)}, nil
}

func isFileName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.Contains(name, "/")
}

// Names returns, sorted, the "system:name" of each tracepoint that perf
// events can use and whose two parts match the shell patterns.
func (t FS) Names(systemPattern, namePattern string) ([]string, error) {
	systems, err := t.subdirs(systemPattern, "events")
	if err != nil {
		return nil, err
	}
	var names []string
	for _, system := range systems {
		events, err := t.subdirs(namePattern, "events", system)
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // probes come and go
			return nil, err
		}
		for _, name := range events {
			// Most of ftrace's own events are closed to perf, and have no id.
			if system == "ftrace" {
				if _, err := os.Stat(t.Path("events", system, name, "id")); err != nil {
					continue
				}
			}
			names = append(names, system+":"+name)
		}
	}
	return names, nil
}

// Glob returns the tracepoints that Names lists.
func (t FS) Glob(systemPattern, namePattern string) ([]Tracepoint, error) {
	names, err := t.Names(systemPattern, namePattern)
	if err != nil {
		return nil, err
	}
	found := make([]Tracepoint, 0, len(names))
	for _, full := range names {
		system, name, _ := strings.Cut(full, ":")
		tracepoint, err := t.Tracepoint(system, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		found = append(found, tracepoint)
	}
	return found, nil
}

func (t FS) subdirs(pattern string, elem ...string) ([]string, error) {
	entries, err := os.ReadDir(t.Path(elem...))
	if err != nil {
		return nil, t.explain(err)
	}
	var names []string
	for _, entry := range entries {
		match, err := path.Match(pattern, entry.Name())
		if err != nil {
			return nil, fmt.Errorf("%q: %w", pattern, err)
		}
		if match && entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

// Headers are the texts that a recording's tracing data holds besides the
// formats of its tracepoints.
type Headers struct {
	Page, Event   string // events/header_page and events/header_event
	PrintkFormats string // the constant strings that events point to
}

// Headers reads the texts that every tracepoint shares.
func (t FS) Headers() (Headers, error) {
	page, err := os.ReadFile(t.Path("events", "header_page"))
	if err != nil {
		return Headers{}, t.explain(err)
	}
	event, err := os.ReadFile(t.Path("events", "header_event"))
	if err != nil {
		return Headers{}, t.explain(err)
	}
	// Lockdown refuses this file, and few events need it.
	printk, _ := os.ReadFile(t.Path("printk_formats"))
	return Headers{Page: string(page), Event: string(event), PrintkFormats: string(printk)}, nil
}

// KprobeMisses returns, for each event name in kprobe_profile, the hits that
// the kernel skipped because another kprobe was running on that CPU. The file
// does not give groups, so events of one name are added up. It is empty on a
// kernel without kprobes.
func (t FS) KprobeMisses() map[string]uint64 {
	text, _ := os.ReadFile(t.Path("kprobe_profile"))
	misses := map[string]uint64{}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) == 3 {
			count, _ := strconv.ParseUint(fields[2], 10, 64)
			misses[fields[0]] += count
		}
	}
	return misses
}

func (t FS) explain(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; tracepoints need root, or after 'sudo mount -o remount,mode=755,gid=%d %s' "+
			"either CAP_PERFMON or 'sudo sysctl kernel.perf_event_paranoid=-1'", err, os.Getgid(), t)
	}
	return err
}
