package trace

import (
	"cmp"
	"slices"
	"strconv"

	"gperf/format"
	"gperf/internal/replay"
	"gperf/internal/syscalls"
	"gperf/internal/text"
	"gperf/internal/tracefmt"
)

// The events that carry system calls, in a session and in a recording.
const (
	callEvent    = "syscall-time"
	plainEvent   = "syscall-plain"
	blockedEvent = "syscall-blocked"
)

func carriesCalls(e *format.Event) bool {
	return e != nil && e.Type == format.TypeSoftware && e.Config == format.SoftwareBPFOutput &&
		(e.Name == callEvent || e.Name == plainEvent || e.Name == blockedEvent)
}

// line locates one line of output in a batch's Out. The text starts after the
// time, which only the in-order stage can settle.
type line struct {
	time uint64
	// resumed is where a mark goes if the call was shown as unfinished.
	start, resumed, end int32
	tid                 int32
	kind                lineKind
	flags               syscalls.Flags
	lost                uint32
}

type lineKind uint8

const (
	lineCall lineKind = iota
	lineEvent
	lineLostCalls
	lineLostEvents
)

// page is what a worker makes of a batch, besides its text.
type page struct {
	lines []line
	// lostCalls is the run's total, which the last batch may bring.
	lostCalls uint64
	damaged   uint64
}

// lineMaker is one worker.
type lineMaker struct {
	*printer
	decoder *syscalls.Decoder
	stacker *replay.Stacker
	// summary covers the calls that this worker saw.
	summary summary
	sample  format.Sample
	call    syscalls.Call
}

func (m *lineMaker) work(batch *replay.Batch) {
	page := m.pageOf(batch)
	page.lines, page.lostCalls, page.damaged = page.lines[:0], 0, 0
	for i := range batch.Items {
		item := &batch.Items[i]
		switch record := item.Decoded.(type) {
		case *format.Lost:
			page.lines = append(page.lines, line{time: item.Time, kind: lineLostEvents, lost: uint32(min(record.Count, 1<<32-1))})
		case *format.LostSamples:
			if carriesCalls(item.Event) {
				page.lostCalls += record.Count
			}
		}
		switch {
		case !batch.Sample(item, &m.sample):
		case carriesCalls(item.Event):
			batch.Out = m.addCall(batch.Out, page, item)
		case m.hides == nil || !m.hides(item.PID, item.TID):
			batch.Out = m.addEvent(batch.Out, page, item)
		}
	}
	// Records come as calls return; lines go by when they began.
	slices.SortStableFunc(page.lines, func(a, b line) int { return cmp.Compare(a.time, b.time) })
}

func (m *lineMaker) addCall(out []byte, page *page, item *replay.Item) []byte {
	call := &m.call
	if call.Decode(m.sample.Raw) != nil {
		page.damaged++
		return out
	}
	l := line{time: call.Start, start: int32(len(out)), tid: item.TID, flags: call.Flags}
	if m.filter != nil && m.filter.judgesAtExit() {
		l.flags &^= syscalls.Resumed // its announcement is not shown
	}
	if l.flags&(syscalls.Resumed|syscalls.NoStart) != 0 {
		l.time = item.Time
	}
	if call.Lost > 0 {
		page.lines = append(page.lines, line{time: l.time, kind: lineLostCalls, lost: call.Lost})
	}
	if m.filter != nil && !m.filter.keeps(call, m.tables) {
		return out
	}
	if m.summary != nil && call.Flags&syscalls.Unfinished == 0 {
		m.summary.addCall(call)
	}
	if m.SummaryOnly {
		page.lines = append(page.lines, l)
		return out
	}
	if m.JSON {
		out = m.appendCallJSON(out, &l)
	} else {
		out = m.appendCallText(out, &l)
	}
	m.sample.Misc = format.ModeUser // or the stack would begin in the tracer
	return m.endLine(out, page, l, item)
}

func (m *lineMaker) appendCallText(out []byte, l *line) []byte {
	call := &m.call
	if call.Timed() {
		out = append(appendMilliseconds(append(out, " ("...), call.Duration, 6), " ms): "...)
	} else {
		out = append(out, noDuration...)
	}
	out = appendThread(out, string(call.Comm), l.tid)
	l.resumed = int32(len(out))
	out = m.decoder.AppendText(out, call)
	switch {
	case call.Flags&syscalls.Unfinished != 0:
		out = append(out, " <unfinished ...>"...)
	case call.Flags&syscalls.Plain != 0:
		out = append(out, " <plain: no room for strings>"...)
	}
	return out
}

