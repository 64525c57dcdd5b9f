package e2e

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"gperf/format"
	"gperf/internal/testenv"
)

const (
	hostileSymbol = "</script><img src=x onerror=\"window.owned=1\">;'&\n\x1b[2J"
	hostileComm   = "a;b \x1b[1m<i>\n"
	// shownSymbol is hostileSymbol as every view must show it.
	shownSymbol = `</script><img src=x onerror="window.owned=1">;'&\n\x1b[2J`
)

// phase is a run of equal samples, one every millisecond.
type phase struct {
	samples, event int
	tid            int32
	stack          []string // from the root
}

// twoSeconds has the page's first event spend 0.8 s in parse, then 1 s in
// render, then 0.2 s in a hostile function of another thread.
var twoSeconds = []phase{
	{500, 0, 10, []string{"main", "parse", "alloc"}},
	{300, 0, 10, []string{"main", "parse"}},
	{100, 0, 10, []string{"main", "render", "render", "alloc"}},
	{900, 0, 10, []string{"main", "render", "paint"}},
	{200, 0, 11, []string{"main", hostileSymbol}},
}

// writePhases writes a recording whose functions are all generated kernel
// code, which needs no binary for its names. Its events are cpu-clock and
// page-faults, and 7 samples are lost at its end.
func writePhases(t *testing.T, name string, phases []phase) string {
	t.Helper()
	attr := format.Attr{
		Type: format.TypeSoftware, Flags: format.FlagSampleIDAll,
		SampleType: format.SampleIdentifier | format.SampleIP | format.SampleTID | format.SampleTime | format.SampleCPU | format.SamplePeriod | format.SampleCallchain,
	}
	events := []*format.Event{{Attr: attr, Name: "cpu-clock", IDs: []uint64{1}}, {Attr: attr, Name: "page-faults", IDs: []uint64{2}}}
	events[1].Config = 2
	layout := format.NewLayout(events)
	records := layout.Append(nil, &format.Comm{PID: 10, TID: 10, Name: "app"}, 0, format.Origin{})
	records = layout.Append(records, &format.Comm{PID: 10, TID: 11, Name: hostileComm}, 0, format.Origin{})
	addresses, clocks := map[string]uint64{}, [2]uint64{5e9, 5e9}
	var sample format.Sample
	for _, p := range phases {
		chain := make([]uint64, len(p.stack)+1)
		for depth, function := range p.stack {
			if addresses[function] == 0 {
				addresses[function] = 0xffffffffc0000000 + uint64(len(addresses))<<12
				code := &format.Ksymbol{Addr: addresses[function], Size: 256, Kind: format.KsymbolBPF, Name: function}
				records = layout.Append(records, code, format.ModeKernel, format.Origin{})
			}
			chain[len(p.stack)-depth] = addresses[function] + 16
		}
		chain[0] = format.ContextKernel
		for range p.samples {
			sample = format.Sample{Misc: format.ModeKernel, IP: chain[1], Period: [2]uint64{1e6, 3}[p.event], Callchain: chain}
			sample.Origin = format.Origin{Event: events[p.event], ID: events[p.event].IDs[0], PID: 10, TID: p.tid, CPU: uint32(p.tid % 2), Time: clocks[p.event]}
			records, _ = layout.AppendSample(records, &sample)
			clocks[p.event] += 1e6
		}
	}
	records = layout.Append(records, &format.Lost{ID: sample.ID, Count: 7}, 0, sample.Origin)

	file, err := os.Create(filepath.Join(t.TempDir(), name))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	features := &format.Features{Hostname: "box", Arch: "x86_64"}
	writer, err := format.NewWriter(file, layout, features, format.WriterOptions{})
	if err != nil {
		t.Fatal(err)
	}
	_, _ = writer.Write(records) // Finish reports a failure
	if err := writer.Finish(features); err != nil {
		t.Fatal(err)
	}
	return file.Name()
}

func runView(t *testing.T, args ...string) testenv.Result {
	t.Helper()
	return testenv.Run(t, testenv.Gperf(t), args...).OK(t)
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("want %q in:\n%s", part, got[:min(len(got), 4000)])
		}
	}
}

// sumMatches adds up the number in the pattern's group wherever it matches.
func sumMatches(text, pattern string) (sum int64) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		n, _ := strconv.ParseInt(strings.ReplaceAll(match[1], ",", ""), 10, 64)
		sum += n
	}
	return sum
}

