package event

import "gperf/format"

// Offer is an event that -e takes on this machine.
type Offer struct {
	Name string
	// Kind is hardware, software, cache, pmu or tracepoint.
	Kind string
}

// Offers lists the machine's events. The error says why tracepoints are
// missing from the list, which is otherwise complete.
func (m *Machine) Offers() ([]Offer, error) {
	kinds := map[format.EventType]string{format.TypeHardware: "hardware", format.TypeSoftware: "software", format.TypeCache: "cache"}
	var offers []Offer
	for _, g := range generics() {
		events, _ := m.named(&Spec{Name: g.name, Text: g.name})
		if g.kind == format.TypeSoftware || m.works(events[0]) {
			offers = append(offers, Offer{g.name, kinds[g.kind]})
		}
	}
	for _, p := range m.pmus() {
		for _, name := range m.names(p.name, "events") {
			offers = append(offers, Offer{p.name + "/" + name + "/", "pmu"})
		}
	}
	tracepoints, err := m.tracepointNames()
	for _, name := range tracepoints {
		offers = append(offers, Offer{name, "tracepoint"})
	}
	return offers, err
}
