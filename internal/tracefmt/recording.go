package tracefmt

import "gperf/format"

// ParseAll compiles the formats that a recording stores, by tracepoint ID. It
// leaves out those that are damaged, and data may be nil.
func ParseAll(data *format.TracingData, bigEndian bool) map[uint64]*Event {
	if data == nil {
		return nil
	}
	machine := Machine{BigEndian: bigEndian, LongSize: int(data.LongSize), Strings: ParseStrings(string(data.PrintkFormats))}
	events := map[uint64]*Event{}
	for id, tracepoint := range data.Tracepoints() {
		if event, err := Parse(string(tracepoint.Format), machine); err == nil {
			events[id] = event
		}
	}
	return events
}