func TestViewsAgreeOnTotals(t *testing.T) {
	b := startBrowser(t)
	check := func(t *testing.T, path string, flags ...string) {
		view := func(args ...string) string { return runView(t, append(append(args, "-i", path), flags...)...).Stdout }
		p, _ := reportProfile(t, append([]string{"-i", path}, flags...)...)
		want := [2]int64(columnTotals(p))
		page := filepath.Join(t.TempDir(), "page.html")
		view("report", "-o", page)
		b.open(page)
		table, objects := view("report", "-n", "-g", "none", "--no-children"), view("script", "--json", "-G")
		periods := view("script", "-F", "period")
		for name, got := range map[string][2]int64{
			"table heading": {sumMatches(table, `# Samples: (\d+)`), sumMatches(table, `approx.\): (\d+)`)},
			"table rows":    {sumMatches(table, `(?m)^ +[\d.]+% +(\d+)`), want[1]},
			"folded": {
				sumMatches(view("report", "--format", "folded", "-o", "-", "-n"), `(?m) (\d+)$`),
				sumMatches(view("report", "--format", "folded", "-o", "-"), `(?m) (\d+)$`),
			},
			"script": {int64(strings.Count(periods, "\n")), sumMatches(periods, `(\d+)`)},
			"JSON":   {int64(strings.Count(objects, "\n")), sumMatches(objects, `"period":(\d+)`)},
			"SVG":    {sumMatches(view("report", "--format", "svg", "-o", "-"), `· (\d+) samples`), want[1]},
			"HTML":   {sumMatches(b.text("#summary"), `([\d,]+) samples?`), sumMatches(b.eval(`document.querySelector("#summary").title`), `([\d,]+)`)},
		} {
			if got != want || want[0] == 0 {
				t.Errorf("%s has %v samples and period; pprof has %v", name, got, want)
			}
		}
		t.Logf("all views have %d samples, period %d", want[0], want[1])
	}
	made := writePhases(t, "made.data", twoSeconds)
	t.Run("made", func(t *testing.T) { check(t, made) })
	t.Run("selected", func(t *testing.T) { check(t, made, "--time", "5.4,6.5", "--symbols", "alloc,paint", "--tid", "10") })
	t.Run("perf", func(t *testing.T) { check(t, perfRecordsCalls(t, "-g")) })
	t.Run("corpus", func(t *testing.T) {
		for _, name := range []string{"converter-with-callchain", "quipper-callgraph-3.8", "perfparser-fork-zstd"} {
			check(t, filepath.Join(testenv.Corpus(t), name+".data"))
		}
	})
}

func TestTableText(t *testing.T) {
	path := writePhases(t, "perf.data", twoSeconds[:4])
	// Trees show a row's own samples whole, and its callees' from the row down.
	const callers = `    55.56%     0.00%  [k] render
            |
            ---render
               |
               |--50.00%--paint
               |
                --5.56%--render
                          alloc

`
	const parse = `    44.44%    16.67%  [k] parse
            |
            |--27.78%--parse
            |          alloc
            |
             --16.67%--main
                       parse
`
	const callees = `    33.33%           600  [k] alloc
            |
            ---alloc
               |
               |--83.33%--parse
               |          main
               |
                --16.67%--render
                          render
                          main
`
	wantText(t, runView(t, "report", "-i", path, "-s", "sym").Stdout, "# Total Lost Samples: 7\n", "# Children      Self  Symbol\n", callers, parse)
	wantText(t, runView(t, "report", "-i", path, "-s", "sym", "--no-children", "-n", "-g", "fractal,5").Stdout, callees)
	if got := runView(t, "report", "-i", path, "-q", "-s", "sym", "--no-children", "--percent-limit", "40", "-g", "none").Stdout; got != "    50.00%  [k] paint\n\n" {
		t.Errorf("--percent-limit gives %q", got)
	}
	both := writePhases(t, "both.data", twoSeconds)
	wantText(t, runView(t, "report", "-i", both, "--no-children", "-g", "none", "-s", "tgid").Stdout, "100.00%       10:app\n")
	wantText(t, runView(t, "report", "-i", both, "--no-children", "-gnone", "-s", "pid").Stdout, "90.00%       10:app\n")
	for flags, want := range map[string]string{
		"-s comm --no-children -fg folded,10,caller,count": "   100.00%  app\n900 main;render;paint\n500 main;parse;alloc\n300 main;parse\n\n",
		"-s sym -S paint,alloc -gnone":                     "    50.00%    50.00%  [k] paint\n    33.33%    33.33%  [k] alloc\n\n",
		"-s sym -S paint -ng --no-children":                "    50.00%           900  [k] paint\n            |\n            ---paint\n               render\n               main\n\n\n",
	} {
		if got := runView(t, append([]string{"report", "-q", "-i", path}, strings.Fields(flags)...)...).Stdout; got != want {
			t.Errorf("%s gives\n%swant\n%s", flags, got, want)
		}
	}
	wantText(t, runView(t, "report", "-i", both, "--no-children", "-g", "none", "-s", "cpu,tid").Stdout, "90.00%  000       10:app\n", "10.00%  001       11:a;b")
	wantText(t, runView(t, "report", "-i", path, "--header-only").Stdout, "# hostname : box\n", "# event : name = page-faults, ")
	wantText(t, runView(t, "report", "-i", path, "--stats").Stdout, "LOST events:          1 ", "cpu-clock stats:\n          SAMPLE events:       1800\n")
}

