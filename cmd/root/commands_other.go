//go:build !linux

package root

import (
	"errors"

	"github.com/spf13/cobra"
)

// linuxCommands exist elsewhere only to say why they cannot run.
func linuxCommands() (commands []*cobra.Command) {
	for _, name := range []string{"list", "probe", "record"} {
		commands = append(commands, &cobra.Command{
			Use: name, Short: "Needs Linux", DisableFlagParsing: true,
			RunE: func(*cobra.Command, []string) error {
				return errors.New("recording needs Linux; record there, then read the file here with 'gperf report'")
			},
		})
	}
	return commands
}
