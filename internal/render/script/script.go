// Package script prints a recording's samples one by one, as perf script does
// or as JSON. Batches of samples are formatted on every core.
package script

import (
	"fmt"
	"io"
	"slices"

	"gperf/format"
	"gperf/internal/input"
	"gperf/internal/render/facts"
	"gperf/internal/replay"
	"gperf/internal/selection"
	"gperf/internal/symbol"
	"gperf/internal/text"
	"gperf/internal/tracefmt"
)

// Options chooses what is printed.
type Options struct {
	Symbols   symbol.Options
	Selection selection.Selection
	Fields    Fields
	Show      Show
	// HideStacks prints only the address at which a sample was taken.
	HideStacks  bool
	Nanoseconds bool
	// MaxStack is the most addresses printed of a stack, or 0 for all.
	MaxStack int
	JSON     bool
	Header   bool
}

// printer is what the workers share.
type printer struct {
	Options
	filter *selection.Filter
	player *replay.Player
	frames *frameCache

	tracepoints map[uint64]*tracefmt.Event
	// withStacks and nameWidth cover all events, so that their lines align.
	withStacks bool
	nameWidth  int
	styles     []*style // by event
	workers    []*worker
}

// style is how one event's samples are printed.
type style struct {
	fields     fieldSet
	name       string // escaped, padded and punctuated
	tracepoint *tracefmt.Event
	isPayload  bool
}

// Write prints a recording. The warnings say what the text lacks: lost
// samples, damaged records and names.
func Write(w io.Writer, recording *input.Recording, options Options) (warnings []string, err error) {
	layout, features := recording.Layout(), &recording.Features
	p := &printer{Options: options, frames: &frameCache{json: options.JSON, noInline: options.Symbols.NoInline}}
	if p.filter, err = options.Selection.For(layout, features); err == nil {
		err = options.Fields.check(layout.Events)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", recording.Name, err)
	}
	if options.Header {
		if err := facts.WriteHeader(w, recording.Reader); err != nil {
			return nil, err
		}
	}
	// Lines come from the debug info that NoInline would skip.
	options.Symbols.NoInline = options.Symbols.NoInline && !options.Fields.asksFor(fieldSourceLine)
	store := recording.NewStore(options.Symbols)
	defer store.Close()
	p.player = replay.NewPlayer(recording.Reader, features, store)
	p.player.Live = recording.Pipe
	p.prepare(layout, features.TracingData)

	err = p.player.Run(p.newWorker, func(batch *replay.Batch) error {
		_, err := w.Write(batch.Out)
		return err
	})
	if err != nil {
		return nil, err
	}
	return p.warnings(recording), nil
}

func (p *printer) prepare(layout *format.Layout, tracing *format.TracingData) {
	p.tracepoints = tracefmt.ParseAll(tracing, layout.BigEndian)
	for _, event := range layout.Events {
		p.withStacks = p.withStacks || !p.HideStacks && event.Samples(format.SampleCallchain)
		p.nameWidth = max(p.nameWidth, min(len(event.Name), maxNameWidth))
	}
	for _, event := range layout.Events {
		p.styles = append(p.styles, p.newStyle(event))
	}
}

const maxNameWidth = 512

func (p *printer) newStyle(event *format.Event) *style {
	var extra fieldSet
	if p.withStacks {
		extra = frameFields
	}
	if p.JSON {
		extra = frameFields | fieldSourceLine | fieldPID | fieldPeriod | fieldAddr
	}
	s := &style{
		fields:    p.Fields.of(event, extra),
		name:      fmt.Sprintf("%*s: ", p.nameWidth, text.Safe(event.Name)),
		isPayload: event.Type == format.TypeSoftware && event.Config == format.SoftwareBPFOutput,
	}
	if event.Type == format.TypeTracepoint {
		s.tracepoint = p.tracepoints[event.Config]
	}
	return s
}

// maxProblems bounds the warnings about binaries without names.
const maxProblems = 5

func (p *printer) warnings(recording *input.Recording) (warnings []string) {
	for _, fault := range slices.Concat(p.player.Faults, recording.Faults) {
		warnings = append(warnings, fmt.Sprintf("%s: %v", recording.Name, fault))
	}
	var printed, unselected uint64
	for _, w := range p.workers {
		printed, unselected = printed+w.printed, unselected+w.unselected
	}
	if lost := p.player.Losses.Lost(); lost > 0 {
		warnings = append(warnings, fmt.Sprintf("%d samples were lost while recording; --show-lost-events shows where", lost))
	}
	if printed == 0 && unselected > 0 {
		warnings = append(warnings, fmt.Sprintf("none of the %d samples is selected", unselected))
	} else if printed == 0 {
		warnings = append(warnings, recording.Name+" has no samples")
	}
	var problems []string
	for _, binary := range p.player.Binaries() {
		if p.frames.lacksNames(binary) && binary.Problem() != "" {
			if problem := binary.Name + ": " + binary.Problem(); !slices.Contains(problems[:min(len(problems), maxProblems)], problem) {
				problems = append(problems, problem)
			}
		}
	}
	if len(problems) > maxProblems {
		problems = append(problems[:maxProblems], fmt.Sprintf("%d more binaries lack names", len(problems)-maxProblems))
	}
	return append(warnings, problems...)
}
