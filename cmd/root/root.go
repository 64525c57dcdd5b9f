// Package root assembles gperf's tree of commands.
package root

import (
	"github.com/spf13/cobra"

	"gperf/cmd/diff"
	"gperf/cmd/evlist"
	"gperf/cmd/report"
	"gperf/cmd/script"
	"gperf/cmd/trace"
	"gperf/cmd/version"
)

// Command returns gperf with all its subcommands.
func Command() *cobra.Command {
	root := &cobra.Command{
		Use:   "gperf COMMAND",
		Short: "Profile and trace Linux programs",
		Example: `  gperf record ./server      # writes perf.data, with whole stacks
  gperf report               # writes perf.pb.gz for go tool pprof
  gperf trace ls             # shows system calls`,
	}
	root.AddCommand(diff.Command(), evlist.Command(), report.Command(), script.Command(), trace.Command(), version.Command())
	root.AddCommand(linuxCommands()...)
	return root
}
