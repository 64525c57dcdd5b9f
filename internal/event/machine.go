package event

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"gperf/format"
	"gperf/internal/text"
	"gperf/internal/tracefs"
)

// Machine describes the events that a kernel offers. Tests make one up.
type Machine struct {
	// PMUs is /sys/bus/event_source/devices.
	PMUs fs.FS
	// Tracefs is called only when tracepoints are needed.
	Tracefs func() (tracefs.FS, error)
	// Try reports whether the kernel would let this process sample itself with
	// attr on that CPU.
	Try func(attr format.Attr, cpu int) error
}

// pmu is one source of events in sysfs.
type pmu struct {
	name string
	kind format.EventType
	// cpus are the only CPUs that the PMU works on; nil means all.
	cpus []int
	// core marks the counters of a CPU, as opposed to those of a device.
	core bool
}

func (m *Machine) read(elem ...string) (string, bool) {
	data, err := fs.ReadFile(m.PMUs, path.Join(elem...))
	return strings.TrimSpace(string(data)), err == nil
}

func (m *Machine) names(elem ...string) []string {
	entries, _ := fs.ReadDir(m.PMUs, path.Join(elem...))
	var names []string
	for _, entry := range entries {
		// Files such as NAME.scale and NAME.unit describe the event NAME.
		if len(elem) == 1 || !strings.Contains(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names
}

func (m *Machine) pmu(name string) (pmu, bool) {
	number, _ := m.read(name, "type")
	kind, err := strconv.ParseUint(number, 10, 32)
	if err != nil {
		return pmu{}, false
	}
	p := pmu{name: name, kind: format.EventType(kind), core: name == "cpu"}
	if list, ok := m.read(name, "cpus"); ok {
		p.core = true
		// A PMU whose CPUs are all offline has an empty list.
		cpus, _ := text.ParseNumbers(list)
		p.cpus = append([]int{}, cpus...)
	} else if list, ok := m.read(name, "cpumask"); ok {
		p.cpus, _ = text.ParseNumbers(list)
	}
	return p, true
}

func (m *Machine) pmus() []pmu {
	var all []pmu
	for _, name := range m.names(".") {
		if p, ok := m.pmu(name); ok {
			all = append(all, p)
		}
	}
	return all
}

// PMUTypes returns the name behind each value of an attr's type.
func (m *Machine) PMUTypes() []format.PMU {
	var types []format.PMU
	for _, p := range m.pmus() {
		types = append(types, format.PMU{Type: p.kind, Name: p.name})
	}
	return types
}

// cores returns the PMUs of the CPUs: none in most virtual machines, and
// several on a hybrid processor, the one with the lowest CPU first.
func (m *Machine) cores() []pmu {
	cores := slices.DeleteFunc(m.pmus(), func(p pmu) bool { return !p.core || p.cpus != nil && len(p.cpus) == 0 })
	slices.SortStableFunc(cores, func(a, b pmu) int { return slices.Compare(a.cpus, b.cpus) })
	return cores
}
