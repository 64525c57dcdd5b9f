//go:build !linux

package trace

import (
	"errors"

	"github.com/spf13/cobra"

	"gperf/internal/cli"
)

// Command returns gperf trace, which here only replays recordings.
func Command() *cobra.Command {
	var chosen choiceFlags
	var f viewFlags
	cmd := &cobra.Command{
		Use:   "trace -i RECORDING [flags]",
		Short: "Show the system calls in a recording",
		Example: `  gperf trace -i perf.data      # from 'gperf trace record' on Linux
  gperf trace -i perf.data -s   # counts and latencies`,
		DisableFlagsInUseLine: true,
		PreRunE: func(*cobra.Command, []string) error {
			if f.input == "" {
				return errors.New("tracing needs Linux; run 'gperf trace record' there, then read the file here with 'gperf trace -i'")
			}
			return f.symbols.Check()
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			choice, err := chosen.choice()
			if err == nil {
				err = f.settle(&choice, chosen.stacks, args)
			}
			if err != nil {
				return cli.Usagef("%w", err)
			}
			result, err := f.replay(choice)
			if err == nil {
				f.announce(cmd, result)
			}
			return err
		},
	}
	chosen.register(cmd.Flags())
	f.register(cmd.Flags())
	return cmd
}