const noDuration = " (         ): "

func appendThread(out []byte, comm string, tid int32) []byte {
	return append(strconv.AppendInt(append(text.AppendSafe(out, comm), '/'), int64(tid), 10), ' ')
}

func (m *lineMaker) appendCallJSON(out []byte, l *line) []byte {
	call := &m.call
	kind := "syscall"
	if call.Flags&syscalls.Unfinished != 0 {
		kind = "unfinished"
	}
	out = m.appendOriginJSON(out, kind, string(call.Comm))
	if call.Flags&syscalls.NoStart == 0 {
		out = append(strconv.AppendUint(append(out, `"start":`...), call.Start, 10), ',')
	}
	if call.Timed() {
		out = append(strconv.AppendUint(append(out, `"duration":`...), call.Duration, 10), ',')
	}
	if call.Flags&syscalls.Plain != 0 {
		out = append(out, `"plain":true,`...)
	}
	l.resumed = int32(len(out))
	return m.decoder.AppendJSON(out, call)
}

func (m *lineMaker) appendOriginJSON(out []byte, kind, comm string) []byte {
	out = append(append(out, `,"type":"`...), kind...)
	out = text.AppendJSON(append(out, `","comm":`...), comm)
	out = strconv.AppendInt(append(out, `,"pid":`...), int64(m.sample.PID), 10)
	out = strconv.AppendInt(append(out, `,"tid":`...), int64(m.sample.TID), 10)
	return append(strconv.AppendUint(append(out, `,"cpu":`...), uint64(m.sample.CPU), 10), ',')
}

func (m *lineMaker) addEvent(out []byte, page *page, item *replay.Item) []byte {
	if m.SummaryOnly {
		return out
	}
	l := line{time: item.Time, start: int32(len(out)), kind: lineEvent}
	raw, fields := m.sample.Raw, m.fieldsOf(item.Event)
	if m.JSON {
		out = text.AppendJSON(append(m.appendOriginJSON(out, "event", item.Thread.Comm), `"name":`...), item.Event.Name)
		if fields != nil {
			out = fields.AppendJSON(append(out, `,"fields":`...), raw)
		} else if len(raw) > 0 {
			out = tracefmt.AppendPayloadJSON(append(out, `,"payload":`...), raw)
		}
	} else {
		out = appendThread(append(out, noDuration...), item.Thread.Comm, item.TID)
		out = append(text.AppendSafe(out, item.Event.Name), '(')
		if fields != nil {
			out = fields.AppendText(out, raw, nil)
		} else {
			out = tracefmt.AppendPayload(out, raw)
		}
		out = append(out, ')')
	}
	return m.endLine(out, page, l, item)
}

func (m *lineMaker) endLine(out []byte, page *page, l line, item *replay.Item) []byte {
	var frames []replay.Frame
	truncated := false
	if m.MaxStack > 0 && len(m.sample.Callchain)+len(m.sample.Stack) > 0 {
		if frames, truncated = m.stacker.Frames(item, &m.sample); len(frames) > m.MaxStack {
			frames, truncated = frames[:m.MaxStack], false
		}
	}
	switch {
	case m.JSON && frames != nil:
		out = m.stacks.Append(append(out, `,"stack":[`...), frames)
		if truncated {
			out = append(out, `{"sym":"[truncated]"},`...)
		}
		out = append(out[:len(out)-1], "]}\n"...)
	case m.JSON:
		out = append(out, "}\n"...)
	case frames != nil:
		if out = m.stacks.Append(append(out, '\n'), frames); truncated {
			out = append(out, "\t                 [truncated]\n"...)
		}
	default:
		out = append(out, '\n')
	}
	l.end = int32(len(out))
	page.lines = append(page.lines, l)
	return out
}

// appendMilliseconds writes nanoseconds as %width.3f would write milliseconds.
func appendMilliseconds(out []byte, nanoseconds uint64, width int) []byte {
	var digits [24]byte
	i := len(digits)
	for value := nanoseconds / 1000; value > 0 || i > len(digits)-5; value /= 10 {
		if i--; i == len(digits)-4 {
			digits[i] = '.'
			i--
		}
		digits[i] = byte('0' + value%10)
	}
	for ; len(digits)-i < width; i-- {
		digits[i-1] = ' '
	}
	return append(out, digits[i:]...)
}
