// Package diff is the gperf diff command.
package diff

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"gperf/internal/aggregate"
	"gperf/internal/cli"
	"gperf/internal/outfile"
	"gperf/internal/render/calltree"
	"gperf/internal/render/diff"
	"gperf/internal/render/flame"
	"gperf/internal/render/summary"
	"gperf/internal/render/terminal"
	"gperf/internal/symbol"
	"gperf/internal/text"
)

type options struct {
	output           string
	stdio, normalize bool
	list             diff.Options
	profile          aggregate.Options
}

// Command returns gperf diff.
func Command() *cobra.Command {
	o := &options{}
	cmd := &cobra.Command{
		Use:   "diff [flags] [BEFORE AFTER]",
		Short: "Show what got slower and faster between two recordings",
		Example: `  gperf diff old.data new.data              # lists the changes and writes diff.svg
  gperf diff                                # perf.data.old against perf.data
  gperf diff --normalize mon.data tue.data  # runs of different lengths: compares shares`,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&o.output, "output", "o", "diff.svg", "the `file` for the differential flame graph")
	flags.BoolVar(&o.stdio, "stdio", false, "print the list and write no file")
	flags.BoolVar(&o.normalize, "normalize", false, "scale AFTER to the total of BEFORE")
	flags.BoolVar(&o.list.Children, "children", false, "count in each function the samples of what it called")
	flags.Float64Var(&o.list.PercentLimit, "percent-limit", 0.1, "hide changes under this `percent` of the total")
	o.profile.Selection.AddFlags(flags)
	cli.AddSymbolFlags(flags, &o.profile.Symbols)
	cli.AddForceFlag(flags)
	return cmd
}

// recordings applies perf's defaults to the arguments.
func recordings(args []string) ([]string, error) {
	switch {
	case len(args) == 0:
		return []string{"perf.data.old", "perf.data"}, nil
	case len(args) == 1:
		return []string{"perf.data.old", args[0]}, nil
	case len(args) > 2:
		return nil, cli.Usagef("give two recordings, not %d", len(args))
	case args[0] == "-" && args[1] == "-":
		return nil, cli.Usagef("standard input can be read only once")
	}
	return args, nil
}

func (o *options) run(cmd *cobra.Command, args []string) error {
	paths, err := recordings(args)
	if err != nil {
		return err
	}
	out := outfile.File{Path: o.output, Inputs: paths}
	switch {
	case o.stdio && cmd.Flags().Changed("output"):
		return cli.Usagef("--stdio writes no file; leave out it or -o")
	case !strings.EqualFold(filepath.Ext(o.output), ".svg"):
		return cli.Usagef("the differential flame graph is an SVG; end %s in .svg", text.Safe(o.output))
	case !o.stdio:
		if err := out.Check(); err != nil {
			return err
		}
	}
	o.profile.LeavesOnly = o.stdio && !o.list.Children
	profiles, err := o.load(paths)
	if err != nil {
		return err
	}
	for i, profile := range profiles {
		var health bytes.Buffer
		if summary.Health(&health, profile); health.Len() > 0 {
			fmt.Fprintf(cmd.ErrOrStderr(), "In %s:\n%s\n", text.Safe(paths[i]), &health)
		}
	}
	comparison, err := calltree.Compare(profiles[0], profiles[1], o.normalize)
	if err != nil {
		return err
	}
	if !o.stdio {
		// The file comes first, since a closed pipe ends the program.
		title := filepath.Base(paths[0]) + " → " + filepath.Base(paths[1])
		if err := out.Write(func(w io.Writer) error { return flame.WriteDifferential(w, comparison, title) }); err != nil {
			return err
		}
		defer fmt.Fprintf(cmd.ErrOrStderr(), "\nWrote %s.\n", text.Safe(o.output))
	}
	o.list.Terminal = terminal.Detect(os.Stdout)
	return diff.Write(cmd.OutOrStdout(), comparison, o.list)
}

func (o *options) load(paths []string) (profiles [2]*aggregate.Profile, err error) {
	if err := o.profile.Symbols.Check(); err != nil {
		return profiles, err
	}
	for _, path := range paths {
		// The usual message would recommend -i, which diff lacks.
		if _, err := os.Stat(path); path != "-" && errors.Is(err, fs.ErrNotExist) {
			return profiles, fmt.Errorf("%s: there is no such recording; name two, as in 'gperf diff old.data new.data'", text.Safe(path))
		}
	}
	cli.TuneHeap()
	o.profile.Symbols.Sharing = new(symbol.Sharing)
	defer o.profile.Symbols.Sharing.Close()
	var loading errgroup.Group
	for i := range profiles {
		loading.Go(func() (err error) {
			profiles[i], err = aggregate.Load(paths[i:i+1], o.profile)
			return err
		})
	}
	err = loading.Wait()
	return profiles, err
}
