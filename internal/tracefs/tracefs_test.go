package tracefs

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"testing"
	"testing/fstest"
)

func madeUp(t *testing.T) FS {
	dir := t.TempDir()
	err := os.CopyFS(dir, fstest.MapFS{
		"events/enable":                    {},
		"events/sched/enable":              {},
		"events/sched/sched_switch/format": {Data: []byte("name: sched_switch\nID: 7\nformat:\n")},
		"events/sched/sched_waking/format": {Data: []byte("name: sched_waking\nID: 8\nformat:\n")},
		"events/ftrace/print/format":       {Data: []byte("name: print\nID: 5\nformat:\n")},
		"kprobe_profile":                   {Data: []byte("  half   1000   3\n")},
	})
	if err != nil {
		t.Fatal(err)
	}
	return FS(dir)
}

func TestGlobFindsOnlyEventsOpenToPerf(t *testing.T) {
	found, err := madeUp(t).Glob("*", "*")
	if err != nil {
		t.Fatal(err)
	}
	var ids []uint64
	for _, tracepoint := range found {
		ids = append(ids, tracepoint.ID)
	}
	if !slices.Equal(ids, []uint64{7, 8}) {
		t.Errorf("found %v", found)
	}
}

func TestMissingTracepoint(t *testing.T) {
	for _, name := range []string{"absent", "enable", "../sched/sched_switch", ""} {
		if _, err := madeUp(t).Tracepoint("sched", name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("sched:%s: %v", name, err)
		}
	}
}

func TestKprobeMisses(t *testing.T) {
	if got := madeUp(t).KprobeMisses()["half"]; got != 3 {
		t.Errorf("%d misses, want 3", got)
	}
}
