package e2e

import (
	"encoding/json"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"gperf/internal/testenv"
)

// perfNumbers is what perf says of a recording in the corpus.
type perfNumbers struct {
	Samples int64
	Events  []struct {
		Name            string
		Samples, Period int64
	}
	ByComm map[string]int64 `json:"by_comm"`
	ByDSO  map[string]int64 `json:"by_dso"`
}

// reportProfile runs gperf report and parses what it writes.
func reportProfile(t *testing.T, args ...string) (*profile.Profile, testenv.Result) {
	t.Helper()
	result := testenv.Run(t, testenv.Gperf(t), append([]string{"report", "-o", "-"}, args...)...).OK(t)
	p, err := profile.ParseData([]byte(result.Stdout))
	if err != nil {
		t.Fatalf("report %q wrote no valid profile: %v", args, err)
	}
	return p, result
}

// columnTotals adds up each value column.
func columnTotals(p *profile.Profile) []int64 {
	totals := make([]int64, len(p.SampleType))
	for _, s := range p.Sample {
		for i, v := range s.Value {
			totals[i] += v
		}
	}
	return totals
}

// samplesBy counts the samples of all events under a key.
func samplesBy(p *profile.Profile, key func(*profile.Sample) string) map[string]int64 {
	counts := map[string]int64{}
	for _, s := range p.Sample {
		for i := 0; i < len(s.Value); i += 2 {
			counts[key(s)] += s.Value[i]
		}
	}
	return counts
}

// perfDSOName is the name that perf report gives a sample's binary.
func perfDSOName(s *profile.Sample) string {
	mapping := s.Location[0].Mapping
	if mapping == nil {
		return "[unknown]"
	}
	if pid, ok := strings.CutPrefix(mapping.File, "/tmp/perf-"); ok {
		return "[JIT] tid " + strings.TrimSuffix(pid, ".map")
	}
	if module, ok := strings.CutSuffix(path.Base(mapping.File), ".ko"); ok {
		return "[" + module + "]"
	}
	return path.Base(mapping.File)
}

func TestCorpusGivesPerfsNumbers(t *testing.T) {
	recordings, _ := filepath.Glob(filepath.Join(testenv.Corpus(t), "*.data"))
	if len(recordings) == 0 {
		t.Fatal("the corpus is empty")
	}
	for _, recording := range recordings {
		t.Run(filepath.Base(recording), func(t *testing.T) {
			var want perfNumbers
			data, err := os.ReadFile(strings.TrimSuffix(recording, ".data") + ".json")
			if err == nil {
				err = json.Unmarshal(data, &want)
			}
			if err != nil {
				t.Fatal(err)
			}
			p, result := reportProfile(t, "-i", recording)
			totals := columnTotals(p)
			if want.Samples == 0 && !strings.Contains(result.Stderr, "no samples") {
				t.Errorf("an empty recording got: %s", result.Stderr)
			}
			if want.Events == nil || want.Samples == 0 {
				if all := samplesBy(p, func(*profile.Sample) string { return "" })[""]; all != want.Samples {
					t.Errorf("%d samples, want %d", all, want.Samples)
				}
				return
			}
			var wantTotals []int64
			for _, event := range want.Events {
				if event.Samples == 0 {
					continue
				}
				wantTotals = append(wantTotals, event.Samples, event.Period)
				name := p.SampleType[min(len(wantTotals), len(totals))-1].Type
				if name != event.Name && name != "cpu" && !strings.HasPrefix(event.Name, "unknown ") {
					t.Errorf("event %q, want %q", name, event.Name)
				}
			}
			if !slices.Equal(totals, wantTotals) {
				t.Errorf("samples and periods are %v, want %v", totals, wantTotals)
			}
			if got := samplesBy(p, func(s *profile.Sample) string { return s.Label["comm"][0] }); !maps.Equal(got, want.ByComm) {
				t.Errorf("by command:\n%v, want\n%v", got, want.ByComm)
			}
			if n, ok := want.ByDSO["[kernel.vmlinux]"]; ok {
				delete(want.ByDSO, "[kernel.vmlinux]")
				want.ByDSO["[kernel.kallsyms]"] = n
			}
			if got := samplesBy(p, perfDSOName); !maps.Equal(got, want.ByDSO) {
				t.Errorf("by binary:\n%v, want\n%v", got, want.ByDSO)
			}
		})
	}
}
