package trace

import (
	"strings"

	"gperf/internal/event"
	"gperf/internal/syscalls"
)

// Filter chooses among system calls. The zero value keeps them all.
type Filter struct {
	Calls syscalls.Selection
	// MinDuration is in nanoseconds.
	MinDuration  uint64
	FailuresOnly bool
	// NoCalls leaves system calls out altogether.
	NoCalls bool
}

// judgesAtExit reports whether a call's fate is unknown until it returns.
func (f *Filter) judgesAtExit() bool { return f.MinDuration > 0 || f.FailuresOnly }

// keeps is the BPF program's test, for calls that come from a file.
func (f *Filter) keeps(call *syscalls.Call, tables *syscalls.Tables) bool {
	return !f.NoCalls && call.Duration >= f.MinDuration && (!f.FailuresOnly || call.Errno() != 0) &&
		f.Calls.Has(tables.Of(call.ABI).Syscall(call.Number))
}

// Choice says what a trace shows.
type Choice struct {
	Filter
	// Events are the tracepoints, probes and BPF objects.
	Events []*event.Spec

	tables *syscalls.Tables
}

// ParseChoice reads the arguments of -e, which mix system calls and events.
// As in perf trace, naming only events leaves the system calls out.
func ParseChoice(arguments []string) (Choice, error) {
	choice := Choice{tables: syscalls.NewTables()}
	var events []string
	anyCalls := false
	for _, argument := range arguments {
		var calls []string
		for items := strings.Split(strings.TrimPrefix(argument, "trace="), ","); len(items) > 0; {
			n := 1 + strings.Count(event.LeadingFile(strings.TrimSpace(strings.Join(items, ","))), ",")
			if item := strings.TrimSpace(items[0]); n > 1 || strings.ContainsAny(item, ":/{.-") {
				n = eventLength(items, n)
				events = append(events, strings.Join(items[:n], ","))
			} else {
				calls = append(calls, item)
			}
			items = items[n:]
		}
		if len(calls) > 0 {
			anyCalls = true
			if err := choice.Calls.Add(choice.tables, calls); err != nil {
				return choice, err
			}
		}
	}
	choice.NoCalls = len(events) > 0 && !anyCalls
	var err error
	choice.Events, err = event.Parse(events...)
	return choice, err
}

// eventLength returns how many items make up the first event, whose terms,
// path or group may hold commas. It is no less than least.
func eventLength(items []string, least int) int {
	for n := least; n < len(items); n++ {
		if _, err := event.Parse(strings.Join(items[:n], ",")); err == nil {
			return n
		}
	}
	return len(items)
}
