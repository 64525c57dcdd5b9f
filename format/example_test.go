package format_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"

	"gperf/format"
)

// This writes a recording of one sample and reads it back. To read a file,
// use format.Open in place of NewReader.
func Example() {
	clock := &format.Event{Name: "cpu-clock", IDs: []uint64{1}, Attr: format.Attr{
		Type: format.TypeSoftware, Config: format.SoftwareCPUClock, Period: 1000,
		SampleType: format.SampleIP | format.SampleTID | format.SampleTime, Flags: format.FlagSampleIDAll,
	}}
	layout := format.NewLayout([]*format.Event{clock})
	origin := format.Origin{Event: clock, PID: 7, TID: 7, Time: 100}
	records := layout.Append(nil, &format.Comm{PID: 7, TID: 7, Name: "server"}, 0, origin)
	records, _ = layout.AppendSample(records, &format.Sample{Origin: origin, Misc: format.ModeUser, IP: 0x401000})

	var recording bytes.Buffer
	w, err := format.NewPipeWriter(&recording, layout, &format.Features{Hostname: "db1"}, format.WriterOptions{})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := w.Write(records); err != nil {
		log.Fatal(err)
	}
	if err := w.Finish(nil); err != nil {
		log.Fatal(err)
	}

	r, err := format.NewReader(&recording)
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()
	var sample format.Sample
	for {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil && record.Type == format.RecordSample {
			err = r.Layout().DecodeSample(record, &sample)
			fmt.Printf("%s on %s: pid %d at %#x\n", sample.Event.Name, r.Features.Hostname, sample.PID, sample.IP)
		}
		if err != nil {
			log.Panic(err)
		}
	}
	// Output: cpu-clock on db1: pid 7 at 0x401000
}