func TestViewsRefuseByName(t *testing.T) {
	path := writePhases(t, "perf.data", twoSeconds[:1])
	for line, want := range map[string]string{
		"report --sort parent":        `"parent"`,
		"report -g flat":              `"flat"`,
		"report --stdio -o x.svg":     "--stdio cannot go with -o",
		"report --sort dso -o x.html": "--sort cannot go with -o",
		"report --stats --http :0":    "--stats cannot go with --http",
		"script -F iregs":             `"iregs"`,
		"script -F comm,+pid":         "a + or a -",
		"script -F addr":              "record with -d",
		"diff":                        "perf.data.old: there is no such recording; name two",
		"diff a b c":                  "two recordings",
		"diff -o x.png":               ".svg",
	} {
		result := testenv.Cmd{Dir: filepath.Dir(path)}.Run(t, testenv.Gperf(t), strings.Fields(line)...)
		if result.Status == 0 || result.Stdout != "" || !strings.Contains(result.Stderr, want) {
			t.Errorf("want %q from %v", want, result)
		}
	}
}

// svgText parses an SVG and returns its text. It fails on elements that gperf
// does not write.
func svgText(t *testing.T, svg string) string {
	t.Helper()
	var text strings.Builder
	for decoder := xml.NewDecoder(strings.NewReader(svg)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return text.String()
		} else if err != nil {
			t.Fatal(err)
		}
		if element, ok := token.(xml.StartElement); ok && !strings.Contains(" svg style rect g title text ", " "+element.Name.Local+" ") {
			t.Errorf("the SVG has a %s", element.Name.Local)
		} else if data, ok := token.(xml.CharData); ok {
			text.Write(data)
		}
	}
}

func TestHostileNamesStayText(t *testing.T) {
	path := writePhases(t, "<b>\x1b.data", twoSeconds[3:])
	folded := runView(t, "report", "-i", path, "--format", "folded", "-o", "-", "-n")
	if want := `a:b_\x1b[1m<i>\n;main;` + strings.ReplaceAll(shownSymbol, ";", ":") + " 200\napp;main;render;paint 900\n"; folded.Stdout != want {
		t.Errorf("folded stacks are\n%swant\n%s", folded.Stdout, want)
	}
	svg := runView(t, "report", "-i", path, "--format", "svg", "-o", "-")
	wantText(t, svgText(t, svg.Stdout), shownSymbol+" (200.00 ms, 18.18%)", "7 samples were lost")
	objects := runView(t, "script", "-i", path, "--json", "--tid", "11")
	var sample struct {
		Comm  string
		Stack []struct{ Sym string }
	}
	if err := json.NewDecoder(strings.NewReader(objects.Stdout)).Decode(&sample); err != nil || sample.Comm != hostileComm || sample.Stack[0].Sym != hostileSymbol {
		t.Errorf("JSON gives %+v, %v", sample, err)
	}
	table, script := runView(t, "report", "-i", path, "--stdio"), runView(t, "script", "-i", path, "--show-task-events", "--show-bpf-events")
	diff := runView(t, "diff", "--stdio", path, writePhases(t, "after.data", twoSeconds[3:4]))
	wantText(t, table.Stdout, "[k] "+shownSymbol)
	wantText(t, script.Stdout, " "+shownSymbol+"+0x10 ", " name "+shownSymbol+"\n")
	wantText(t, diff.Stdout, "gone  "+shownSymbol+"\n")
	for _, result := range []testenv.Result{folded, svg, objects, table, script, diff} {
		if strings.Contains(result.Stdout+result.Stderr, "\x1b") {
			t.Errorf("%q lets an escape byte through", result.Command)
		}
	}
}

