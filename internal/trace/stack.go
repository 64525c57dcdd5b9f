package trace

import (
	"bytes"
	"fmt"

	"gperf/internal/replay"
	"gperf/internal/symbol"
	"gperf/internal/text"
)

type frameKey struct {
	binary *replay.Binary
	offset uint64
}

// maxCachedFrames bounds a worker's memory in a trace that is left running.
const maxCachedFrames = 1 << 16

// stackIndent puts a frame under the call's name.
const stackIndent = "\n                              "

func (m *lineMaker) appendStack(out []byte, item *replay.Item) []byte {
	frames, truncated := m.stacker.Frames(item, &m.sample)
	if len(frames) > m.MaxStack {
		frames, truncated = frames[:m.MaxStack], false
	}
	if m.JSON {
		out = append(out, `,"stack":[`...)
	}
	for _, frame := range frames {
		out = append(out, m.frameText(frameKey{frame.Binary, frame.Offset})...)
	}
	switch {
	case m.JSON && truncated:
		return append(out, `{"function":"[truncated]"}]`...)
	case m.JSON:
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	case truncated:
		return append(out, stackIndent+"[truncated]"...)
	}
	return out
}

// frameText gives a line, or an object and a comma, for each function at an
// address.
func (m *lineMaker) frameText(key frameKey) []byte {
	if known, ok := m.frames[key]; ok {
		return known
	}
	var functions []symbol.Frame
	path := "[unknown]"
	if key.binary != nil {
		functions, path = key.binary.Lookup(key.offset).Frames, key.binary.Path()
	}
	if len(functions) == 0 {
		functions = []symbol.Frame{{Name: fmt.Sprintf("%#x", key.offset)}}
	}
	var out []byte
	for _, function := range functions {
		if m.JSON {
			out = text.AppendJSON(append(out, `{"function":`...), function.Name)
			out = append(text.AppendJSON(append(out, `,"binary":`...), path), "},"...)
		} else {
			out = fmt.Appendf(out, stackIndent+"%s (%s)", text.Safe(function.Name), text.Safe(path))
		}
	}
	if m.frames == nil || len(m.frames) == maxCachedFrames {
		m.frames = map[frameKey][]byte{}
	}
	m.frames[key] = out
	return out
}
