package e2e

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"gperf/format"
	"gperf/internal/testenv"
)

// madeUpRecording writes a file in which a thread with a hostile name takes n
// samples of 1000 ns in a BPF program, and then loses 5.
func madeUpRecording(t *testing.T, path string, n int, bigEndian bool) []byte {
	t.Helper()
	event := &format.Event{Name: "cpu-clock", IDs: []uint64{1}, Attr: format.Attr{
		Type: format.TypeSoftware, Period: 1000, Flags: format.FlagSampleIDAll,
		SampleType: format.SampleIP | format.SampleTID | format.SampleTime | format.SampleCPU | format.SampleCallchain,
	}}
	layout := format.NewLayout([]*format.Event{event})
	layout.BigEndian = bigEndian
	const program = 0xffffffffc0001000
	records := layout.Append(nil, &format.Comm{PID: 7, TID: 8, Name: "a\x1b[2Jb"}, 0, format.Origin{})
	records = layout.Append(records, &format.Ksymbol{Addr: program, Size: 1 << 20, Name: "bpf_prog_0_spin"}, 0, format.Origin{})
	for i := range uint64(n) {
		records, _ = layout.AppendSample(records, &format.Sample{
			Origin: format.Origin{Event: event, PID: 7, TID: 8, Time: 1 + i}, Misc: format.ModeKernel, IP: program + i,
			Callchain: []uint64{format.ContextKernel, program + i, program + 1},
		})
	}
	records = layout.Append(records, &format.Lost{Count: 5}, 0, format.Origin{})
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	w, err := format.NewWriter(file, layout, nil, format.WriterOptions{})
	if err == nil {
		_, _ = w.Write(records)
		err = w.Finish(nil)
	}
	data, readErr := io.ReadAll(file)
	if err != nil || readErr != nil {
		t.Fatal(err, readErr)
	}
	return data
}

func saveFile(t *testing.T, dir, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestReportWritesTheDocumentedProfile(t *testing.T) {
	dir := t.TempDir()
	recording := filepath.Join(dir, "my rün,1.data")
	madeUpRecording(t, recording, 20000, false)
	result := testenv.Cmd{Dir: dir}.Run(t, testenv.Gperf(t), "report", "-i", recording).OK(t)
	for _, want := range []string{"100.0%  bpf_prog_0_spin", "were lost (5)", "go tool pprof -http=: 'my rün,1.pb.gz'"} {
		if !strings.Contains(result.Stderr, want) || result.Stdout != "" {
			t.Errorf("want %q on standard error: %v", want, result)
		}
	}
	output := filepath.Join(dir, "my rün,1.pb.gz")
	if info, err := os.Stat(output); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the output of a private recording: %v, %v", info, err)
	}
	written, _ := os.ReadFile(output)
	for _, cores := range []string{"1", "13"} {
		again := testenv.Cmd{Env: []string{"GOMAXPROCS=" + cores}}.Run(t, testenv.Gperf(t), "report", "-i", recording, "-o", "-").OK(t)
		if again.Stdout != string(written) {
			t.Errorf("%s cores give other bytes", cores)
		}
	}

	for labels, want := range map[string]string{
		"cpu": `map[comm:[a\x1b[2Jb]] map[cpu:[0] pid:[7] tid:[8]]`, "pid": "map[] map[pid:[7]]", "none": "map[] map[]",
	} {
		p, _ := reportProfile(t, "-i", recording, "--labels", labels)
		if got := fmt.Sprint(p.Sample[0].Label, p.Sample[0].NumLabel); got != want {
			t.Errorf("--labels %s gives %s, want %s", labels, got, want)
		}
		got := fmt.Sprint(p.SampleType[0].Type, "/", p.SampleType[0].Unit, " ", p.DefaultSampleType, "/", p.SampleType[1].Unit, columnTotals(p), p.Comments)
		if want := "samples/count cpu/nanoseconds[20000 20000000] [lost samples: 5]"; got != want {
			t.Errorf("the profile has %s, want %s", got, want)
		}
	}
}

func TestReportTakesRecordingsAsPeopleBringThem(t *testing.T) {
	dir := t.TempDir()
	plain := madeUpRecording(t, filepath.Join(dir, "plain"), 100, false)
	var gzipped, zstdPacked bytes.Buffer
	zstdWriter, _ := zstd.NewWriter(&zstdPacked)
	for _, w := range []io.WriteCloser{gzip.NewWriter(&gzipped), zstdWriter} {
		_, _ = w.Write(plain)
		_ = w.Close()
	}
	_, want := reportProfile(t, "-i", filepath.Join(dir, "plain"))
	for name, data := range map[string][]byte{
		"big-endian": madeUpRecording(t, filepath.Join(dir, "big"), 100, true),
		"gzip":       gzipped.Bytes(), "zstd": zstdPacked.Bytes(), "copy": plain,
	} {
		_, byName := reportProfile(t, "-i", saveFile(t, dir, name, data))
		piped := testenv.Cmd{Stdin: bytes.NewReader(data)}.Run(t, testenv.Gperf(t), "report", "-i", "-", "-o", "-").OK(t)
		if byName.Stdout != want.Stdout || piped.Stdout != want.Stdout {
			t.Errorf("%s gives another profile", name)
		}
	}

	p, cut := reportProfile(t, "-i", saveFile(t, dir, "cut", plain[:len(plain)/2]))
	if n := columnTotals(p)[0]; n < 30 || n > 60 || !strings.Contains(cut.Stderr, "cut short") {
		t.Errorf("half a recording gives %d samples and: %s", n, cut.Stderr)
	}
}

