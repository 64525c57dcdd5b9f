// Package facts writes what a recording says without being replayed: its header
// and its counts of records.
package facts

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"time"

	"gperf/format"
	"gperf/internal/event"
	"gperf/internal/text"
)

// WriteHeader writes what a recording says about itself, as perf report
// --header-only does.
func WriteHeader(w io.Writer, reader *format.Reader) error {
	var out bytes.Buffer
	line := func(label, value string, args ...any) {
		fmt.Fprintf(&out, "# %s\n", text.Safe(label+fmt.Sprintf(value, args...)))
	}
	optional := func(label, value string) {
		if value != "" {
			line(label, "%s", value)
		}
	}
	f, events := &reader.Features, reader.Layout().Events
	line("========", "")
	if f.Clock.WallNS != 0 && f.FirstSample != 0 {
		line("captured on    : ", "%s", time.Unix(0, int64(f.Clock.WallNS+f.FirstSample-f.Clock.ClockNS)).Format(time.ANSIC))
	}
	optional("hostname : ", f.Hostname)
	optional("os release : ", f.OSRelease)
	optional("perf version : ", f.Version)
	optional("arch : ", f.Arch)
	if f.CPUsAvailable != 0 {
		line("nrcpus online : ", "%d", f.CPUsOnline)
		line("nrcpus avail : ", "%d", f.CPUsAvailable)
	}
	optional("cpudesc : ", f.CPUDesc)
	optional("cpuid : ", f.CPUID)
	if f.TotalMemoryKB != 0 {
		line("total memory : ", "%d kB", f.TotalMemoryKB)
	}
	optional("cmdline : ", strings.Join(f.Cmdline, " "))
	for _, e := range events {
		line("event : ", "name = %s, %s", e.Name, strings.ReplaceAll(event.Describe(&e.Attr), ": ", " = "))
	}
	var pmus []string
	for _, pmu := range f.PMUs {
		pmus = append(pmus, fmt.Sprintf("%s = %d", pmu.Name, pmu.Type))
	}
	optional("pmu mappings: ", strings.Join(pmus, ", "))
	for _, group := range f.Groups {
		first := min(uint64(group.Leader), uint64(len(events)))
		var members []string
		for _, member := range events[first:min(first+uint64(group.Members), uint64(len(events)))] {
			members = append(members, member.Name)
		}
		line("group: ", "%s{%s}", strings.TrimPrefix(group.Name, "{anon_group}"), strings.Join(members, ","))
	}
	if f.BranchStack {
		line("contains samples with branch stack", "")
	}
	if f.LastSample != 0 {
		line("time of first sample : ", "%d.%06d", f.FirstSample/1e9, f.FirstSample%1e9/1e3)
		line("time of last sample : ", "%d.%06d", f.LastSample/1e9, f.LastSample%1e9/1e3)
		line("sample duration : ", "%10.3f ms", float64(f.LastSample-f.FirstSample)/1e6)
	}
	for _, program := range f.BPFPrograms {
		line("bpf_prog_info ", "%d: bpf_prog_%x_%s", program.ID, program.Tag, program.Name)
	}
	if f.Compression.Method != 0 {
		line("compressed : ", "Zstd, level = %d, ratio = %d", f.Compression.Level, f.Compression.Ratio)
	}
	if names := f.Other[format.FeatureNames]; names != nil {
		line("stored symbol names : ", "%s", text.Size(int64(len(names))))
	}
	line("========", "")
	_, err := w.Write(out.Bytes())
	return err
}
