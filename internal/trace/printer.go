// Package trace shows system calls, and other events among them, one to a
// line, as they happen or from a recording.
//
// BPF programs (bpf/syscalls.c) send each call as a sample of a capture
// session. From there a live trace and a recording take the same way: replay
// orders the samples, workers format them, and one goroutine writes.
package trace

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"

	"gperf/format"
	"gperf/internal/render/script"
	"gperf/internal/replay"
	"gperf/internal/symbol"
	"gperf/internal/syscalls"
	"gperf/internal/tracefmt"
)

// View says how a trace is shown.
type View struct {
	JSON bool
	// AbsoluteTime shows CLOCK_MONOTONIC, not the time since the first line.
	AbsoluteTime bool
	// WithSummary adds a table of the calls; SummaryOnly shows nothing else.
	WithSummary, SummaryOnly bool
	// MaxEvents ends the trace after that many calls and events, if not 0.
	MaxEvents uint64
	// MaxStack is how many frames of a stack to show.
	MaxStack int
}

func (v *View) summarizes() bool { return v.WithSummary || v.SummaryOnly }

// Counts accounts for every call that passed the filters.
type Counts struct {
	// Rich calls came with their strings, and Plain ones without.
	Rich, Plain, Lost uint64
	// Events and LostEvents count the samples of all other events.
	Events, LostEvents uint64
}

// Describe returns the line that ends a trace.
func (c Counts) Describe(summaryOnly bool) string {
	if summaryOnly {
		return fmt.Sprintf("%d calls, %d lost", c.Rich+c.Plain+c.Lost, c.Lost)
	}
	line := fmt.Sprintf("%d calls: %d rich, %d plain, %d lost", c.Rich+c.Plain+c.Lost, c.Rich, c.Plain, c.Lost)
	if c.Events+c.LostEvents > 0 {
		line += fmt.Sprintf("; %d events, %d lost", c.Events, c.LostEvents)
	}
	return line
}

// printer writes the lines of one replay.
type printer struct {
	View
	tables *syscalls.Tables
	output io.Writer
	// filter is nil if the kernel has applied it, and then has made the summary too.
	filter *Filter
	// hides, if set, names the tasks whose other events are not shown.
	hides func(pid, tid int32) bool
	// stop, if set, ends the source when no more of it is wanted.
	stop func()

	formats map[uint64]*tracefmt.Event
	stacks  script.StackPrinter
	pages   sync.Map // by *replay.Batch, of which there are few
	workers []*lineMaker

	// The rest belongs to the in-order stage.
	counts          Counts
	lostCalls       uint64
	damaged         uint64
	firstTime, time uint64
	buffer          []byte
	enough          bool
}

var errEnough = errors.New("enough events")

// run prints the source's records, and returns what was wrong with them.
func (p *printer) run(source replay.Source, features *format.Features, store *symbol.Store) (faults []error, err error) {
	p.formats = tracefmt.ParseAll(features.TracingData, source.Layout().BigEndian)
	if p.MaxStack > 0 {
		p.stacks = script.NewStackPrinter(p.JSON)
	}
	player := replay.NewPlayer(source, features, store)
	player.Live, player.ForgetExited = p.filter == nil, true
	err = player.Run(func() func(*replay.Batch) {
		worker := &lineMaker{printer: p, decoder: syscalls.NewDecoder(p.tables), stacker: player.NewStacker()}
		if p.filter != nil && p.summarizes() {
			worker.summary = summary{}
		}
		p.workers = append(p.workers, worker)
		return worker.work
	}, func(batch *replay.Batch) error {
		err := p.write(batch)
		if err != nil && p.stop != nil {
			p.stop()
		}
		return err
	})
	if p.enough = errors.Is(err, errEnough); p.enough {
		return nil, nil
	}
	if faults = player.Faults; p.damaged > 0 {
		faults = append(faults, fmt.Errorf("%d damaged system call records were skipped", p.damaged))
	}
	if err != nil || p.lostCalls <= p.counts.Lost {
		return faults, err
	}
	// No record came after these to report them.
	p.buffer = p.appendLoss(p.buffer[:0], "calls", p.lostCalls-p.counts.Lost)
	p.counts.Lost = p.lostCalls
	return faults, p.flush()
}

