package format

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func requireFault(t *testing.T, err, kind error, words string) {
	t.Helper()
	if _, located := errors.AsType[*Error](err); !located || !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want an offset, %q and %q", err, kind, words)
	}
}

func TestExpansionIsBounded(t *testing.T) {
	layout := NewLayout([]*Event{{Name: "e"}})
	records := bytes.Repeat(layout.AppendRecord(nil, Record{Type: RecordFinishedRound + 100}), 200_000)
	data := write(t, layout, new(Features), records, false, 1)
	if _, err := readAll(must(NewReader(bytes.NewReader(data)))); err != nil {
		t.Errorf("within the free allowance: %v", err)
	}
	r := must(NewReader(bytes.NewReader(data)))
	for r.current.inflater == nil {
		must(r.Next())
	}
	r.current.inflater.allowance -= FreeExpansion
	_, err := readAll(r)
	requireFault(t, err, ErrCorrupt, "times their size")
}

func TestAddingEventsIsBounded(t *testing.T) {
	layout := NewLayout([]*Event{{Name: "e", IDs: []uint64{1, 2}}})
	addition := layout.AppendRecord(nil, Record{Type: recordSimpleperfEventIDs, Body: make([]byte, 8)})
	r := must(NewReader(bytes.NewReader(write(t, layout, new(Features), bytes.Repeat(addition, 4), false, 0))))
	r.forked = maxForked - 10
	_, err := readAll(r)
	requireFault(t, err, ErrCorrupt, "added too often")
}

func TestShrinkingFileIsCut(t *testing.T) {
	layout := NewLayout([]*Event{{Name: "e"}})
	records := bytes.Repeat(layout.AppendRecord(nil, Record{Type: RecordFinishedRound}), scanWindow/4)
	for _, pipe := range []bool{false, true} {
		path := filepath.Join(t.TempDir(), "perf.data")
		if err := os.WriteFile(path, write(t, layout, new(Features), records, pipe, 0), 0o600); err != nil {
			t.Fatal(err)
		}
		r := must(Open(path))
		if err := os.Truncate(path, 0); err != nil {
			t.Fatal(err)
		}
		_, err := readAll(r)
		requireFault(t, err, ErrTruncated, "bytes of records are missing")
	}
}

func TestPipeWithoutEventsIsRefused(t *testing.T) {
	data := write(t, NewLayout([]*Event{{Name: "e"}}), new(Features), nil, true, 0)
	for _, size := range []int{pipeHeaderSize, pipeHeaderSize + 20} {
		_, err := NewReader(bytes.NewReader(data[:size]))
		requireFault(t, err, ErrTruncated, "offset 16")
	}
}
