// Package report is the gperf report command.
package report

import (
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gperf/internal/aggregate"
	"gperf/internal/cli"
	"gperf/internal/outfile"
	"gperf/internal/render/summary"
	"gperf/internal/render/table"
	"gperf/internal/text"
)

type options struct {
	inputs         []string
	output, format string
	quiet          bool
	labels         labelsFlag
	profile        aggregate.Options

	stdio, header, headerOnly, stats bool
	http                             string
	table                            table.Options
	tableFlags                       *pflag.FlagSet
}

// Command returns gperf report.
func Command() *cobra.Command {
	o := &options{labels: defaultLabels(), table: table.DefaultOptions(), tableFlags: pflag.NewFlagSet("table", pflag.ContinueOnError)}
	cmd := &cobra.Command{
		Use:   "report [-i perf.data] [flags]",
		Short: "Turn a recording into a symbolized profile",
		Example: `  gperf report                          # perf.data to perf.pb.gz, for go tool pprof
  gperf report -i run.data -o run.html  # a flame graph
  gperf report --stdio                  # perf's table
  gperf report -i a.data -i b.data -o fleet.pb.gz`,
		// parse does it, since pflag cannot read -g as perf does.
		DisableFlagParsing: true,
		Args:               parse,
		RunE:               o.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVarP(&o.inputs, "input", "i", []string{"perf.data"}, "the `recording`, or - for standard input; repeat it to merge several")
	flags.StringVarP(&o.output, "output", "o", "", "the `file` to write, or - for standard output; its ending picks the format")
	flags.StringVar(&o.format, "format", "", "the output's `format`: pprof, folded, svg or html")
	flags.Var(&o.labels, "labels", "pprof labels to add to the usual ones (cpu), to keep alone (comm, pid, tid, host), or none")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "print only what is wrong")
	flags.StringVar(&o.http, "http", "", "serve pprof's web UI at this `address`; :PORT is on loopback")
	flags.BoolVar(&o.headerOnly, "header-only", false, "print what the recording says about itself")
	flags.BoolVar(&o.stats, "stats", false, "count the recording's records by type")
	flags.BoolVar(&o.stdio, "stdio", false, "print perf's table and write no file")
	flags.BoolVar(&o.header, "header", false, "begin the table with the recording's header")
	o.tableFlags.SortFlags = false
	o.table.AddFlags(o.tableFlags)
	flags.AddFlagSet(o.tableFlags)
	o.profile.Selection.AddFlags(flags)
	cli.AddSymbolFlags(flags, &o.profile.Symbols)
	cli.AddForceFlag(flags)
	return cmd
}

func parse(cmd *cobra.Command, args []string) error {
	flags := cmd.Flags()
	if err := flags.Parse(table.FillGraphArg(args)); err != nil {
		return cmd.FlagErrorFunc()(cmd, err)
	}
	if flags.Changed("help") {
		return pflag.ErrHelp
	}
	return cli.NoRecordingArgs(cmd, flags.Args())
}

func (o *options) run(cmd *cobra.Command, _ []string) error {
	if i := slices.Index(o.inputs, "-"); i >= 0 && slices.Contains(o.inputs[i+1:], "-") {
		return cli.Usagef("standard input can be read only once")
	}
	view, err := o.chooseView()
	if err != nil {
		return err
	}
	return cli.ReadInputs(cmd, o.inputs, func(inputs []string) error {
		o.inputs = inputs
		return view(cmd)
	})
}

func (o *options) writeFile(cmd *cobra.Command) error {
	kind, err := o.chooseOutput()
	if err != nil {
		return err
	}
	out := outfile.File{Path: o.output, Inputs: o.inputs}
	if err := out.Check(); err != nil {
		return err
	}
	o.profile.CPU, o.profile.Timeline = o.labels.CPU, kind.name == htmlKind
	profile, err := o.load()
	if err != nil {
		return err
	}
	if kind.name != pprofKind {
		releaseLoader()
	}
	if err := out.Write(func(w io.Writer) error { return kind.write(w, profile, o) }); err != nil {
		return err
	}
	stderr := cmd.ErrOrStderr()
	if !o.quiet {
		summary.Hottest(stderr, profile)
	}
	summary.Health(stderr, profile)
	if note := otherEvents(profile); kind.oneEvent && note != "" {
		fmt.Fprintln(stderr, note)
	}
	if !o.quiet && o.output != "-" {
		fmt.Fprintf(stderr, "Wrote %s.%s\n", text.Safe(o.output), kind.nextStep(o.output))
	}
	return nil
}

func (o *options) load() (*aggregate.Profile, error) {
	if err := o.profile.Symbols.Check(); err != nil {
		return nil, err
	}
	var done atomic.Int64
	o.profile.Progress = func(records int) { done.Add(int64(records)) }
	defer cli.ShowProgress(func() string { return fmt.Sprintf("Reading and naming: %d records", done.Load()) })()
	return aggregate.Load(o.inputs, o.profile)
}
