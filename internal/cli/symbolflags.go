package cli

import (
	"strconv"

	"github.com/spf13/pflag"

	"gperf/internal/symbol"
)

// AddSymbolFlags defines the flags that say where names come from. Call
// options.Check once they are parsed.
func AddSymbolFlags(flags *pflag.FlagSet, options *symbol.Options) {
	flags.BoolVar(&options.NoInline, "no-inline", false, "skip debug info: no inline frames, files or lines")
	flags.BoolFunc("inline", "show inline frames (the default)", func(value string) error {
		inline, err := strconv.ParseBool(value)
		options.NoInline = !inline
		return err
	})
	flags.StringVar(&options.SymFS, "symfs", "", "look for binaries and debug files under this `folder`")
	flags.StringVar(&options.Kallsyms, "kallsyms", "", "a copy of the recorded machine's /proc/kallsyms, as a `file`")
	flags.StringVarP(&options.Vmlinux, "vmlinux", "k", "", "the recorded kernel's vmlinux `file`")
}
