package cli

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gperf/format"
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

// ReadInputs runs read on the recordings that -i names. Without -i that is
// perf.data or, if there is none, a pipe on standard input.
//
// perf prefers any pipe, and so hangs in a script whose own input is one. But
// perf.data must not pass for a recording that was piped in, and that may
// begin to arrive at any time.
func ReadInputs(cmd *cobra.Command, inputs []string, read func(inputs []string) error) error {
	TuneHeap()
	if info, err := os.Stdin.Stat(); cmd.Flags().Changed("input") || err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
		return read(inputs)
	}
	const recorderStart = 5 * time.Second
	if _, err := os.Stat(inputs[0]); errors.Is(err, fs.ErrNotExist) && recordingIsPiped(recorderStart) {
		return read([]string{"-"})
	}
	check := func() error {
		if recordingIsPiped(0) {
			return Usagef("there is a recording on standard input and another in %s; choose with '-i -' or '-i %[1]s'", inputs[0])
		}
		return nil
	}
	if err := check(); err != nil {
		return err
	}
	if err := read(inputs); err != nil {
		return err
	}
	return check()
}

func recordingIsPiped(patience time.Duration) bool {
	const headerStart = 16 // the magic number and the header's size
	_, _, err := format.Identify(peekStdin(headerStart, patience))
	return err == nil
}
