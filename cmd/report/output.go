package report

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/term"

	"gperf/internal/aggregate"
	"gperf/internal/cli"
	"gperf/internal/render/pprof"
	"gperf/internal/text"
)

// outputKind is a format that report writes to a file.
type outputKind struct {
	name string
	// endings starts with the one that a default output gets.
	endings []string
	write   func(io.Writer, *aggregate.Profile, *options) error
}

const pprofKind = "pprof"

func outputKinds() []outputKind {
	return []outputKind{
		{pprofKind, []string{".pb.gz", ".pprof", ".pgo", ".prof"}, func(w io.Writer, p *aggregate.Profile, o *options) error {
			return pprof.Write(w, p, o.labels.Labels)
		}},
	}
}

func (k outputKind) nextStep(path string) string {
	if k.name != pprofKind {
		return ""
	}
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	return " Next:\n  go tool pprof -http=: " + text.ShellWord(path)
}

// chooseOutput settles the format and the output's path.
func (o *options) chooseOutput() (outputKind, error) {
	if i := slices.Index(o.inputs, "-"); i >= 0 && slices.Contains(o.inputs[i+1:], "-") {
		return outputKind{}, cli.Usagef("standard input can be read only once")
	}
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
	case o.output == "":
		o.output = defaultStem(o.inputs) + kinds[i].endings[0]
	case o.output == "-" && kinds[i].name == pprofKind && term.IsTerminal(int(os.Stdout.Fd())):
		return outputKind{}, cli.Usagef("a pprof profile is binary and standard output is a terminal; redirect it, or use --stdio")
	}
	return kinds[i], nil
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
