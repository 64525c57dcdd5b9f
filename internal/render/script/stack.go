package script

import "gperf/internal/replay"

// StackPrinter gives other commands the text of script's stacks. It is safe
// for concurrent use.
type StackPrinter struct {
	frames *frameCache
	fields fieldSet
}

// NewStackPrinter returns a StackPrinter for the frames of one replay.
func NewStackPrinter(json bool) StackPrinter {
	if json {
		return StackPrinter{&frameCache{json: true}, keyFields}
	}
	return StackPrinter{new(frameCache), frameFields}
}

// Append appends a line for each frame and each function inlined at it, or for
// JSON an object and a comma.
func (p StackPrinter) Append(dst []byte, frames []replay.Frame) []byte {
	return p.frames.appendStack(dst, frames, p.fields, false)
}

func (c *frameCache) appendStack(dst []byte, frames []replay.Frame, fields fieldSet, unwound bool) []byte {
	for i := range frames {
		dst = append(dst, c.get(stackKey(&frames[i], fields, unwound)).text...)
	}
	return dst
}