func (p *printer) fieldsOf(event *format.Event) *tracefmt.Event {
	if event.Type != format.TypeTracepoint {
		return nil
	}
	return p.formats[event.Config]
}

func (p *printer) pageOf(batch *replay.Batch) *page {
	known, ok := p.pages.Load(batch)
	if !ok {
		known = new(page)
		p.pages.Store(batch, known)
	}
	return known.(*page)
}

// briefWait is the longest that a call may block, with nothing else to show
// meanwhile, and still take one line.
const briefWait = 10e6

func (p *printer) write(batch *replay.Batch) error {
	page := p.pageOf(batch)
	p.lostCalls += page.lostCalls
	p.damaged += page.damaged
	p.buffer = p.buffer[:0]
	for i := 0; i < len(page.lines); i++ {
		l := &page.lines[i]
		if l.flags&syscalls.Unfinished != 0 && i+1 < len(page.lines) {
			if next := &page.lines[i+1]; next.flags&syscalls.Resumed != 0 && next.tid == l.tid && next.time-l.time < briefWait {
				next.time, next.flags = l.time, next.flags&^syscalls.Resumed
				continue
			}
		}
		p.buffer = p.appendLine(p.buffer, l, batch.Out)
		if p.MaxEvents > 0 && p.counts.Rich+p.counts.Plain+p.counts.Events >= p.MaxEvents {
			return cmp.Or(p.flush(), errEnough)
		}
	}
	return p.flush()
}

func (p *printer) flush() error {
	if len(p.buffer) == 0 || p.SummaryOnly {
		return nil
	}
	_, err := p.output.Write(p.buffer)
	return err
}

func (p *printer) appendLine(out []byte, l *line, text []byte) []byte {
	// A call that was running when the previous batch ended may have begun
	// before that batch's last line. It is shown at a later moment of its life.
	if p.time = max(p.time, l.time); p.firstTime == 0 {
		p.firstTime = p.time
	}
	switch {
	case l.kind == lineLostCalls:
		p.counts.Lost += uint64(l.lost)
		return p.appendLoss(out, "calls", uint64(l.lost))
	case l.kind == lineLostEvents:
		p.counts.LostEvents += uint64(l.lost)
		return p.appendLoss(out, "events", uint64(l.lost))
	case l.kind == lineEvent:
		p.counts.Events++
	case l.flags&syscalls.Plain != 0:
		p.counts.Plain++
	case l.flags&syscalls.Unfinished == 0:
		p.counts.Rich++
	}
	if p.SummaryOnly {
		return out
	}
	if out = p.appendTime(out); l.flags&(syscalls.Resumed|syscalls.NoStart) == 0 || l.flags&syscalls.Unfinished != 0 {
		return append(out, text[l.start:l.end]...)
	}
	mark := "<... resumed> "
	if p.JSON {
		mark = `"resumed":true,`
	}
	return append(append(append(out, text[l.start:l.resumed]...), mark...), text[l.resumed:l.end]...)
}

func (p *printer) appendTime(out []byte) []byte {
	switch {
	case p.JSON:
		return strconv.AppendUint(append(out, `{"time":`...), p.time, 10)
	case p.AbsoluteTime:
		return appendMilliseconds(out, p.time, 10)
	}
	return appendMilliseconds(out, p.time-p.firstTime, 10)
}

func (p *printer) appendLoss(out []byte, what string, count uint64) []byte {
	if out = p.appendTime(out); p.JSON {
		return fmt.Appendf(out, `,"type":"lost","%s":%d}`+"\n", what, count)
	}
	return fmt.Appendf(out, noDuration+"LOST %d %s\n", count, what)
}

// writeSummary prints the table that ends a trace.
func (p *printer) writeSummary(calls summary) error {
	if p.JSON {
		return writeSummaryJSON(p.output, calls.rows(p.tables))
	}
	if !p.SummaryOnly {
		if _, err := io.WriteString(p.output, "\n"); err != nil {
			return err
		}
	}
	return writeSummaryText(p.output, calls.rows(p.tables))
}
