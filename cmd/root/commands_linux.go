package root

import (
	"github.com/spf13/cobra"

	"gperf/cmd/list"
	"gperf/cmd/probe"
	"gperf/cmd/record"
)

func linuxCommands() []*cobra.Command {
	return []*cobra.Command{list.Command(), probe.Command(), record.Command()}
}
