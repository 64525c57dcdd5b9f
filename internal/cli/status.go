// Package cli holds what gperf's subcommands share: exit statuses, help
// layout and flag types.
package cli

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
)

// Status is an error that ends gperf silently with that exit status. It
// carries a workload's status out of record and trace.
type Status int

func (s Status) Error() string { return "exit status " + strconv.Itoa(int(s)) }

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// Usagef returns an error in how gperf was called, which exits with status 2.
func Usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// NoArgs refuses positional arguments as a usage error.
func NoArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return Usagef("unexpected argument %q; see '%s --help'", args[0], cmd.CommandPath())
	}
	return nil
}

// Execute runs the command that args select, prints its error and returns
// the exit status.
func Execute(root *cobra.Command, args []string) int {
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetArgs(args)
	root.SetHelpFunc(printHelp)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return Usagef("%w; '%s --help' lists the flags that gperf has", err, cmd.CommandPath())
	})
	if _, _, err := root.Find(args); err != nil && !isBuiltin(args) {
		root.PrintErrf("gperf: %v\n", err)
		return 2
	}
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[Status](err); ok {
		return int(status)
	}
	cmd.PrintErrf("%s: %v\n", cmd.CommandPath(), err)
	if errors.As(err, new(usageError)) {
		return 2
	}
	return 1
}

// isBuiltin reports whether args name a command that cobra adds only while
// executing.
func isBuiltin(args []string) bool {
	switch args[0] {
	case "help", "completion", cobra.ShellCompRequestCmd, cobra.ShellCompNoDescRequestCmd:
		return true
	}
	return false
}
