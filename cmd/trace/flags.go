package trace

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/spf13/pflag"

	"gperf/internal/cli"
	"gperf/internal/symbol"
	"gperf/internal/trace"
)

// choiceFlags say which calls and events to keep, live or from a recording.
type choiceFlags struct {
	events             []string
	minDuration        time.Duration
	failures           bool
	withCalls, noCalls bool
	stacks             bool
}

func (f *choiceFlags) register(set *pflag.FlagSet) {
	set.SetInterspersed(false)
	set.SortFlags = false
	set.StringArrayVarP(&f.events, "event", "e", nil, "show these `CALLS`: names, globs or %classes, after ! all but those; also tracepoints and BPF objects")
	set.Func("expr", "", func(list string) error { return set.Set("event", list) })
	set.Lookup("expr").Hidden = true
	set.Func("duration", "keep only calls that take at least `MS` milliseconds, or a time such as 50us", func(value string) (err error) {
		f.minDuration, err = cli.ParseDuration(value, "ms")
		return err
	})
	set.BoolVar(&f.failures, "failure", false, "keep only calls that fail")
	set.BoolVar(&f.withCalls, "syscalls", false, "keep system calls although -e names only events")
	set.BoolVar(&f.noCalls, "no-syscalls", false, "leave out system calls")
	set.BoolVarP(&f.stacks, "stacks", "g", false, "take call stacks, as with --call-graph auto")
}

func (f *choiceFlags) choice() (trace.Choice, error) {
	choice, err := trace.ParseChoice(f.events)
	choice.MinDuration, choice.FailuresOnly = uint64(f.minDuration), f.failures
	choice.NoCalls = f.noCalls || choice.NoCalls && !f.withCalls
	return choice, err
}

var errNoOutput = errors.New("-o needs a file name")

// viewFlags say how to print, and from which recording.
type viewFlags struct {
	view          trace.View
	symbols       symbol.Options
	input, output string
}

func (f *viewFlags) register(set *pflag.FlagSet) {
	set.IntVar(&f.view.MaxStack, "max-stack", 0, "show at most `N` frames of each stack; implies -g")
	set.Uint64Var(&f.view.MaxEvents, "max-events", 0, "stop after `N` calls and events")
	set.BoolVarP(&f.view.SummaryOnly, "summary", "s", false, "show only a table of counts, errors and latencies")
	set.BoolVarP(&f.view.WithSummary, "with-summary", "S", false, "show that table after the calls")
	set.BoolVarP(&f.view.AbsoluteTime, "time", "T", false, "show CLOCK_MONOTONIC, not the time since the first line")
	set.BoolVar(&f.view.JSON, "json", false, "write one JSON object a line")
	set.StringVarP(&f.output, "output", "o", "-", "write to `FILE`, or with - to standard output")
	set.StringVarP(&f.input, "input", "i", "", "replay this `RECORDING`, from gperf trace record")
	cli.AddSymbolFlags(set, &f.symbols)
}

// settle completes the view, and finds the errors of usage.
func (f *viewFlags) settle(choice *trace.Choice, stacks bool, args []string) error {
	if f.view.MaxStack <= 0 && stacks {
		f.view.MaxStack = math.MaxInt
	}
	f.view.SummaryOnly = f.view.SummaryOnly && !f.view.WithSummary
	switch summarizes := f.view.SummaryOnly || f.view.WithSummary; {
	case f.output == "":
		return errNoOutput
	case summarizes && f.view.MaxEvents > 0:
		return errors.New("a summary covers the whole run, so -s and -S cannot be used with --max-events")
	case summarizes && choice.NoCalls:
		return errors.New("-s and -S summarize system calls, and none are traced; name some with -e, or add --syscalls")
	case f.input == "":
	case len(args) > 0:
		return fmt.Errorf("-i replays a recording, so it cannot run %q", args[0])
	case len(choice.Events) > 0:
		return errors.New("with -i, -e chooses among system calls; the recording's other events are always shown")
	}
	return nil
}
