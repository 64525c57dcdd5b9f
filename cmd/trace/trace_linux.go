package trace

import (
	"errors"

	"github.com/spf13/cobra"

	"gperf/internal/cli"
	"gperf/internal/event"
	"gperf/internal/recorder"
	"gperf/internal/trace"
)

// Command returns gperf trace.
func Command() *cobra.Command {
	var f traceFlags
	cmd := &cobra.Command{
		Use:   "trace [flags] [--] [COMMAND [ARG...]]",
		Short: "Show system calls as they happen",
		Long: `Show the system calls of a command, of running processes or of the whole system,
with their arguments decoded. Tracepoints and BPF objects can join the stream.`,
		Example: `  sudo gperf trace ls                          # every call of a command and its children
  sudo gperf trace -e %file --failure make     # files that were not found
  sudo gperf trace -p 1234 --duration 10       # calls that take over 10 ms
  sudo gperf trace -s ./server                 # counts and latencies
  sudo gperf trace -e 'open*,sched:*exec' -a   # calls and tracepoints, everywhere
  sudo gperf trace record ./server             # into perf.data, for -i or gperf report`,
		DisableFlagsInUseLine: true,
		Args:                  cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := f.run(cmd, args)
			if err == nil {
				f.announce(cmd, result)
			}
			return exit(result.Status, err)
		},
	}
	f.register(cmd.Flags())
	cmd.AddCommand(recordCommand())
	return cmd
}

func (f *traceFlags) run(cmd *cobra.Command, args []string) (result trace.Result, err error) {
	if err := f.settle(cmd.Flags(), args); err != nil {
		return result, cli.Usagef("%w", err)
	}
	if err := f.symbols.Check(); err != nil {
		return result, err
	}
	if f.input == "" {
		return trace.Live(f.options, f.view, f.symbols)
	}
	return f.replay(f.options.Choice)
}

func recordCommand() *cobra.Command {
	var f captureFlags
	var file recorder.Options
	cmd := &cobra.Command{
		Use:   "record [flags] [--] [COMMAND [ARG...]]",
		Short: "Record system calls into perf.data",
		Example: `  sudo gperf trace record ./server
  gperf trace -i perf.data             # the calls, one to a line
  gperf report                         # time in system calls, by stack`,
		DisableFlagsInUseLine: true,
		RunE: func(_ *cobra.Command, args []string) error {
			f.options.Target.Command = args
			if err := errors.Join(f.settle(), f.options.Target.Check()); err != nil {
				return cli.Usagef("%w", err)
			}
			return exit(trace.Record(f.options, file))
		},
	}
	flags := cmd.Flags()
	f.register(flags, event.StacksAuto)
	f.options.BPF.AddFlags(flags)
	flags.StringVarP(&f.options.Output, "output", "o", "perf.data", "write to `FILE`, or with - to standard output")
	flags.BoolFuncP("compress", "z", "compress with zstd", func(string) error {
		file.CompressionLevel = 1
		return nil
	})
	flags.BoolVarP(&file.Quiet, "quiet", "q", false, "print nothing but errors")
	return cmd
}

func exit(status int, err error) error {
	switch {
	case errors.As(err, new(*event.SyntaxError)):
		return cli.Usagef("%w", err)
	case err == nil && status != 0:
		return cli.Status(status)
	}
	return err
}
