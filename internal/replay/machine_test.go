package replay

import (
	"fmt"
	"slices"
	"testing"

	"gperf/format"
	"gperf/internal/symbol"
)

func TestSnapshotHoldsWhatIsStillThere(t *testing.T) {
	m := NewMachine(symbol.NewStore(symbol.Options{}))
	m.Apply(&format.Mmap{PID: -1, Start: 0xf000, Size: 0x100, Path: "[kernel.kallsyms]_text"}, format.ModeKernel)
	m.Apply(&format.Comm{PID: 1, TID: 1, Name: "init"}, 0)
	m.Apply(&format.Mmap{PID: 1, TID: 1, Start: 0x1000, Size: 0x3000, Offset: 0x100, Path: "/a"}, format.ModeUser)
	m.Apply(&format.Fork{PID: 2, TID: 2, ParentPID: 1, ParentTID: 1}, 0)
	m.Apply(&format.Mmap{PID: 2, TID: 2, Start: 0x1000, Size: 0x1000, Path: "/b"}, format.ModeUser)
	m.Apply(&format.Exit{PID: 1, TID: 1}, 0)

	layout := format.NewLayout([]*format.Event{{}})
	var got []string
	for record, rest, ok := format.Split(m.AppendSnapshot(nil, layout)); ok; record, rest, ok = format.Split(rest) {
		switch body, _, _ := layout.Decode(record); r := body.(type) {
		case *format.Mmap:
			got = append(got, fmt.Sprintf("%d %x+%x@%x %s", r.PID, r.Start, r.Size, r.Offset, r.Path))
		case *format.Comm:
			got = append(got, fmt.Sprint(r.TID, " ", r.Name))
		}
	}
	want := []string{"-1 f000+100@0 [kernel.kallsyms]_text", "2 init", "2 1000+1000@0 /b", "2 2000+2000@1100 /a"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLiveMachineForgetsTheLongDead(t *testing.T) {
	m := NewMachine(symbol.NewStore(symbol.Options{}))
	m.ForgetExited = true
	for pid := int32(2); pid < 1000; pid++ {
		m.Apply(&format.Fork{PID: pid, TID: pid, ParentPID: 1, ParentTID: 1}, 0)
		m.Apply(&format.Exit{PID: pid, TID: pid, Time: uint64(pid) * exitGrace / 10}, 0)
	}
	// The parent, and those that exited within the grace.
	if len(m.tasks) != 12 || len(m.processes) != 12 {
		t.Errorf("%d threads and %d processes are remembered, want 12", len(m.tasks), len(m.processes))
	}
}
