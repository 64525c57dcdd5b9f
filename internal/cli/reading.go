package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gperf/internal/text"
)

// NoRecordingArgs is NoArgs for a command that takes its recording with -i.
func NoRecordingArgs(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return Usagef("unexpected argument %q; to read a recording, write -i %s", args[0], text.ShellWord(args[0]))
	}
	return nil
}

// AddForceFlag defines perf's -f, which many scripts pass. What it turns on in
// perf is always so here.
func AddForceFlag(flags *pflag.FlagSet) {
	flags.BoolP("force", "f", false, "read a recording whoever owns it, as gperf always does")
}
