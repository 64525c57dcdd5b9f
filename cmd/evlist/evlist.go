// Package evlist is the command line of gperf evlist.
package evlist

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"gperf/format"
	"gperf/internal/cli"
	"gperf/internal/event"
	"gperf/internal/input"
	"gperf/internal/text"
)

type flags struct {
	input                 string
	rate, groups, verbose bool
}

// Command returns the evlist subcommand.
func Command() *cobra.Command {
	var f flags
	cmd := &cobra.Command{
		Use:   "evlist [flags]",
		Short: "List the events in a recording",
		Example: `  gperf evlist                 # the events in perf.data
  gperf evlist -v -i old.data  # with their attrs`,
		Args: cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			reader, err := input.Open(f.input)
			if err != nil {
				return err
			}
			defer reader.Close()
			_, err = fmt.Fprint(cmd.OutOrStdout(), f.list(reader.Layout().Events, reader.Features.Groups))
			for _, fault := range reader.Faults {
				cmd.PrintErrf("%s: %s\n", reader.Name, text.Safe(fault.Error()))
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&f.input, "input", "i", "perf.data", "read `FILE`, or with - standard input")
	cmd.Flags().BoolVarP(&f.rate, "freq", "F", false, "show each event's frequency or period")
	cmd.Flags().BoolVarP(&f.groups, "group", "g", false, "show each group on one line")
	cmd.Flags().BoolVarP(&f.verbose, "verbose", "v", false, "show each event's attr")
	return cmd
}

func (f *flags) list(events []*format.Event, groups []format.Group) string {
	starts, ends := map[int]bool{}, map[int]bool{}
	for _, group := range groups {
		if last := int(group.Leader) + int(group.Members) - 1; f.groups && group.Members > 0 && last < len(events) {
			starts[int(group.Leader)], ends[last] = true, true
		}
	}
	var out strings.Builder
	separator := "\n"
	for i, e := range events {
		if starts[i] {
			out.WriteString("{")
			separator = ","
		}
		out.WriteString(text.Safe(e.Name))
		switch {
		case f.verbose:
			out.WriteString(": " + event.Describe(&e.Attr))
		case f.rate && e.Has(format.FlagFreq):
			fmt.Fprintf(&out, ": sample_freq=%d", e.Period)
		case f.rate:
			fmt.Fprintf(&out, ": sample_period=%d", e.Period)
		}
		if ends[i] {
			out.WriteString("}")
			separator = "\n"
		}
		out.WriteString(separator)
	}
	return out.String()
}
