// Command gperf is a Linux profiler and tracer.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"gperf/internal/cli"
)

func main() {
	os.Exit(cli.Execute(rootCommand(), os.Args[1:]))
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "gperf COMMAND",
		Short: "Profile and trace Linux programs",
		Example: `  gperf record ./server      # writes perf.data, with whole stacks
  gperf report               # writes perf.pb.gz for go tool pprof
  gperf trace ls             # shows system calls`,
	}
	root.AddCommand(
	// One subcommand a line, in alphabetical order.
	)
	return root
}
