package table

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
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
	Graph    Graph
	Terminal Terminal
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
	flags.VarP(&o.Graph, "call-graph", "g", "the table's call trees: `graph|fractal|none[,PERCENT][,caller|callee]`")
	flags.Lookup("call-graph").NoOptDefVal = "graph"
}

// TakeArgs reads the value in "-g caller". Since -g may stand alone, pflag
// leaves such a value among the arguments. It returns the others.
func (o *Options) TakeArgs(flags *pflag.FlagSet, args []string) (rest []string, err error) {
	if !flags.Changed("call-graph") || len(args) == 0 {
		return args, nil
	}
	return args[1:], o.Graph.Set(args[0])
}

// NeedsCPU reports whether the profile must keep CPUs apart for this table.
func (o *Options) NeedsCPU() bool { return slices.Contains(o.Sort, keyCPU) }

// NeedsLines reports whether the profile must have source lines.
func (o *Options) NeedsLines() bool { return slices.Contains(o.Sort, keySourceLine) }

type sortKey uint8

const (
	keyComm sortKey = iota
	keyPID
	keyTID
	keyCPU
	keyHost
	keyDSO
	keySymbol
	keySourceLine
)

var (
	keyNames  = [...]string{"comm", "pid", "tid", "cpu", "host", "dso", "sym", "srcline"}
	keyTitles = [...]string{"Command", "Pid:Command", "Tid:Command", "CPU", "Host", "Shared Object", "Symbol", "Source:Line"}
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
		case "tgid":
			name = "pid"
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
		case "graph", "fractal", "none":
			g.none, g.fractal = word == "none", word == "fractal"
		case "caller", "callee":
			g.order = word
		case "function", "percent": // perf's defaults, and all that gperf has
		default:
			percent, err := strconv.ParseFloat(word, 64)
			if numbers++; err != nil || !(percent >= 0) || numbers > 1 {
				return fmt.Errorf("gperf has no call-graph option %q; it has graph, fractal, none, one percentage, caller and callee", word)
			}
			g.threshold = percent
		}
	}
	return nil
}

func (*Graph) String() string { return "" }

// Type names the value in help texts.
func (*Graph) Type() string { return "graph" }
