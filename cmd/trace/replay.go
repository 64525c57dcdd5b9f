// Package trace is the command line of gperf trace.
package trace

import (
	"io"

	"github.com/spf13/cobra"

	"gperf/internal/input"
	"gperf/internal/outfile"
	"gperf/internal/trace"
)

// replay is trace -i, which runs on every system.
func (f *viewFlags) replay(choice trace.Choice) (result trace.Result, err error) {
	output := outfile.File{Path: f.output, Inputs: []string{f.input}}
	if err := output.Check(); err != nil {
		return result, err
	}
	recording, err := input.Open(f.input)
	if err != nil {
		return result, err
	}
	defer recording.Close()
	err = output.Write(func(w io.Writer) (err error) {
		result, err = trace.Replay(recording, w, choice, f.view, f.symbols)
		return err
	})
	return result, err
}

func (f *viewFlags) announce(cmd *cobra.Command, result trace.Result) {
	for _, note := range result.Notes {
		cmd.PrintErrln("gperf:", note)
	}
	cmd.PrintErrln("gperf:", result.Counts.Describe(f.view.SummaryOnly))
}
