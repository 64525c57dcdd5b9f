package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// printHelp puts the examples first: most readers come for a line to copy.
func printHelp(cmd *cobra.Command, _ []string) {
	var text strings.Builder
	if cmd.HasExample() {
		fmt.Fprintf(&text, "Examples:\n%s\n\n", strings.Trim(cmd.Example, "\n"))
	}
	about := cmd.Long
	if about == "" {
		about = cmd.Short + "."
	}
	fmt.Fprintf(&text, "%s\n\nUsage:\n  %s\n", strings.TrimSpace(about), cmd.UseLine())
	if cmd.HasAvailableSubCommands() {
		text.WriteString("\nCommands:\n")
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				fmt.Fprintf(&text, "  %-12s%s\n", sub.Name(), sub.Short)
			}
		}
	}
	// Nobody types --quiet=true; the blanks keep the columns in line.
	const switchValues = "[=true|false]"
	flags := strings.ReplaceAll(cmd.Flags().FlagUsagesWrapped(120), switchValues, strings.Repeat(" ", len(switchValues)))
	fmt.Fprintf(&text, "\nFlags:\n%s", flags)
	_, _ = fmt.Fprint(cmd.OutOrStdout(), text.String())
}
