package format

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"syscall"
	"testing"
)

// memoryFile is a disk that holds at most limit bytes, if that is set.
type memoryFile struct {
	data  []byte
	limit int
	// afterWrite sees each state that a killed writer could leave.
	afterWrite func()
}

func (f *memoryFile) WriteAt(p []byte, offset int64) (n int, err error) {
	if f.limit > 0 && int(offset)+len(p) > f.limit {
		p, err = p[:max(0, f.limit-int(offset))], syscall.ENOSPC
	}
	f.data = append(f.data, make([]byte, max(0, int(offset)+len(p)-len(f.data)))...)
	n = copy(f.data[offset:], p)
	if f.afterWrite != nil {
		f.afterWrite()
	}
	return n, err
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func write(t testing.TB, layout *Layout, features *Features, records []byte, pipe bool, level int) []byte {
	t.Helper()
	var file memoryFile
	var stream bytes.Buffer
	var w *Writer
	if pipe {
		w = must(NewPipeWriter(&stream, layout, features, WriterOptions{level}))
	} else {
		w = must(NewWriter(&file, layout, nil, WriterOptions{level}))
	}
	must(w.Write(records))
	if err := w.Finish(features); err != nil {
		t.Fatal(err)
	}
	return either(pipe, stream.Bytes(), file.data)
}

// readAll returns the records that a maker can make, and why reading stopped.
func readAll(r *Reader) (entries []entry, err error) {
	defer r.Close()
	for {
		record, err := r.Next()
		if err != nil {
			return entries, either(errors.Is(err, io.EOF), nil, err)
		}
		record.Body = bytes.Clone(record.Body)
		var e entry
		if record.Type == RecordSample {
			e.Sample = new(Sample)
			err = errors.Join(r.Layout().DecodeSample(record, e.Sample), r.Layout().DecodeSampleHead(record, new(SampleHead)))
		} else {
			e.Body, e.Origin, err = r.Layout().Decode(record)
		}
		if err != nil {
			return entries, err
		}
		if e.Sample != nil || e.Body != nil && record.Type != RecordEventUpdate && record.Type != RecordBuildID {
			entries = append(entries, e)
		}
	}
}

func requireEntries(t *testing.T, got, want []entry) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("read %d records, want %d", len(got), len(want))
	}
	for i := range want {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("record %d is\n%+v %+v %+v, want\n%+v %+v %+v", i, got[i].Sample, got[i].Body, got[i].Origin, want[i].Sample, want[i].Body, want[i].Origin)
		}
	}
}

func TestWhatIsWrittenReadsBack(t *testing.T) {
	for seed := range 120 {
		m := newMaker(seed)
		layout, features := m.layout(), m.features()
		want, records := m.entries(t, layout, either(seed%10 < 2, 1500, 40))
		pipe, level := seed%2 == 0, seed%3
		r := must(NewReader(bytes.NewReader(write(t, layout, features, records, pipe, level))))
		got, err := readAll(r)
		if err != nil || len(r.Faults) > 0 {
			t.Fatalf("seed %d: %v, %v", seed, err, r.Faults)
		}
		requireEntries(t, got, want)
		if !reflect.DeepEqual(r.Layout().Events, layout.Events) {
			t.Fatalf("seed %d: the first event is\n%+v, want\n%+v", seed, r.Layout().Events[0], layout.Events[0])
		}
		if int(r.Features.Compression.Level) != level {
			t.Errorf("seed %d: compression is %+v", seed, r.Features.Compression)
		}
		r.Features.Compression = Compression{}
		if pipe {
			delete(features.Other, FeatureNames)
			r.Features.BuildIDs = r.Features.BuildIDs[:len(features.BuildIDs)]
		}
		if !reflect.DeepEqual(&r.Features, features) {
			t.Fatalf("seed %d: features are\n%+v, want\n%+v", seed, &r.Features, features)
		}
	}
}

func TestCutRecordingGivesEveryWholeRecord(t *testing.T) {
	for seed := range 60 {
		m := newMaker(seed)
		layout := m.layout()
		want, before := m.entries(t, layout, 20)
		_, after := m.entries(t, layout, 1)
		whole := write(t, layout, nil, slices.Concat(before, after), seed%2 == 0, 0)
		cut := bytes.Index(whole, before) + len(before) + 1 + m.IntN(len(after)-1)
		got, err := readAll(must(NewReader(bytes.NewReader(whole[:cut]))))
		requireEntries(t, got, want)
		if fault, ok := errors.AsType[*Error](err); !ok || !errors.Is(err, ErrTruncated) || fault.Offset != int64(bytes.Index(whole, before)+len(before)) {
			t.Fatalf("seed %d: stopped with %v", seed, err)
		}
	}
}

