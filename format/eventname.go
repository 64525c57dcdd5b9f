package format

import (
	"fmt"
	"strings"
)

// GenericEventName returns perf's name for a hardware, software or cache
// event, or "" if the config has none. The top half of a hardware or cache
// config, which selects the PMU on hybrid CPUs, is ignored.
func GenericEventName(kind EventType, config uint64) string {
	switch kind {
	case TypeHardware:
		return nth(config&0xffffffff, "cycles", "instructions", "cache-references", "cache-misses", "branches",
			"branch-misses", "bus-cycles", "stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles")
	case TypeSoftware:
		return nth(config, "cpu-clock", "task-clock", "page-faults", "context-switches", "cpu-migrations", "minor-faults",
			"major-faults", "alignment-faults", "emulation-faults", "dummy", "bpf-output", "cgroup-switches")
	case TypeCache:
		cache := nth(config&0xff, "L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node")
		operation := config >> 8 & 0xff
		what := nth(config>>16&0xffff,
			nth(operation, "loads", "stores", "prefetches"),
			nth(operation, "load-misses", "store-misses", "prefetch-misses"))
		if cache != "" && what != "" {
			return cache + "-" + what
		}
	}
	return ""
}

func nth(n uint64, names ...string) string {
	if n >= uint64(len(names)) {
		return ""
	}
	return names[n]
}

// nameFromAttr names an event that its recording leaves nameless, as perf
// would.
func nameFromAttr(a *Attr) string {
	name := GenericEventName(a.Type, a.Config)
	switch {
	case name != "":
	case a.Type == TypeTracepoint:
		return fmt.Sprintf("tracepoint-%d", a.Config)
	case a.Type == TypeRaw:
		name = fmt.Sprintf("raw %#x", a.Config)
	case a.Type == TypeBreakpoint:
		name = fmt.Sprintf("mem:%#x", a.Config1)
	default:
		name = fmt.Sprintf("pmu-%d/config=%#x/", a.Type, a.Config)
	}
	if suffix := modifiers(a); suffix != "" {
		return name + ":" + suffix
	}
	return name
}

func modifiers(a *Attr) string {
	var letters string
	unless := func(excluded AttrFlags, letter string) {
		if !a.Has(excluded) {
			letters += letter
		}
	}
	if a.Has(FlagExcludeKernel | FlagExcludeUser | FlagExcludeHV) {
		unless(FlagExcludeKernel, "k")
		unless(FlagExcludeUser, "u")
		unless(FlagExcludeHV, "h")
	}
	letters += strings.Repeat("p", a.Precise())
	// perf excludes guests from a bare event, and includes them once it has
	// a modifier. Only a departure from that is spelled out.
	if a.Has(FlagExcludeHost) || a.Has(FlagExcludeGuest) == (letters != "") {
		unless(FlagExcludeHost, "H")
		unless(FlagExcludeGuest, "G")
	}
	return letters
}
