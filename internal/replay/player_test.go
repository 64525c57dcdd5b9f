package replay

import (
	"bytes"
	"errors"
	"testing"

	"gperf/format"
	"gperf/internal/symbol"
)

// play replays samples of one event on x86-64, and says of each that it
// delivers whether its stack is cut short.
func play(t *testing.T, attr format.Attr, samples ...format.Sample) (p *Player, truncated []bool) {
	t.Helper()
	event := &format.Event{Attr: attr, IDs: []uint64{1}}
	layout, features := format.NewLayout([]*format.Event{event}), &format.Features{Arch: "x86_64"}
	records := layout.Append(nil, &format.Mmap{PID: 1, TID: 1, Start: 0x1000, Size: 0x1000, Path: "/no/a"}, format.ModeUser, format.Origin{})
	for _, sample := range samples {
		sample.Origin = format.Origin{Event: event, PID: 1, TID: 1}
		records, _ = layout.AppendSample(records, &sample)
	}
	var file bytes.Buffer
	w, err := format.NewPipeWriter(&file, layout, features, format.WriterOptions{})
	if err != nil {
		t.Fatal(err)
	}
	_, _ = w.Write(records) // Finish reports a failure
	if err := w.Finish(nil); err != nil {
		t.Fatal(err)
	}
	reader, err := format.NewReader(&file)
	if err != nil {
		t.Fatal(err)
	}
	p = NewPlayer(reader, features, symbol.NewStore(symbol.Options{}))
	stacker := p.NewStacker()
	if err := p.Run(func() func(*Batch) { return func(*Batch) {} }, func(b *Batch) error {
		for i := range b.Items {
			if sample := new(format.Sample); b.Sample(&b.Items[i], sample) {
				_, cut := stacker.Frames(&b.Items[i], sample)
				truncated = append(truncated, cut)
			}
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return p, truncated
}

func TestAStackThatExecDroppedIsNotCutShort(t *testing.T) {
	const bp, sp, ip = 1 << 6, 1 << 7, 1 << 8
	attr := format.Attr{SampleType: format.SampleIP | format.SampleTID | format.SampleRegsUser | format.SampleStackUser, RegsUser: bp | sp | ip}
	inKernel := func(returnTo uint64) format.Sample {
		sample := format.Sample{Misc: format.ModeKernel, IP: 0xffffffff81000000}
		sample.RegsUser.ABI, sample.RegsUser.Values = format.Regs64, []uint64{0x7010, 0x7000, returnTo}
		return sample
	}
	if _, cut := play(t, attr, inKernel(0x400000), inKernel(0x1100)); len(cut) != 2 || cut[0] || !cut[1] {
		t.Errorf("cut short: %v; want only the stack that returns to mapped code", cut)
	}
}

func TestMoreCountersThanEventsIsDamageWithAnOffset(t *testing.T) {
	attr := format.Attr{SampleType: format.SampleTID | format.SampleRead, ReadFormat: format.ReadGroup | format.ReadID}
	var good, bad format.Sample
	good.Read.Counters = []format.Counter{{ID: 1, Value: 5}}
	bad.Read.Counters = []format.Counter{{ID: 1, Value: 6}, {ID: 1, Value: 7}}
	p, delivered := play(t, attr, good, bad)
	if fault, ok := errors.AsType[*format.Error](errors.Join(p.Faults...)); len(delivered) != 1 || !ok || fault.Offset == 0 {
		t.Errorf("%d samples, and faults %v", len(delivered), p.Faults)
	}
}
