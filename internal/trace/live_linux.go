package trace

import (
	"errors"
	"os"
	"syscall"

	"gperf/internal/bpfevent"
	"gperf/internal/capture"
	"gperf/internal/event"
	"gperf/internal/recorder"
	"gperf/internal/symbol"
	"gperf/internal/taskset"
)

// MaxStringLimit is the most that can be kept of one buffer.
const MaxStringLimit = 4096

// Options says what Live and Record capture.
type Options struct {
	Target capture.Target
	Choice Choice
	// FilterPIDs are processes and threads to leave out.
	FilterPIDs []int
	NoInherit  bool
	CallGraph  event.CallGraph
	// StringLimit is how many bytes of a buffer are kept.
	StringLimit int
	// RingSize is in bytes for each CPU, or 0 for the default.
	RingSize int
	BPF      bpfevent.Options
	// Output is a path, or "-" for standard output.
	Output string
}

// configure returns the session's configuration, with calls as its first extension.
func (o *Options) configure(calls *source) (config capture.Config, err error) {
	calls.options, calls.config.Filter, calls.config.stringLimit = o, o.Choice.Filter, o.StringLimit
	config = capture.Config{
		Target: o.Target, RingSize: o.RingSize, Extensions: []capture.Extension{calls.extension()},
		Sampling:   event.Sampling{CallGraph: o.CallGraph, NoInherit: o.NoInherit, CPU: true},
		RateAdvice: "narrow the trace with -e, --duration or --failure",
	}
	o.BPF.Warnings, o.BPF.Tasks = os.Stderr, func() *taskset.Set { return calls.tasks }
	others, err := bpfevent.New(o.Choice.Events, o.BPF)
	if err != nil {
		return config, err
	}
	config.Extensions = append(config.Extensions, others.Extension())
	config.Events, err = event.Host().Resolve(o.Choice.Events)
	return config, err
}

// Live prints what the target does, as it happens.
func Live(options Options, view View, symbols symbol.Options) (result Result, err error) {
	output, err := recorder.OpenDestination(options.Output)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, output.Close()) }()
	symbols.Live, symbols.Monotonic = true, true
	store := symbol.NewStore(symbols)
	defer store.Close()

	calls := &source{config: programConfig{send: !view.SummaryOnly, count: view.summarizes()}, output: output.File}
	config, err := options.configure(calls)
	if err != nil {
		return result, err
	}
	if options.CallGraph.Mode != event.StacksNone {
		config.Mapped = store.Hold
	}
	session, err := capture.Open(config)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, session.Close()) }()
	if err := session.Start(); err != nil {
		return result, err
	}
	if err := output.Publish(); err != nil {
		return result, err
	}

	p := &printer{View: view, tables: options.Choice.tables, output: output, hides: calls.tasks.Excluded, stop: session.Stop}
	faults, err := p.run(session.Source(), session.Features(), store)
	result.Counts = p.counts
	result.addFaults(faults)
	if err == nil && !p.enough {
		result.Notes = append(result.Notes, session.Summary().Notes...)
		err = calls.summarize(p, &result.Counts)
	}
	result.Status = session.Wait()
	if errors.Is(err, syscall.EPIPE) { // as after "| head"
		err = nil
	}
	return result, err
}

// summarize prints the kernel's summary, if there is one.
func (s *source) summarize(p *printer, counts *Counts) error {
	if s.programs == nil || !s.config.count {
		return nil
	}
	calls, err := s.programs.summary()
	if err != nil {
		return err
	}
	if !s.config.send {
		for _, t := range calls {
			counts.Rich += t.Count
		}
	}
	return p.writeSummary(calls)
}
