// Package script is the gperf script command.
package script

import (
	"errors"
	"fmt"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"gperf/internal/cli"
	"gperf/internal/input"
	"gperf/internal/render/script"
	"gperf/internal/text"
)

// Command returns gperf script.
func Command() *cobra.Command {
	var (
		options script.Options
		inputs  []string
	)
	cmd := &cobra.Command{
		Use:   "script [-i perf.data] [flags]",
		Short: "Print each sample of a recording, as perf script does",
		Example: `  gperf script                              # every sample of perf.data, with its stack
  gperf script -F +pid > firefox.txt        # for the Firefox Profiler
  gperf script -F comm,time,event,trace     # tracepoints, a line each
  gperf script --json | jq '.stack[0].sym'`,
		Args: cli.NoRecordingArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return cli.ReadInputs(cmd, inputs, func(inputs []string) error { return run(cmd, inputs, options) })
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVarP(&inputs, "input", "i", []string{"perf.data"}, "the `recording`, or - for standard input")
	flags.VarP(&options.Fields, "fields", "F", "print these `fields`, or with + and - change the usual ones: "+script.FieldNames())
	flags.BoolVarP(&options.HideStacks, "hide-call-graph", "G", false, "print no stacks")
	flags.IntVar(&options.MaxStack, "max-stack", 0, "print at most `N` addresses of a stack")
	flags.BoolVar(&options.Nanoseconds, "ns", false, "print times to the nanosecond")
	flags.BoolVar(&options.JSON, "json", false, "print each sample as a JSON object on one line")
	flags.BoolVar(&options.Header, "header", false, "begin with the recording's header")
	flags.BoolVar(&options.Show.Lost, "show-lost-events", false, "also print where samples were lost")
	flags.BoolVar(&options.Show.Task, "show-task-events", false, "also print forks, execs, renames and exits")
	flags.BoolVar(&options.Show.Mmap, "show-mmap-events", false, "also print mappings")
	flags.BoolVar(&options.Show.BPF, "show-bpf-events", false, "also print BPF programs as they come and go")
	flags.BoolVar(&options.Show.Switch, "show-switch-events", false, "also print context switches")
	options.Selection.AddFlags(flags)
	cli.AddSymbolFlags(flags, &options.Symbols)
	cli.AddForceFlag(flags)
	return cmd
}

func run(cmd *cobra.Command, inputs []string, options script.Options) error {
	switch {
	case len(inputs) > 1:
		return cli.Usagef("script reads one recording; run it on each, or merge them with 'gperf report'")
	case options.JSON && (options.Header || options.Show != script.Show{}):
		return cli.Usagef("--json prints only samples; leave out --header and the --show flags")
	case options.MaxStack < 0:
		return cli.Usagef("--max-stack must not be negative")
	}
	if err := options.Symbols.Check(); err != nil {
		return err
	}
	recording, err := input.Open(inputs[0])
	if err != nil {
		return err
	}
	defer recording.Close()
	// A reader that has seen enough, like head, is no failure.
	signal.Ignore(syscall.SIGPIPE)
	warnings, err := script.Write(cmd.OutOrStdout(), recording, options)
	if errors.Is(err, syscall.EPIPE) {
		return nil
	}
	for _, warning := range warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), text.Safe(warning))
	}
	return err
}
