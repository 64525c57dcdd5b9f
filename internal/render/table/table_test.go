package table

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"gperf/internal/aggregate"
	"gperf/internal/render/terminal"
	"gperf/internal/symbol"
)

var longName = "std::vector<" + strings.Repeat("é", 200) + ">::push_back"

func render(t *testing.T, options Options) string {
	var out strings.Builder
	if err := Write(&out, &aggregate.Profile{
		Events:    []aggregate.Event{{Name: "cycles", Samples: 100, Period: 100}},
		Threads:   []aggregate.Thread{{Comm: "app"}},
		Mappings:  []aggregate.Mapping{{Name: "libwith-a-rather-long-name-indeed.so.1"}},
		Locations: []aggregate.Location{{Frames: []symbol.Frame{{Name: longName}}}, {Frames: []symbol.Frame{{Name: "main"}}}},
		Samples:   []*aggregate.Sample{aggregate.NewSample(98, 98, 0, 1), aggregate.NewSample(2, 2, 1)},
	}, options); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestOnlyTerminalsGetColorAndShortenedNames(t *testing.T) {
	options := DefaultOptions()
	if piped := render(t, options); strings.Contains(piped, "\x1b") || !strings.Contains(piped, "[.] "+longName+"\n") {
		t.Errorf("piped:\n%s", piped)
	}
	options.Terminal = terminal.Terminal{Width: 80, Color: true}
	shown := render(t, options)
	if !strings.Contains(shown, "\x1b[31m   100.00%\x1b[m\x1b[32m     2.00%\x1b[m") || !strings.Contains(shown, "[.] std::vector<éé") {
		t.Errorf("on a terminal:\n%s", shown)
	}
	for line := range strings.SplitSeq(regexp.MustCompile("\x1b.*?m").ReplaceAllString(shown, ""), "\n") {
		if utf8.RuneCountInString(line) > 80 {
			t.Errorf("too wide: %s", line)
		}
	}
}

func TestInlinedCodeCountsTowardsTheFunctionAroundIt(t *testing.T) {
	profile := &aggregate.Profile{
		Events:    []aggregate.Event{{Samples: 1, Period: 1}},
		Threads:   []aggregate.Thread{{}},
		Mappings:  []aggregate.Mapping{{}},
		Locations: []aggregate.Location{{Frames: []symbol.Frame{{Name: "inner", File: "a.h", Line: 3}, {Name: "outer", File: "a.c", Line: 9}}}, {Frames: []symbol.Frame{{Name: "main"}}}},
		Samples:   []*aggregate.Sample{aggregate.NewSample(1, 1, 0, 1)},
	}
	for want, options := range map[string]Options{
		"100.00% 0.00% [.] main 100.00% 100.00% [.] outer 100.00% 0.00% [.] inner (inlined)": {Sort: SortKeys{keySymbol}, Children: true, Graph: Graph{none: true}},
		"100.00% [.] outer | ---inner (inlined) outer main":                                  {Sort: SortKeys{keySymbol}},
		"100.00% a.h:3": {Sort: SortKeys{keySourceLine}, Graph: Graph{none: true}},
	} {
		var out strings.Builder
		options.Bare = true
		if err := Write(&out, profile, options); err != nil || strings.Join(strings.Fields(out.String()), " ") != want {
			t.Errorf("want %q, got %v:\n%s", want, err, &out)
		}
	}
}

func FuzzFlags(f *testing.F) {
	f.Add("+pid,srcline", "fractal,0.5,callee")
	f.Add("cpu, symbol,host,tid", "graph,1e9,caller")
	f.Fuzz(func(t *testing.T, sort, graph string) {
		options := DefaultOptions()
		if options.Sort.Set(sort) == nil && options.Graph.Set(graph) == nil && !strings.Contains(render(t, options), "100.00%") {
			t.Error("no row holds every sample")
		}
	})
}
