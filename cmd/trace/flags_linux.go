package trace

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"gperf/internal/capture"
	"gperf/internal/event"
	"gperf/internal/trace"
)

// captureFlags are those that trace and trace record share.
type captureFlags struct {
	choiceFlags
	options trace.Options
}

func (f *captureFlags) register(set *pflag.FlagSet, stacks event.StackMode) {
	f.choiceFlags.register(set)
	o := &f.options
	o.Target.AddFlags(set)
	set.Lookup("cgroup").Usage = "cover only these `CGROUP`s"
	set.Func("filter-pids", "leave out these `PID`s", capture.AppendIDs(&o.FilterPIDs))
	set.BoolVar(&o.NoInherit, "no-inherit", false, "leave out child processes")
	set.IntVar(&o.StringLimit, "string-limit", 32, "keep the first `N` bytes of each buffer")
	o.CallGraph.Mode = stacks
	set.Var(&o.CallGraph, "call-graph", "how to get stacks: auto, unwind[,SIZE], fp, dwarf[,SIZE] or none")
	set.FuncP("mmap-pages", "m", "give each CPU rings of `SIZE` pages, or bytes as in 4M (default 16M)", func(value string) (err error) {
		o.RingSize, err = capture.ParseRingSize(value)
		return err
	})
}

// settle fills in the options that depend on several flags.
func (f *captureFlags) settle() (err error) {
	o := &f.options
	if o.Choice, err = f.choice(); err != nil {
		return err
	}
	if f.stacks && o.CallGraph.Mode == event.StacksNone {
		o.CallGraph.Mode = event.StacksAuto
	}
	switch {
	case o.Output == "":
		return errNoOutput
	case o.StringLimit < 0 || o.StringLimit > trace.MaxStringLimit:
		return fmt.Errorf("--string-limit takes 0 to %d bytes", trace.MaxStringLimit)
	case o.CallGraph.Mode == event.StacksLBR:
		return errors.New("only hardware samples have an LBR; use --call-graph auto")
	case len(o.Target.Cgroups) > 1 && len(o.Choice.Events) > 0:
		return errors.New("with events other than system calls, -G takes one cgroup")
	}
	return nil
}

// traceFlags are all those of trace itself.
type traceFlags struct {
	captureFlags
	viewFlags
}

func (f *traceFlags) register(set *pflag.FlagSet) {
	f.captureFlags.register(set, event.StacksNone)
	f.viewFlags.register(set)
	// Both have --vmlinux, and AddFlagSet keeps the one that is there.
	var bpf pflag.FlagSet
	f.options.BPF.AddFlags(&bpf)
	set.AddFlagSet(&bpf)
}

func (f *traceFlags) settle(set *pflag.FlagSet, args []string) error {
	o := &f.options
	o.Target.Command, o.BPF.Vmlinux, o.Output = args, f.symbols.Vmlinux, f.output
	f.stacks = f.stacks || f.view.MaxStack > 0
	if err := f.captureFlags.settle(); err != nil {
		return err
	}
	switch err := f.viewFlags.settle(&o.Choice, o.CallGraph.Mode != event.StacksNone, args); {
	case err != nil:
		return err
	case f.input == "" && o.Choice.NoCalls && len(o.Choice.Events) == 0:
		return errors.New("--no-syscalls leaves nothing to show; name an event with -e")
	case f.input == "":
		return o.Target.Check()
	}
	liveOnly := []string{"pid", "tid", "uid", "all-cpus", "cpu", "cgroup", "filter-pids", "no-inherit", "string-limit", "mmap-pages"}
	if i := slices.IndexFunc(liveOnly, set.Changed); i >= 0 {
		return fmt.Errorf("--%s applies while tracing; give it to 'gperf trace record', not with -i", liveOnly[i])
	}
	return nil
}
