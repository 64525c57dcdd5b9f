package report

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gperf/format"
	"gperf/internal/cli"
	"gperf/internal/input"
	"gperf/internal/outfile"
	"gperf/internal/render/calltree"
	"gperf/internal/render/facts"
	"gperf/internal/render/pprof"
	"gperf/internal/render/summary"
	"gperf/internal/render/table"
	"gperf/internal/render/terminal"
	"gperf/internal/render/webui"
	"gperf/internal/text"
)

// chooseView returns what the flags ask for. As in perf, a flag of the table
// is enough to get the table.
func (o *options) chooseView() (func(*cobra.Command) error, error) {
	var tableFlags []string
	o.tableFlags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			tableFlags = append(tableFlags, "--"+flag.Name)
		}
	})
	toFile := o.output != "" || o.format != ""
	if o.header {
		tableFlags = append(tableFlags, "--header")
	}
	if kind, err := o.chooseKind(); toFile && err == nil && kind.name == foldedKind && len(tableFlags) == 1 && o.table.ShowSamples {
		tableFlags = nil
	}
	// perf takes --stdio beside --header-only and --stats.
	if o.stdio && !o.headerOnly && !o.stats {
		tableFlags = []string{"--stdio"}
	}
	chosen, flags := o.writeFile, []string(nil)
	for _, view := range []struct {
		wanted bool
		flag   string
		run    func(*cobra.Command) error
	}{
		{len(tableFlags) > 0, strings.Join(tableFlags, " "), o.printTable},
		{o.headerOnly || o.stats, "--header-only or --stats", o.printFacts},
		{o.http != "", "--http", o.serve},
		{toFile, "-o or --format", o.writeFile},
	} {
		if view.wanted {
			chosen, flags = view.run, append(flags, view.flag)
		}
	}
	if len(flags) > 1 {
		return nil, cli.Usagef("%s cannot go with %s; ask for one view at a time", flags[0], flags[1])
	}
	return chosen, nil
}

func (o *options) printTable(cmd *cobra.Command) error {
	if o.header {
		if slices.Contains(o.inputs, "-") {
			return cli.Usagef("--header cannot go with -i -; store the recording in a file first")
		}
		if err := o.printFacts(cmd); err != nil {
			return err
		}
	}
	o.profile.CPU, o.profile.LeavesOnly = o.table.NeedsCPU(), !o.table.NeedsCallers()
	// Lines come from the debug info that --no-inline would skip.
	flatten := o.profile.Symbols.NoInline && o.table.NeedsLines()
	o.profile.Symbols.NoInline = o.profile.Symbols.NoInline && !flatten
	profile, err := o.load()
	if err != nil {
		return err
	}
	for i := 0; flatten && i < len(profile.Locations); i++ {
		profile.Locations[i].Frames = calltree.WithoutInlines(profile.Locations[i].Frames)
	}
	releaseLoader()
	// Warnings come first: few readers reach the table's end.
	summary.Health(cmd.ErrOrStderr(), profile)
	o.table.Selection = o.profile.Selection
	o.table.Terminal, o.table.Bare = terminal.Detect(os.Stdout), o.quiet
	return outfile.File{Path: "-"}.Write(func(w io.Writer) error { return table.Write(w, profile, o.table) })
}

// releaseLoader frees the tables that built the profile, so that a view's own
// reuse their memory.
func releaseLoader() { runtime.GC() }

// printFacts prints what needs no replay: headers and record counts.
func (o *options) printFacts(cmd *cobra.Command) error {
	if o.stats && !o.profile.Selection.IsEmpty() {
		return cli.Usagef("--stats counts every record; for a selection, use --stdio -n")
	}
	for _, path := range o.inputs {
		if err := o.printFactsOf(cmd, path); err != nil {
			return err
		}
	}
	return nil
}

func (o *options) printFactsOf(cmd *cobra.Command, path string) error {
	recording, err := input.Open(path)
	if err != nil {
		return err
	}
	defer recording.Close()
	out := cmd.OutOrStdout()
	if len(o.inputs) > 1 {
		fmt.Fprintf(out, "# %s\n", recording.Name)
	}
	if o.header || o.headerOnly {
		err = facts.WriteHeader(out, recording.Reader)
	}
	if err == nil && o.stats {
		err = facts.WriteStats(out, recording.Reader)
	}
	faults := recording.Faults
	if errors.Is(err, format.ErrTruncated) || errors.Is(err, format.ErrCorrupt) {
		faults, err = append(faults, err), nil
	}
	for _, fault := range faults {
		fmt.Fprintf(cmd.ErrOrStderr(), "%s: %s\n", recording.Name, text.Safe(fault.Error()))
	}
	return err
}

func (o *options) serve(cmd *cobra.Command) error {
	server, err := webui.Listen(o.http)
	if err != nil {
		return err
	}
	defer server.Close()
	o.profile.CPU = o.labels.CPU
	profile, err := o.load()
	if err != nil {
		return err
	}
	summary.Health(cmd.ErrOrStderr(), profile)
	var encoded bytes.Buffer
	if err := pprof.Write(&encoded, profile, o.labels.Labels); err != nil {
		return err
	}
	debug.SetGCPercent(100) // pprof's model is all pointers
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return server.Serve(ctx, encoded.Bytes(), cmd.ErrOrStderr())
}
