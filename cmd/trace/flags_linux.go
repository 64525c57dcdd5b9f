package trace

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"gperf/internal/capture"
	"gperf/internal/cli"
	"gperf/internal/event"
	"gperf/internal/symbol"
	"gperf/internal/trace"
)

// captureFlags are those that trace and trace record share.
type captureFlags struct {
	options            trace.Options
	events             []string
	minDuration        time.Duration
	failures           bool
	withCalls, noCalls bool
	stacks             bool
}

func (f *captureFlags) register(set *pflag.FlagSet, stacks event.StackMode) {
	set.SetInterspersed(false)
	set.SortFlags = false
	o := &f.options
	set.StringArrayVarP(&f.events, "event", "e", nil, "show these `CALLS`: names, globs or %classes, after ! all but those; also tracepoints and BPF objects")
	set.Func("expr", "", func(list string) error { return set.Set("event", list) })
	set.Lookup("expr").Hidden = true
	set.Func("duration", "keep only calls that take at least `MS` milliseconds, or a time such as 50us", func(value string) (err error) {
		if _, err := strconv.ParseFloat(value, 64); err == nil {
			value += "ms"
		}
		if f.minDuration, err = time.ParseDuration(value); err != nil || f.minDuration < 0 {
			return errors.New("expected milliseconds, or a time such as 50us or 2s")
		}
		return nil
	})
	set.BoolVar(&f.failures, "failure", false, "keep only calls that fail")
	set.BoolVar(&f.withCalls, "syscalls", false, "keep system calls although -e names only events")
	set.BoolVar(&f.noCalls, "no-syscalls", false, "leave out system calls")
	o.Target.AddFlags(set)
	set.Lookup("cgroup").Usage = "cover only these `CGROUP`s"
	set.IntSliceVar(&o.FilterPIDs, "filter-pids", nil, "leave out these `PID`s")
	set.BoolVar(&o.NoInherit, "no-inherit", false, "leave out child processes")
	set.IntVar(&o.StringLimit, "string-limit", 32, "keep the first `N` bytes of each buffer")
	o.CallGraph.Mode = stacks
	set.Var(&o.CallGraph, "call-graph", "how to get stacks: auto, unwind[,SIZE], fp, dwarf[,SIZE] or none")
	set.BoolVarP(&f.stacks, "stacks", "g", false, "take call stacks, as with --call-graph auto")
	set.FuncP("mmap-pages", "m", "give each CPU rings of `SIZE` pages, or bytes as in 4M (default 16M)", func(value string) (err error) {
		o.RingSize, err = capture.ParseRingSize(value)
		return err
	})
}

// settle fills in the options that depend on several flags.
func (f *captureFlags) settle() (err error) {
	o := &f.options
	if o.Choice, err = trace.ParseChoice(f.events); err != nil {
		return err
	}
	o.Choice.MinDuration, o.Choice.FailuresOnly = uint64(f.minDuration), f.failures
	o.Choice.NoCalls = f.noCalls || o.Choice.NoCalls && !f.withCalls
	if f.stacks && o.CallGraph.Mode == event.StacksNone {
		o.CallGraph.Mode = event.StacksAuto
	}
	switch {
	case o.Output == "":
		return errors.New("-o needs a file name")
	case o.StringLimit < 0 || o.StringLimit > trace.MaxStringLimit:
		return fmt.Errorf("--string-limit takes 0 to %d bytes", trace.MaxStringLimit)
	case o.CallGraph.Mode == event.StacksLBR:
		return errors.New("only hardware samples have an LBR; use --call-graph auto")
	case len(o.Target.Cgroups) > 1 && len(o.Choice.Events) > 0:
		return errors.New("with events other than system calls, -G takes one cgroup")
	}
	return nil
}

type viewFlags struct {
	captureFlags
	view    trace.View
	symbols symbol.Options
	input   string
}

func (f *viewFlags) register(set *pflag.FlagSet) {
	f.captureFlags.register(set, event.StacksNone)
	set.IntVar(&f.view.MaxStack, "max-stack", 0, "show at most `N` frames of each stack; implies -g")
	set.Uint64Var(&f.view.MaxEvents, "max-events", 0, "stop after `N` calls and events")
	set.BoolVarP(&f.view.SummaryOnly, "summary", "s", false, "show only a table of counts, errors and latencies")
	set.BoolVarP(&f.view.WithSummary, "with-summary", "S", false, "show that table after the calls")
	set.BoolVarP(&f.view.AbsoluteTime, "time", "T", false, "show CLOCK_MONOTONIC, not the time since the first line")
	set.BoolVar(&f.view.JSON, "json", false, "write one JSON object a line")
	set.StringVarP(&f.options.Output, "output", "o", "-", "write to `FILE`, or with - to standard output")
	set.StringVarP(&f.input, "input", "i", "", "replay this `RECORDING`, from gperf trace record")
	cli.AddSymbolFlags(set, &f.symbols)
	// Both have --vmlinux, and AddFlagSet keeps the one that is there.
	var bpf pflag.FlagSet
	f.options.BPF.AddFlags(&bpf)
	set.AddFlagSet(&bpf)
}

func (f *viewFlags) settle(set *pflag.FlagSet, args []string) error {
	f.options.Target.Command, f.options.BPF.Vmlinux = args, f.symbols.Vmlinux
	f.stacks = f.stacks || f.view.MaxStack > 0
	if err := f.captureFlags.settle(); err != nil {
		return err
	}
	if f.view.MaxStack <= 0 && f.options.CallGraph.Mode != event.StacksNone {
		f.view.MaxStack = math.MaxInt
	}
	f.view.SummaryOnly = f.view.SummaryOnly && !f.view.WithSummary
	summarizes, choice := f.view.SummaryOnly || f.view.WithSummary, &f.options.Choice
	switch {
	case summarizes && f.view.MaxEvents > 0:
		return errors.New("a summary covers the whole run, so -s and -S cannot be used with --max-events")
	case summarizes && choice.NoCalls:
		return errors.New("-s and -S summarize system calls, and none are traced; name some with -e, or add --syscalls")
	case f.input == "" && choice.NoCalls && len(choice.Events) == 0:
		return errors.New("--no-syscalls leaves nothing to show; name an event with -e")
	case f.input == "":
		return f.options.Target.Check()
	case len(args) > 0:
		return fmt.Errorf("-i replays a recording, so it cannot run %q", args[0])
	case len(choice.Events) > 0:
		return errors.New("with -i, -e chooses among system calls; the recording's other events are always shown")
	}
	liveOnly := []string{"pid", "tid", "uid", "all-cpus", "cpu", "cgroup", "filter-pids", "no-inherit", "string-limit", "mmap-pages"}
	if i := slices.IndexFunc(liveOnly, set.Changed); i >= 0 {
		return fmt.Errorf("--%s applies while tracing; give it to 'gperf trace record', not with -i", liveOnly[i])
	}
	return nil
}
