package table

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"gperf/internal/render/terminal"
	"gperf/internal/selection"
)

// Options chooses the table's rows and columns. Start from DefaultOptions.
type Options struct {
	Sort SortKeys
	// Children adds to each row the samples taken in what it called, if the
	// profile has stacks.
	Children     bool
	ShowSamples  bool
	PercentLimit float64
	// Relative gives shares of the selected samples. Otherwise those of other
	// threads, binaries and functions still count towards the whole.
	Relative bool
	// Selection hides the rows of callers in other binaries and functions.
	Selection selection.Selection
	Graph     Graph
	Terminal  terminal.Terminal
	// Bare leaves out the headings.
	Bare bool
}

// DefaultOptions returns perf's defaults.
func DefaultOptions() Options {
	return Options{Sort: SortKeys{keyComm, keyDSO, keySymbol}, Children: true, Graph: Graph{threshold: -1}}
}

// AddFlags defines perf's flags for the options.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.VarP(&o.Sort, "sort", "s", "group the table by these `keys`: "+strings.Join(keyNames[:], ", "))
	flags.BoolVar(&o.Children, "children", o.Children, "count in each row the samples of what it called")
	flags.BoolFunc("no-children", "count only each row's own samples", func(value string) error {
		off, err := strconv.ParseBool(value)
		o.Children = !off
		return err
	})
	flags.BoolVarP(&o.ShowSamples, "show-nr-samples", "n", o.ShowSamples, "show numbers of samples")
	flags.Float64Var(&o.PercentLimit, "percent-limit", o.PercentLimit, "hide rows and branches under this `percent`")
	flags.Func("percentage", "under a selection, give shares of all samples or of the selected: `absolute|relative`", func(value string) error {
		if o.Relative = value == "relative"; !o.Relative && value != "absolute" {
			return errors.New("choose absolute or relative")
		}
		return nil
	})
	flags.VarP(&o.Graph, "call-graph", "g", "the table's call trees: `graph|fractal|folded|none[,PERCENT][,caller|callee][,count|period]`")
}

// FillGraphArg gives its default to a -g without a value: as in perf, one that
// comes last or before another flag. pflag's own optional values would read
// "-gcaller" as "-g -c aller".
func FillGraphArg(args []string) []string {
	var filled []string
	for i, arg := range args {
		filled = append(filled, arg)
		// It may end a run of switches, as in -ng.
		isGraph := arg == "--call-graph" || strings.HasPrefix(arg, "-") && strings.TrimLeft(arg[1:], "nqf") == "g"
		if isGraph && (i+1 == len(args) || strings.HasPrefix(args[i+1], "-")) {
			filled = append(filled, "graph")
		}
	}
	return filled
}

// NeedsCPU reports whether the profile must keep CPUs apart for this table.
func (o *Options) NeedsCPU() bool { return slices.Contains(o.Sort, keyCPU) }

// NeedsCallers reports whether the profile must have whole stacks.
func (o *Options) NeedsCallers() bool { return o.Children || !o.Graph.none }

// NeedsLines reports whether the profile must have source lines.
func (o *Options) NeedsLines() bool { return slices.Contains(o.Sort, keySourceLine) }

type sortKey uint8

const (
	keyComm sortKey = iota
	keyPID          // the thread, as in perf
	keyTID
	keyTGID
	keyCPU
	keyHost
	keyDSO
	keySymbol
	keySourceLine
)

var (
	keyNames  = [...]string{"comm", "pid", "tid", "tgid", "cpu", "host", "dso", "sym", "srcline"}
	keyTitles = [...]string{"Command", "    Pid:Command", "    Tid:Command", "   Tgid:Command", "CPU", "Host", "Shared Object", "Symbol", "Source:Line"}
)

// ofFrame reports whether the key describes a frame, as against a whole sample.
func (k sortKey) ofFrame() bool { return k >= keyDSO }

// SortKeys is the value of --sort.
type SortKeys []sortKey

// Set reads a list such as "comm,sym". With a leading "+" it adds to the keys so far.
func (s *SortKeys) Set(list string) error {
	var keys SortKeys
	if rest, adds := strings.CutPrefix(list, "+"); adds {
		keys, list = slices.Clone(*s), rest
	}
	for name := range strings.FieldsFuncSeq(strings.ToLower(list), func(r rune) bool { return r == ',' || r == ' ' }) {
		switch name {
		case "overhead":
			continue // rows are always in that order
		case "symbol":
			name = "sym"
		}
		key := slices.Index(keyNames[:], name)
		if key < 0 {
			return fmt.Errorf("gperf cannot sort by %q; it has %s", name, strings.Join(keyNames[:], ", "))
		}
		if !slices.Contains(keys, sortKey(key)) {
			keys = append(keys, sortKey(key))
		}
	}
	if len(keys) == 0 {
		return fmt.Errorf("name at least one of %s", strings.Join(keyNames[:], ", "))
	}
	*s = keys
	return nil
}

func (s *SortKeys) String() string {
	names := make([]string, len(*s))
	for i, key := range *s {
		names[i] = keyNames[key]
	}
	return strings.Join(names, ",")
}

// Type names the value in help texts.
func (*SortKeys) Type() string { return "keys" }

// Graph is the value of --call-graph.
type Graph struct {
	none bool
	// fractal gives a branch as a share of its parent, not of all samples.
	fractal bool
	// folded gives a line for each stack.
	folded bool
	// value is "count" or "period" to show that in place of a percentage.
	value string
	// order is "caller", "callee", or empty to follow Options.Children.
	order string
	// threshold is the least percentage shown, or negative for the default.
	threshold float64
}

// Set reads a list such as "graph,0.5,caller".
func (g *Graph) Set(list string) error {
	numbers := 0
	for word := range strings.SplitSeq(list, ",") {
		switch word {
		case "graph", "fractal", "folded", "none":
			g.none, g.fractal, g.folded = word == "none", word == "fractal", word == "folded"
		case "percent", "count", "period":
			g.value = word
		case "caller", "callee":
			g.order = word
		case "function": // perf's default, and all that gperf has
		default:
			percent, err := strconv.ParseFloat(word, 64)
			if numbers++; err != nil || !(percent >= 0) || numbers > 1 {
				return fmt.Errorf("gperf has no call-graph option %q; it has graph, fractal, folded, none, one percentage, caller, callee, percent, count and period", word)
			}
			g.threshold = percent
		}
	}
	return nil
}

func (*Graph) String() string { return "" }

// Type names the value in help texts.
func (*Graph) Type() string { return "graph" }
