package event

import (
	"strconv"
	"strings"

	"gperf/format"
)

// generic is an event that needs no description from sysfs.
type generic struct {
	name   string
	kind   format.EventType
	config uint64
}

func generics() []generic {
	var all []generic
	add := func(kind format.EventType, config uint64) bool {
		name := format.GenericEventName(kind, config)
		if name != "" {
			all = append(all, generic{name, kind, config})
		}
		return name != ""
	}
	for _, kind := range []format.EventType{format.TypeHardware, format.TypeSoftware} {
		for config := uint64(0); add(kind, config); config++ {
		}
	}
	for cache := uint64(0); format.GenericEventName(format.TypeCache, cache) != ""; cache++ {
		for operation := range uint64(3) {
			add(format.TypeCache, cache|operation<<8)
			add(format.TypeCache, cache|operation<<8|1<<16)
		}
	}
	return all
}

// aliases maps perf's other spellings to the names that format gives.
var aliases = map[string]string{
	"cpu-cycles":           "cycles",
	"branch-instructions":  "branches",
	"idle-cycles-frontend": "stalled-cycles-frontend",
	"idle-cycles-backend":  "stalled-cycles-backend",
	"faults":               "page-faults",
	"cs":                   "context-switches",
	"migrations":           "cpu-migrations",
}

// findGeneric looks up one of the kernel's own names, or reads a raw rNNN.
func findGeneric(name string) (generic, bool) {
	for _, g := range generics() {
		if g.name == name || g.name == aliases[name] {
			return g, true
		}
	}
	if digits, ok := strings.CutPrefix(name, "r"); ok {
		if config, err := strconv.ParseUint(strings.TrimPrefix(digits, "0x"), 16, 64); err == nil {
			return generic{name, format.TypeRaw, config}, true
		}
	}
	return generic{}, false
}

// isGeneric doubts a raw event without digits, since a word such as "red" may
// as well be a tracepoint system or a PMU.
func isGeneric(name string) bool {
	g, ok := findGeneric(name)
	return ok && (g.kind != format.TypeRaw || strings.ContainsAny(name, "0123456789"))
}
