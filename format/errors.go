package format

import (
	"errors"
	"fmt"
)

// The kinds of fault in a recording, for use with [errors.Is].
var (
	ErrNotPerfData = errors.New("not a perf.data recording")
	ErrTruncated   = errors.New("cut short")
	ErrCorrupt     = errors.New("damaged")
	ErrUnfinished  = errors.New("the recorder did not finish the file")
)

// Error is a fault at a known place in a recording.
type Error struct {
	// Offset counts bytes from the start of the file. For a compressed
	// record it is the offset of the record that carries it.
	Offset int64
	Err    error
}

func (e *Error) Error() string { return fmt.Sprintf("offset %d: %v", e.Offset, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

func faultf(offset int64, kind error, format string, args ...any) error {
	return &Error{offset, fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...))}
}

// Limits on what a recording may declare. Each is far above real use.
const (
	// MaxSectionSize bounds one feature section or tracing data payload.
	MaxSectionSize = 1 << 30
	// MaxEvents bounds the number of attrs.
	MaxEvents = 1 << 16
	// MaxExpansion bounds how many times their size compressed records may
	// yield, beyond FreeExpansion bytes. Stack copies that hardly differ
	// reach a few thousand; only identical samples can go beyond.
	MaxExpansion  = 8192
	FreeExpansion = 1 << 30
	// MaxWindow bounds the zstd window; level 22 uses this much.
	MaxWindow = 1 << 27
)