func TestReportRefusesWithCauseAndLosesNothing(t *testing.T) {
	dir := t.TempDir()
	recording := madeUpRecording(t, filepath.Join(dir, "perf.data"), 3, false)
	testenv.Cmd{Dir: dir}.Run(t, testenv.Gperf(t), "report").OK(t)
	good, _ := os.ReadFile(filepath.Join(dir, "perf.pb.gz"))
	saveFile(t, dir, "empty", nil)
	saveFile(t, dir, "text", []byte("ls 12 [000] 1.5: cycles:\r\n"))
	saveFile(t, dir, "stub", recording[:40])
	saveFile(t, dir, "profile", good)
	if err := os.Symlink("perf.data", filepath.Join(dir, "link.pb.gz")); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		args   string
		status int
		want   string
	}{
		{"-i absent -o perf.pb.gz", 1, "no such recording"},
		{"-i empty -o perf.pb.gz", 1, "it is empty"},
		{"-i text -o perf.pb.gz", 1, "it is text"},
		{"-i stub -o perf.pb.gz", 1, "stub: offset 0: cut short"},
		{"-i profile -o perf.pb.gz", 1, "it is a pprof profile"},
		{"-o link.pb.gz", 1, "is the recording being read"},
		{"-o perf.data --format pprof", 1, "is the recording being read"},
		{"-o nowhere/x.pb.gz", 1, "create the folder"},
		{"--event cycles", 1, "it has cpu-clock"},
		{"-o out.txt", 2, "--format"},
		{"--time 5", 2, "no time range"},
		{"--itrace=i", 2, "--itrace"},
		{"perf.data", 2, "-i perf.data"},
	} {
		result := testenv.Cmd{Dir: dir}.Run(t, testenv.Gperf(t), append([]string{"report"}, strings.Fields(c.args)...)...)
		if result.Status != c.status || !strings.Contains(result.Stderr, c.want) {
			t.Errorf("want status %d and %q: %v", c.status, c.want, result)
		}
	}
	for name, want := range map[string][]byte{"perf.data": recording, "perf.pb.gz": good} {
		if got, _ := os.ReadFile(filepath.Join(dir, name)); !bytes.Equal(got, want) {
			t.Errorf("%s was changed", name)
		}
	}
}

func TestReportReadsPerfsPipesAndDirectories(t *testing.T) {
	testenv.PerfEvents(t)
	perf := testenv.Tool(t, "perf")
	// Page faults are sampled one by one, whatever the machine's load.
	for _, mode := range []string{"-o out", "-z -o out", "--threads -o out", "--threads -z -o out", "-o - >out", "-z -o - >out"} {
		in := testenv.Cmd{Dir: t.TempDir()}
		in.Run(t, "sh", "-c", perf+" record -q -N --no-bpf-event -e page-faults:u -c 1 -g "+mode+" sh -c 'sleep 0; sleep 0'").OK(t)
		lines := strings.Count(in.Run(t, perf, "script", "-i", "out", "-F", "tid", "-G").OK(t).Stdout, "\n")
		p, result := reportProfile(t, "-i", filepath.Join(in.Dir, "out"))
		if got := columnTotals(p)[0]; got != int64(lines) || got == 0 || strings.Contains(result.Stderr, "offset") {
			t.Errorf("%s: %d samples, perf has %d: %s", mode, got, lines, result.Stderr)
		}
	}
}

func TestDamagedCorpusGivesAResultOrAnError(t *testing.T) {
	recordings, _ := filepath.Glob(filepath.Join(testenv.Corpus(t), "*.data"))
	random, dir := rand.New(rand.NewPCG(9, 9)), t.TempDir()
	for _, recording := range recordings {
		whole, err := os.ReadFile(recording)
		if err != nil {
			t.Fatal(err)
		}
		altered := slices.Clone(whole)
		for range 12 {
			// Half of the changes land in the header and the events.
			altered[8+random.IntN(min(len(whole)-8, 400))] ^= byte(random.IntN(2) << random.IntN(8))
			altered[8+random.IntN(len(whole)-8)] = 0xff
		}
		for _, data := range [][]byte{whole[:8+random.IntN(len(whole)-8)], altered} {
			result := testenv.Cmd{Limit: time.Minute}.Run(t, testenv.Gperf(t), "report", "-i", saveFile(t, dir, "bad", data), "-o", os.DevNull)
			if result.Status != 0 && (result.Status != 1 || !strings.Contains(result.Stderr, "bad: offset ")) {
				t.Errorf("from %s: %v", filepath.Base(recording), result)
			}
		}
	}
}

// Each released format keeps a recording here, made in a guest. None may change.
func TestReleasedRecordingsOpenWhole(t *testing.T) {
	p, result := reportProfile(t, "-i", testenv.Source(t, "e2e/testdata/names-v1.data"))
	leaves := samplesBy(p, func(s *profile.Sample) (names string) {
		for _, line := range s.Location[0].Line {
			names += fmt.Sprintf("%s %s:%d;", line.Function.Name, filepath.Base(line.Function.Filename), line.Line)
		}
		return names
	})
	if columnTotals(p)[0] != 42 || leaves["step spin.c:3;spin spin.c:4;"] != 36 || leaves["do_syscall_64 .:0;"] != 1 || leaves[""] != 0 {
		t.Errorf("samples by leaf are %v: %s", leaves, result.Stderr)
	}
}
