// Package version is the gperf version command.
package version

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"gperf/internal/cli"
)

// release is also read by the Makefile, to name packages.
const release = "0.1.0"

// commit is set by the Makefile in a git checkout.
var commit string

// String returns the release and, if it is known, the commit.
func String() string {
	if commit == "" {
		return release
	}
	return release + "+" + commit
}

// Command returns the version subcommand.
func Command() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print gperf's version",
		Example: "  gperf version",
		Args:    cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "gperf version %s %s %s/%s\n", String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
