// Package record is the command line of gperf record.
package record

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"gperf/internal/bpfevent"
	"gperf/internal/cli"
	"gperf/internal/event"
	"gperf/internal/offcpu"
	"gperf/internal/recorder"
)

// Command returns the record subcommand.
func Command() *cobra.Command {
	var f flags
	cmd := &cobra.Command{
		Use:   "record [flags] [--] [COMMAND [ARG...]]",
		Short: "Record a profile into perf.data",
		Long: `Record samples of a command, of running processes or of the whole system into
perf.data. Stacks are whole, also without frame pointers, and the file holds the
names that it needs. Linux perf reads it too.`,
		Example: `  gperf record ./server                      # CPU time, with whole stacks
  gperf record -p 1234 --duration 10s        # a running process
  sudo gperf record --off-cpu ./server       # time spent waiting, too
  sudo gperf record -a -e 'sched:*' sleep 1  # tracepoints, on every CPU
  sudo gperf record -e prog.o ./server       # the events that a BPF object keeps`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			f.options.Capture.Target.Command = args
			err := f.run(cmd)
			if errors.As(err, new(*event.SyntaxError)) {
				return cli.Usagef("%w", err)
			}
			return err
		},
	}
	f.register(cmd.Flags())
	return cmd
}

func (f *flags) run(cmd *cobra.Command) error {
	options, config := &f.options, &f.options.Capture
	if f.verbose > 0 {
		config.Logf = func(format string, args ...any) { cmd.PrintErrln(fmt.Sprintf(format, args...)) }
	}
	specs, err := f.specs()
	if err != nil {
		return err
	}
	machine := event.Host()
	if len(specs) == 0 {
		config.Events = machine.Default()
	} else if config.Events, err = machine.Resolve(specs); err != nil {
		return err
	}
	for _, e := range config.Events {
		if f.allUser {
			e.CountOnlyIn("u")
		} else if f.allKernel {
			e.CountOnlyIn("k")
		}
	}
	f.bpf.Verbose, f.bpf.NoInherit = f.verbose > 0, config.Sampling.NoInherit
	if !options.Quiet {
		f.bpf.Warnings = cmd.ErrOrStderr()
	}
	sources, err := bpfevent.New(specs, f.bpf)
	if err != nil {
		return err
	}
	if f.dryRun {
		sources.Describe(cmd.OutOrStdout(), config.Events)
		return nil
	}
	config.Extensions = append(config.Extensions, sources.Extension())
	if err := f.check(); err != nil {
		return cli.Usagef("%w", err)
	}
	if f.offCPU {
		waits := offcpu.New(config.Sampling.CallGraph)
		config.Extensions, options.Stages = append(config.Extensions, waits.Extension()), append(options.Stages, waits)
	}
	status, err := recorder.Run(*options)
	if err == nil && status != 0 {
		return cli.Status(status)
	}
	return err
}
