package script

import (
	"strconv"

	"gperf/internal/text"
	"gperf/internal/tracefmt"
)

// Every member and element is followed by a comma, which closeWith takes back.

func closeWith(dst []byte, bracket byte) []byte {
	if dst[len(dst)-1] == ',' {
		dst = dst[:len(dst)-1]
	}
	return append(dst, bracket)
}

func appendKey(dst []byte, key string) []byte {
	return append(append(append(dst, '"'), key...), `":`...)
}

func appendString(dst []byte, key, value string) []byte {
	return append(text.AppendJSON(appendKey(dst, key), value), ',')
}

func appendNumber(dst []byte, key string, value uint64) []byte {
	return append(strconv.AppendUint(appendKey(dst, key), value, 10), ',')
}

func appendSigned(dst []byte, key string, value int32) []byte {
	return append(strconv.AppendInt(appendKey(dst, key), int64(value), 10), ',')
}

// appendAddress writes a string, since addresses exceed the integers that many
// JSON readers keep exact.
func appendAddress(dst []byte, key string, value uint64) []byte {
	return append(strconv.AppendUint(append(appendKey(dst, key), `"0x`...), value, 16), `",`...)
}

func (w *worker) appendJSON(dst []byte, style *style) []byte {
	s, fields := &w.sample, style.fields
	dst = append(dst, '{')
	if fields.has(fieldComm) {
		dst = appendString(dst, "comm", w.item.Thread.Comm)
	}
	if fields.has(fieldPID) {
		dst = appendSigned(dst, "pid", s.PID)
	}
	if fields.has(fieldTID) {
		dst = appendSigned(dst, "tid", s.TID)
	}
	if fields.has(fieldCPU) {
		dst = appendSigned(dst, "cpu", int32(s.CPU))
	}
	if fields.has(fieldMisc) {
		dst = appendString(dst, "misc", modeLetters[s.Misc.Mode():][:1])
	}
	if fields.has(fieldTime) {
		dst = appendNumber(dst, "time_ns", s.Time)
	}
	if fields.has(fieldEvent) {
		dst = appendString(dst, "event", s.Event.Name)
	}
	if fields.has(fieldPeriod) {
		dst = appendNumber(dst, "period", s.Period)
	}
	if fields.has(fieldTrace) && style.tracepoint != nil && len(s.Raw) > 0 {
		dst = append(style.tracepoint.AppendJSON(appendKey(dst, "fields"), s.Raw), ',')
	} else if style.showsPayload(s) {
		dst = append(tracefmt.AppendPayloadJSON(appendKey(dst, "payload"), s.Raw), ',')
	}
	dst = w.appendMemoryJSON(dst, fields)
	if fields.has(fieldIP) {
		dst = w.appendStackJSON(dst, fields)
	}
	if fields.has(fieldBranches) {
		dst = append(dst, `"brstack":[`...)
		for _, b := range s.Branches.Entries {
			dst = append(closeWith(appendAddress(appendAddress(append(dst, '{'), "from", b.From), "to", b.To), '}'), ',')
		}
		dst = append(closeWith(dst, ']'), ',')
	}
	return append(closeWith(dst, '}'), '\n')
}

func (w *worker) appendMemoryJSON(dst []byte, fields fieldSet) []byte {
	s := &w.sample
	if fields.has(fieldAddr) {
		dst = appendAddress(dst, "addr", s.Addr)
	}
	if fields.has(fieldPhysAddr) {
		dst = appendAddress(dst, "phys_addr", s.PhysAddr)
	}
	if fields.has(fieldDataSource) {
		dst = appendAddress(dst, "data_src", s.DataSrc)
	}
	if fields.has(fieldWeight) {
		dst = appendNumber(dst, "weight", weight(s))
	}
	if fields.has(fieldLatency) {
		dst = appendNumber(dst, "ins_lat", instructionLatency(s))
	}
	return dst
}

func (w *worker) appendStackJSON(dst []byte, fields fieldSet) []byte {
	dst = append(dst, `"stack":[`...)
	truncated := false
	if w.showsStack() {
		dst, truncated = w.appendStack(dst, fields)
	} else {
		dst = append(dst, w.frames.get(leafKey(w.stacker.Leaf(w.item, &w.sample), fields)).text...)
	}
	if dst = append(closeWith(dst, ']'), ','); truncated {
		dst = append(dst, `"truncated":true,`...)
	}
	return dst
}
