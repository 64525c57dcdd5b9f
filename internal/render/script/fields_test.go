package script

import (
	"testing"

	"gperf/format"
)

func TestFieldsFollowClassAndRecording(t *testing.T) {
	clock := &format.Event{Attr: format.Attr{Type: format.TypeSoftware, SampleType: format.SampleTime}}
	tracepoint := &format.Event{Attr: format.Attr{Type: format.TypeTracepoint, SampleType: format.SampleTime | format.SampleCPU}}
	var fields Fields
	for _, list := range []string{"comm,cpu,time", "trace:+trace,-comm", "+pid"} {
		if err := fields.Set(list); err != nil {
			t.Fatal(err)
		}
	}
	if got := fields.of(clock, frameFields); got != fieldComm|fieldTime|fieldPID {
		t.Errorf("the clock has the fields %b", got)
	}
	if got := fields.of(tracepoint, frameFields); got != fieldCPU|fieldTime|fieldPID|fieldTrace {
		t.Errorf("the tracepoint has the fields %b", got)
	}
	if fields.check([]*format.Event{clock, tracepoint}) != nil || fields.check([]*format.Event{clock}) == nil {
		t.Error("cpu must be refused only if no event has it")
	}
	if err := fields.Set("sw:"); err != nil || fields.of(clock, 0) != 0 {
		t.Errorf("an empty list must hide its class: %v", err)
	}
}

func FuzzFields(f *testing.F) {
	f.Add("trace:+ip,-comm")
	f.Add("comm, tid")
	f.Fuzz(func(t *testing.T, list string) {
		var fields Fields
		if fields.Set(list) == nil && fields.of(&format.Event{}, 0) >= inStack {
			t.Errorf("%q sets a bit that is no field", list)
		}
	})
}
