package facts

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"gperf/format"
	"gperf/internal/render/calltree"
	"gperf/internal/text"
)

// WriteStats reads the rest of a recording and counts its records by type and
// its samples by event, as perf report --stats does. If the recording ends in
// damage, it writes the counts so far and then returns that error.
func WriteStats(w io.Writer, reader *format.Reader) error {
	var (
		total   uint64
		byType  = map[format.RecordType]uint64{}
		byEvent = map[int]uint64{}
		head    format.SampleHead
		record  format.Record
		readErr error
	)
	for record, readErr = reader.Next(); readErr == nil; record, readErr = reader.Next() {
		total++
		byType[record.Type]++
		if record.Type == format.RecordSample && reader.Layout().DecodeSampleHead(record, &head) == nil {
			byEvent[head.Event.Index]++
		}
	}
	var out bytes.Buffer
	fmt.Fprintf(&out, "\nAggregated stats:\n%16s events: %10d\n", "TOTAL", total)
	for _, kind := range slices.Sorted(maps.Keys(byType)) {
		fmt.Fprintf(&out, "%16s events: %10d  (%4.1f%%)\n", kind, byType[kind], calltree.Percent(byType[kind], total))
	}
	for _, event := range reader.Layout().Events {
		if count := byEvent[event.Index]; count > 0 {
			fmt.Fprintf(&out, "%s stats:\n%16s events: %10d\n", text.Safe(event.Name), format.RecordSample, count)
		}
	}
	if _, err := w.Write(out.Bytes()); err != nil || errors.Is(readErr, io.EOF) {
		return err
	}
	return readErr
}