func TestFileIsValidWheneverTheWriterDies(t *testing.T) {
	for level := range 2 {
		m := newMaker(level)
		layout, features := m.layout(), m.features()
		file := new(memoryFile)
		w := must(NewWriter(file, layout, features, WriterOptions{level}))
		var written []entry
		flushed := 0
		file.afterWrite = func() {
			r := must(NewReader(bytes.NewReader(file.data)))
			got, err := readAll(r)
			if err != nil || len(got) < flushed || r.Features.TracingData == nil {
				t.Fatalf("%d of %d flushed records, %v, %+v", len(got), flushed, err, r.Features)
			}
			requireEntries(t, got, written[:len(got)])
		}
		for range 5 {
			entries, records := m.entries(t, layout, 10)
			written = append(written, entries...)
			must(w.Write(records))
			if err := w.Flush(); err != nil {
				t.Fatal(err)
			}
			flushed = len(written)
		}
		if r := must(NewReader(bytes.NewReader(file.data))); !errors.Is(errors.Join(r.Faults...), ErrUnfinished) {
			t.Errorf("an unfinished file has the faults %v", r.Faults)
		}
		if err := w.Finish(features); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFullDiskLeavesAReadableFile(t *testing.T) {
	m := newMaker(3)
	layout := m.layout()
	file := new(memoryFile)
	w := must(NewWriter(file, layout, nil, WriterOptions{}))
	want, records := m.entries(t, layout, 30)
	must(w.Write(records))
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	file.limit = len(file.data) + 100
	must(w.Write(records))
	if err := w.Finish(nil); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("Finish returned %v", err)
	}
	requireEntries(t, must(readAll(must(NewReader(bytes.NewReader(file.data))))), want)
}

func TestKilledPerfRecording(t *testing.T) {
	m := newMaker(4)
	layout := m.layout()
	want, records := m.entries(t, layout, 30)
	data := write(t, layout, nil, records, false, 0)
	data = data[:bytes.Index(data, records)+len(records)]
	clear(data[48:56]) // the data's size
	r := must(NewReader(bytes.NewReader(data)))
	requireEntries(t, must(readAll(r)), want)
	if !errors.Is(errors.Join(r.Faults...), ErrUnfinished) {
		t.Errorf("faults are %v", r.Faults)
	}
}

func TestDirectoryGivesEveryPart(t *testing.T) {
	m := newMaker(5)
	layout, dir := m.layout(), t.TempDir()
	_, records := m.entries(t, layout, 200)
	for name, data := range map[string][]byte{
		"data": write(t, layout, &Features{Directory: true}, records, false, 0), "data.0": nil, "data.1": records,
		"data.2": must(must(newDeflater(1)).wrap(layout, records)), "data.3": append(records, 9, 0, 0),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	r := must(Open(dir))
	got, err := readAll(r)
	if err = errors.Join(err, errors.Join(r.Faults...)); len(got) != 800 || !errors.Is(err, ErrTruncated) {
		t.Errorf("%d records and %v, want 800 and data.3 cut short", len(got), err)
	}
}

func TestDecodingSamplesDoesNotAllocate(t *testing.T) {
	for seed := range 20 {
		m := newMaker(seed)
		layout := m.layout()
		layout.BigEndian = hostIsBigEndian()
		data, _ := layout.AppendSample(nil, m.sample(layout))
		record, _, _ := Split(data)
		var sample Sample
		var head SampleHead
		if n := testing.AllocsPerRun(5, func() {
			if layout.DecodeSample(record, &sample) != nil || layout.DecodeSampleHead(record, &head) != nil {
				t.Fatal("cannot decode")
			}
			data, _ = layout.AppendSample(data[:0], &sample)
		}); n > 0 {
			t.Fatalf("seed %d: %v allocations", seed, n)
		}
	}
}

func FuzzReader(f *testing.F) {
	for seed := range 8 {
		m := newMaker(seed)
		layout := m.layout()
		_, records := m.entries(f, layout, 8)
		f.Add(write(f, layout, m.features(), records, seed%2 == 0, seed/6))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := NewReader(bytes.NewReader(data))
		if err == nil {
			_, err = readAll(r)
		}
		if err != nil && !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrTruncated) && !errors.Is(err, ErrNotPerfData) {
			t.Fatalf("an error of no known kind: %v", err)
		}
	})
}
