package report

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/term"

	"gperf/internal/aggregate"
	"gperf/internal/cli"
	"gperf/internal/render/flame"
	"gperf/internal/render/folded"
	"gperf/internal/render/pprof"
	"gperf/internal/text"
)

// outputKind is a format that report writes to a file.
type outputKind struct {
	name string
	// endings starts with the one that a default output gets.
	endings []string
	// oneEvent marks a format that has room only for the main event.
	oneEvent bool
	write    func(io.Writer, *aggregate.Profile, *options) error
}

const (
	pprofKind  = "pprof"
	foldedKind = "folded"
	htmlKind   = "html"
)

func outputKinds() []outputKind {
	return []outputKind{
		{pprofKind, []string{".pb.gz", ".pprof", ".pgo", ".prof"}, false, func(w io.Writer, p *aggregate.Profile, o *options) error {
			return pprof.Write(w, p, o.labels.Labels)
		}},
		{foldedKind, []string{".folded", ".collapsed"}, true, func(w io.Writer, p *aggregate.Profile, o *options) error {
			return folded.Write(w, p, folded.Options{Event: p.MainEvent(), Counts: o.table.ShowSamples})
		}},
		{"svg", []string{".svg"}, true, func(w io.Writer, p *aggregate.Profile, o *options) error {
			return flame.WriteSVG(w, p, o.flameOptions(p))
		}},
		{htmlKind, []string{".html", ".htm"}, false, func(w io.Writer, p *aggregate.Profile, o *options) error {
			return flame.WriteHTML(w, p, o.flameOptions(p))
		}},
	}
}

// flameOptions puts in the graph what its readers must know, since they may
// never have seen this command's warnings.
func (o *options) flameOptions(p *aggregate.Profile) flame.Options {
	graph := flame.Options{Title: filepath.Base(o.inputs[0]), Event: p.MainEvent()}
	if len(o.inputs) > 1 {
		graph.Title = fmt.Sprintf("%s and %d more", graph.Title, len(o.inputs)-1)
	} else if graph.Title == "-" {
		graph.Title = "standard input"
	}
	if len(p.Faults) > 0 {
		graph.Notes = append(graph.Notes, "Part of the recording was damaged or missing.")
	}
	if p.Lost > 0 {
		graph.Notes = append(graph.Notes, fmt.Sprintf("%d samples were lost while recording.", p.Lost))
	}
	if p.Unselected > 0 {
		graph.Notes = append(graph.Notes, fmt.Sprintf("A selection left out %d other samples.", p.Unselected))
	}
	return graph
}

// otherEvents names the events that a format of one event leaves out, if any.
func otherEvents(p *aggregate.Profile) string {
	var others []string
	for i, event := range p.Events {
		if event.Samples > 0 && i != p.MainEvent() {
			others = append(others, event.Name)
		}
	}
	if others == nil {
		return ""
	}
	return text.Safe(fmt.Sprintf("This format holds one event, %s. Choose another with --event (%s), or write .html for all.",
		p.Events[p.MainEvent()].Name, text.Shorten(strings.Join(others, ", "), 200)))
}

func (k outputKind) nextStep(path string) string {
	if k.name != pprofKind || path == os.DevNull {
		return ""
	}
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	return " Next:\n  go tool pprof -http=: " + text.ShellWord(path)
}

// chooseKind finds the format that --format or the output's ending names.
func (o *options) chooseKind() (outputKind, error) {
	kinds := outputKinds()
	i := slices.IndexFunc(kinds, func(k outputKind) bool {
		if o.format != "" {
			return strings.EqualFold(o.format, k.name)
		}
		return o.output == "" || o.output == "-" || o.output == os.DevNull ||
			slices.ContainsFunc(k.endings, func(ending string) bool { return strings.HasSuffix(strings.ToLower(o.output), ending) })
	})
	switch {
	case i < 0 && o.format != "":
		return outputKind{}, cli.Usagef("there is no format %q; choose pprof, folded, svg or html", o.format)
	case i < 0:
		return outputKind{}, cli.Usagef("%s does not say which format to write; end it in .pb.gz, .pprof, .folded, .svg or .html, or give --format", text.Safe(o.output))
	}
	return kinds[i], nil
}

// chooseOutput settles the format and the output's path.
func (o *options) chooseOutput() (outputKind, error) {
	kind, err := o.chooseKind()
	switch {
	case err != nil:
		return kind, err
	case o.output == "":
		o.output = defaultStem(o.inputs) + kind.endings[0]
	case o.output == "-" && kind.name == pprofKind && term.IsTerminal(int(os.Stdout.Fd())):
		return outputKind{}, cli.Usagef("a pprof profile is binary and standard output is a terminal; redirect it, or use --stdio")
	}
	return kind, nil
}

// defaultStem is the input's name without ".data". What follows that, as in
// perf.data.old, stays, so that two recordings do not share an output.
func defaultStem(inputs []string) string {
	if len(inputs) > 1 {
		return "merged"
	}
	name := filepath.Base(inputs[0])
	for _, packed := range []string{".gz", ".zst", ".xz"} {
		name = strings.TrimSuffix(name, packed)
	}
	if at := strings.LastIndex(name+".", ".data."); at >= 0 {
		name = name[:at] + name[at+len(".data"):]
	}
	if strings.Trim(name, "-./") == "" {
		return "perf"
	}
	return name
}
