package script

import (
	"slices"
	"strconv"

	"gperf/format"
	"gperf/internal/aggregate"
	"gperf/internal/symbol"
	"gperf/internal/text"
	"gperf/internal/tracefmt"
)

func alignRight(dst []byte, start, width int, pad byte) []byte {
	return text.Fill(dst, start, start, width, pad)
}

func alignLeft(dst []byte, start, width int) []byte {
	return text.Fill(dst, start, len(dst), width, ' ')
}

func appendPadded(dst []byte, n uint64, base, width int, pad byte) []byte {
	return alignRight(strconv.AppendUint(dst, n, base), len(dst), width, pad)
}

func appendID(dst []byte, id int32) []byte {
	return alignRight(strconv.AppendInt(dst, int64(id), 10), len(dst), 5, ' ')
}

// appendOrigin appends the columns that samples and other records begin with.
func (w *worker) appendOrigin(dst []byte, origin *format.Origin, fields fieldSet) []byte {
	if fields.has(fieldComm) {
		start := len(dst)
		if dst = text.AppendSafe(dst, w.item.Thread.Comm); !w.withStacks || !fields.has(fieldIP) {
			dst = alignRight(dst, start, 16, ' ')
		}
		dst = append(dst, ' ')
	}
	switch fields & (fieldPID | fieldTID) {
	case fieldPID | fieldTID:
		dst = append(appendID(dst, origin.PID), '/')
		dst = append(alignLeft(strconv.AppendInt(dst, int64(origin.TID), 10), len(dst), 5), ' ')
	case fieldPID:
		dst = append(appendID(dst, origin.PID), ' ')
	case fieldTID:
		dst = append(appendID(dst, origin.TID), ' ')
	}
	if fields.has(fieldCPU) && int32(origin.CPU) == -1 {
		dst = append(dst, "[-01] "...)
	} else if fields.has(fieldCPU) {
		dst = append(appendPadded(append(dst, '['), uint64(origin.CPU), 10, 3, '0'), "] "...)
	}
	if fields.has(fieldMisc) {
		dst = alignLeft(appendMode(dst, w.item.Misc), len(dst), 6)
	}
	if fields.has(fieldTime) {
		dst = append(appendPadded(dst, origin.Time/1e9, 10, 5, ' '), '.')
		if w.Nanoseconds {
			dst = appendPadded(dst, origin.Time%1e9, 10, 9, '0')
		} else {
			dst = appendPadded(dst, origin.Time%1e9/1e3, 10, 6, '0')
		}
		dst = append(dst, ": "...)
	}
	return dst
}

// modeLetters is indexed by CPU mode.
const modeLetters = "?KUHGg??"

func appendMode(dst []byte, misc format.Misc) []byte {
	if letter := modeLetters[misc.Mode()]; letter != '?' {
		return append(dst, letter)
	}
	return dst
}

func (w *worker) appendRecord(dst []byte) []byte {
	item := w.item
	if w.Show == (Show{}) || item.Event == nil {
		return dst
	}
	description := w.Show.describe(item)
	if description == "" || !w.filter.KeepsOrigin(&item.Origin) {
		return dst
	}
	dst = w.appendOrigin(dst, &item.Origin, w.styleOf(item.Event).fields)
	return append(dst, "PERF_RECORD_"+item.Type.String()+description+"\n"...)
}

func (w *worker) appendSample(dst []byte, style *style) []byte {
	s, fields := &w.sample, style.fields
	dst = w.appendOrigin(dst, &s.Origin, fields)
	if fields.has(fieldPeriod) {
		dst = append(appendPadded(dst, s.Period, 10, 10, ' '), ' ')
	}
	if fields.has(fieldEvent) {
		dst = append(dst, style.name...)
	}
	if fields.has(fieldTrace) && style.tracepoint != nil && len(s.Raw) > 0 {
		dst = style.tracepoint.AppendText(dst, s.Raw, w.kernelSymbols)
	} else if style.showsPayload(s) {
		dst = tracefmt.AppendPayload(dst, s.Raw)
	}
	if fields.has(fieldAddr) {
		dst = appendPadded(dst, s.Addr, 16, 16, ' ')
	}
	if fields.has(fieldDataSource) {
		dst = appendDataSource(append(appendPadded(dst, s.DataSrc, 16, 16, ' '), ' '), s.DataSrc)
	}
	if fields.has(fieldWeight) {
		dst = appendPadded(dst, weight(s), 10, 16, ' ')
	}
	if fields.has(fieldLatency) {
		dst = appendPadded(dst, instructionLatency(s), 10, 16, ' ')
	}
	if fields.has(fieldIP) && w.showsStack() {
		var truncated bool
		// A mark that the recording holds is a line in perf's text too.
		if dst, truncated = w.appendStack(append(dst, '\n'), fields); truncated && slices.Contains(s.Callchain, format.ChainTruncated) {
			mark := frameKey{shown: format.ChainTruncated, fields: fields&^fieldOffset | inStack}
			dst = mark.appendText(dst, symbol.Frame{Name: aggregate.TruncatedName}, 0, false)
		}
	} else if fields.has(fieldIP) {
		dst = append(append(dst, ' '), w.frames.get(leafKey(w.stacker.Leaf(w.item, s), fields)).text...)
	}
	if fields.has(fieldBranches) {
		dst = appendBranches(dst, s.Branches.Entries)
	}
	if fields.has(fieldPhysAddr) {
		dst = appendPadded(dst, s.PhysAddr, 16, 16, ' ')
	}
	return append(dst, '\n')
}

func (w *worker) showsStack() bool {
	return w.withStacks && w.sample.Event.Samples(format.SampleCallchain)
}

// showsPayload reports whether the sample's raw data, for which there is no
// format, is to be printed.
func (s *style) showsPayload(sample *format.Sample) bool {
	return len(sample.Raw) > 0 && (s.isPayload && s.fields.has(fieldBPFOutput) ||
		sample.Event.Type == format.TypeTracepoint && s.fields.has(fieldTrace))
}

func weight(s *format.Sample) uint64 {
	if s.Event.Samples(format.SampleWeightStruct) {
		return uint64(uint32(s.Weight))
	}
	return s.Weight
}

func instructionLatency(s *format.Sample) uint64 { return s.Weight >> 32 & 0xffff }

// appendBranches appends FROM/TO/prediction/transaction/abort/cycles for each branch.
func appendBranches(dst []byte, branches []format.Branch) []byte {
	for _, b := range branches {
		dst = strconv.AppendUint(append(dst, " 0x"...), b.From, 16)
		dst = strconv.AppendUint(append(dst, "/0x"...), b.To, 16)
		dst = append(dst, '/', "-MPP"[b.Flags&3], '/', "-X"[b.Flags>>2&1], '/', "-A"[b.Flags>>3&1], '/')
		dst = append(strconv.AppendUint(dst, b.Flags>>4&0xffff, 10), "/ "...)
	}
	return dst
}
