// Package list is the command line of gperf list.
package list

import (
	"bufio"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gperf/internal/event"
	"gperf/internal/text"
)

// Command returns the list subcommand.
func Command() *cobra.Command {
	return &cobra.Command{
		Use:   "list [KIND|PATTERN...]",
		Short: "List the events that this machine offers",
		Long: `List the events that 'gperf record -e' takes on this machine. An argument is a
kind (hw, sw, cache, pmu or tracepoint), a shell pattern, or part of a name.`,
		Example: `  gperf list                 # everything
  gperf list hw sw           # counters and software events
  sudo gperf list 'sched:*'  # the scheduler's tracepoints`,
		RunE: run,
	}
}

func run(cmd *cobra.Command, patterns []string) error {
	offers, noTracepoints := event.Host().Offers()
	out := bufio.NewWriter(cmd.OutOrStdout())
	found := false
	for _, offer := range offers {
		if len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool { return matches(offer, pattern) }) {
			fmt.Fprintf(out, "%-50s [%s]\n", text.Safe(offer.Name), offer.Kind)
			found = true
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	if !found {
		cmd.PrintErrf("no event on this machine matches %s\n", strings.Join(patterns, " or "))
	}
	if noTracepoints != nil {
		cmd.PrintErrf("tracepoints are not listed: %v\n", noTracepoints)
	}
	return nil
}

func matches(offer event.Offer, pattern string) bool {
	kinds := map[string]string{
		"hw": "hardware", "hardware": "hardware", "sw": "software", "software": "software",
		"cache": "cache", "hwcache": "cache", "pmu": "pmu", "tracepoint": "tracepoint",
	}
	if kind, ok := kinds[pattern]; ok {
		return offer.Kind == kind
	}
	// A star must match a PMU's slashes too.
	matched, _ := path.Match(strings.ReplaceAll(pattern, "/", " "), strings.ReplaceAll(offer.Name, "/", " "))
	return matched || strings.Contains(offer.Name, pattern)
}
