package script

import "gperf/internal/replay"

// StackPrinter gives other commands the text of script's stacks. It is safe
// for concurrent use.
type StackPrinter struct{ frames *frameCache }

// NewStackPrinter returns a StackPrinter for the frames of one replay.
func NewStackPrinter() StackPrinter { return StackPrinter{new(frameCache)} }

// Append appends a line for each frame and each function inlined at it.
func (p StackPrinter) Append(dst []byte, frames []replay.Frame) []byte {
	return p.frames.appendStack(dst, frames, frameFields, false)
}

func (c *frameCache) appendStack(dst []byte, frames []replay.Frame, fields fieldSet, unwound bool) []byte {
	for i := range frames {
		dst = append(dst, c.get(stackKey(&frames[i], fields, unwound)).text...)
	}
	return dst
}
