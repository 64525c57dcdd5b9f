package root

import (
	"github.com/spf13/cobra"
)

func linuxCommands() []*cobra.Command {
	return []*cobra.Command{}
}