func TestOneEventFormatsNameTheOthers(t *testing.T) {
	path := writePhases(t, "perf.data", []phase{{2, 0, 10, []string{"main"}}, {5, 1, 10, []string{"touch"}}})
	first := runView(t, "report", "-i", path, "--format", "folded", "-o", "-")
	second := runView(t, "report", "-i", path, "--format", "folded", "-o", "-", "--event", "page-faults")
	if first.Stdout != "app;main 2000000\n" || second.Stdout != "app;touch 15\n" {
		t.Errorf("%v\n%v", first, second)
	}
	wantText(t, first.Stderr, "--event (page-faults)")
}

func TestViewsOfNoSamples(t *testing.T) {
	path, page := writePhases(t, "perf.data", twoSeconds[:1]), filepath.Join(t.TempDir(), "page.html")
	for _, args := range [][]string{{"--stdio"}, {"--format", "folded", "-o", "-"}, {"--format", "svg", "-o", "-"}, {"-o", page}} {
		wantText(t, runView(t, append([]string{"report", "-i", path, "--pid", "1"}, args...)...).Stderr, "none of the 500")
	}
	b := startBrowser(t)
	b.open(page)
	b.press("i", "ArrowDown", "Enter", "s")
	b.want("#summary", "0 samples")
}

func TestDiff(t *testing.T) {
	before := writePhases(t, "before.data", twoSeconds[:4])
	after := writePhases(t, "after.data", []phase{
		{1000, 0, 10, []string{"main", "parse", "alloc"}},
		{310, 0, 10, []string{"main", "parse"}},
		{90, 0, 10, []string{"main", "cache"}},
	})
	dir := t.TempDir()
	list := testenv.Cmd{Dir: dir}.Run(t, testenv.Gperf(t), "diff", before, after).OK(t).Stdout
	squeezed := func(text string) string { return regexp.MustCompile(` +`).ReplaceAllString(text, " ") }
	wantText(t, squeezed(list), "1.800 s in 1800 samples before, 1.400 s in 1400 after (-22.2%)", `Slower
 Of total Change Before After Growth Symbol
 +22.22% +400.00 ms 600.00 ms 1.000 s +66.7% alloc
 +5.00% +90.00 ms 0.00 ms 90.00 ms new cache
 +0.56% ~ +10.00 ms 300.00 ms 310.00 ms +3.3% parse

Faster
 Of total Change Before After Growth Symbol
 -50.00% -900.00 ms 900.00 ms 0.00 ms gone paint
`)
	svg, _ := os.ReadFile(filepath.Join(dir, "diff.svg"))
	wantText(t, svgText(t, string(svg)), "render (1.000 s before, 0.00 ms after, gone)", "cache (0.00 ms before, 90.00 ms after, new)",
		"parse (800.00 ms before, 1.310 s after, +63.8%)")
	// Recursion counts once.
	wantText(t, squeezed(runView(t, "diff", "--stdio", "--children", before, after).Stdout), "-1.000 s 1.000 s 0.00 ms gone render\n")
	twice := writePhases(t, "twice.data", append(twoSeconds[:4:4], twoSeconds[:4]...))
	if got := runView(t, "diff", "--stdio", "--normalize", before, twice).Stdout; strings.Count(got, "nothing") != 2 {
		t.Errorf("a longer run of the same work differs:\n%s", got)
	}
	faults := writePhases(t, "faults.data", []phase{{5, 1, 10, []string{"touch"}}})
	wantText(t, testenv.Run(t, testenv.Gperf(t), "diff", "--stdio", before, faults).Stderr, "no sampled event in common (cpu-clock, against page-faults)")
}

func TestReportServesPprof(t *testing.T) {
	server := testenv.Cmd{Env: []string{"HOME=" + t.TempDir()}}.Start(t, testenv.Gperf(t), "report", "-i", writePhases(t, "perf.data", twoSeconds), "--http", ":0")
	var address string
	testenv.Eventually(t, "the server's address", func() bool {
		address = regexp.MustCompile(`http://127\.0\.0\.1:\d+/`).FindString(server.Stderr())
		return address != ""
	})
	for _, page := range []string{"", "top"} {
		response, err := http.Get(address + page)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if !strings.Contains(string(body), `"paint"`) || strings.Contains(string(body), "<img src=x") {
			t.Errorf("/%s lacks the profile, or holds a name as markup", page)
		}
	}
	_ = server.Signal(os.Interrupt)
	server.Wait().OK(t)
}
