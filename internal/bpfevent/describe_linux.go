package bpfevent

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"

	"gperf/bpfloader"
	"gperf/internal/event"
	"gperf/internal/text"
	"gperf/probe"
)

// Describe prints the plan: the kernel's own events, which are given, and the
// programs with their sites, events and maps.
func (s *Sources) Describe(w io.Writer, builtin []*event.Event) {
	line := func(depth int, format string, args ...any) {
		fmt.Fprintf(w, "%s%s\n", strings.Repeat("  ", depth), text.Safe(fmt.Sprintf(format, args...)))
	}
	sites := func(depth int, sites []probe.Site) {
		for _, site := range sites {
			where := site.String()
			if site.Path != "" {
				where += " at offset 0x" + strconv.FormatUint(site.FileOffset, 16)
			}
			for _, fetch := range site.Fetches {
				where += " " + fetch.String()
			}
			line(depth, "site %s", where)
		}
	}
	for _, e := range builtin {
		line(0, "event %s", e.Name)
	}
	for _, o := range s.objects {
		line(0, "object %s", o.Name)
		for _, program := range o.Programs {
			line(1, "program %s, section %q%s", program.Name, program.Text, role(program))
			for _, e := range o.Events {
				if e.Program == program {
					line(2, "event %s", e)
					sites(3, e.Sites)
				}
			}
		}
		for _, m := range o.Maps() {
			line(1, "map %s: %v, %s", m.Name, m.Type, shape(m))
			if slices.ContainsFunc(o.Outputs, func(output bpfloader.Output) bool { return output.Map == m.Name }) {
				line(2, "event %s (bpf-output)", m.Name)
			}
			for _, binding := range o.Bindings {
				if binding.Map == m.Name {
					line(2, "holds event %s", binding.Event)
				}
			}
		}
	}
	for _, p := range s.probes {
		line(0, "event %s", p.name)
		sites(1, p.sites)
	}
	for _, spec := range s.outputs {
		line(0, "event %s", spec.Text)
	}
}

func role(program *bpfloader.Program) string {
	switch {
	case program.Detached:
		return ": loaded for tail calls, not attached"
	case program.Kind == bpfloader.Sampler:
		return ": filters the sampled events"
	case program.Kind != bpfloader.Probe && program.Kind != bpfloader.Tracepoint:
		return ": records through its output maps"
	}
	return ""
}

func shape(m bpfloader.Map) string {
	if m.Type == ebpf.PerfEventArray {
		return "an entry for each CPU"
	}
	if m.Type == ebpf.RingBuf {
		return fmt.Sprintf("%d bytes", m.MaxEntries)
	}
	return fmt.Sprintf("%d-byte keys, %d-byte values, %d entries", m.KeySize, m.ValueSize, m.MaxEntries)
}
