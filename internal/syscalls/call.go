package syscalls

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// Call is one record of the BPF program: struct call in ../trace/bpf/call.h.
// Its slices point into the decoded bytes.
type Call struct {
	// Start is on CLOCK_MONOTONIC. It and Duration are in nanoseconds.
	Start, Duration uint64
	Result          int64
	Args            [6]uint64
	Comm            []byte
	Number          uint32
	// Lost counts the calls that were dropped since the last record.
	Lost  uint32
	ABI   ABI
	Flags Flags

	// items has what was copied for each argument, then each msghdr's address.
	items [12]item
}

// Flags says which part of a call a record describes.
type Flags uint8

// A call has exactly one record without Unfinished.
const (
	// Unfinished announces a call that has blocked.
	Unfinished Flags = 1 << iota
	// Resumed marks the end of a call that was announced.
	Resumed
	// NoStart marks a call whose entry was not seen.
	NoStart
	// NoResult marks a call that does not return, or whose exit was not seen.
	NoResult
	// Plain marks a call whose copied arguments did not fit in the ring.
	Plain
)

type item struct {
	data  []byte // nil if nothing was copied
	flags uint8
}

const (
	itemMore      = 1 << iota // data is only the start
	itemPseudo                // a descriptor that has no path
	itemWholePath             // a descriptor's path as text
)

const (
	argsOffset   = 24
	commOffset   = 72
	numberOffset = 88
	lostOffset   = 92
	abiOffset    = 96
	flagsOffset  = 97
	sizeOffset   = 98
	headerSize   = 100

	itemHeaderSize = 4
	addressItems   = 6
)

var errDamaged = errors.New("damaged system call record")

// Decode fills c from the payload of a sample.
func (c *Call) Decode(raw []byte) error {
	if len(raw) < headerSize || ABI(raw[abiOffset]) >= abiCount {
		return errDamaged
	}
	le := binary.LittleEndian
	c.Start, c.Duration, c.Result = le.Uint64(raw), le.Uint64(raw[8:]), int64(le.Uint64(raw[16:]))
	for i := range c.Args {
		c.Args[i] = le.Uint64(raw[argsOffset+8*i:])
	}
	c.Comm = untilNUL(raw[commOffset:numberOffset])
	c.Number, c.Lost = le.Uint32(raw[numberOffset:]), le.Uint32(raw[lostOffset:])
	c.ABI, c.Flags = ABI(raw[abiOffset]), Flags(raw[flagsOffset])
	clear(c.items[:])
	size := int(le.Uint16(raw[sizeOffset:]))
	if size > len(raw)-headerSize {
		return errDamaged
	}
	// A later item for an argument replaces an earlier one.
	for rest := raw[headerSize:][:size]; len(rest) > 0; {
		if len(rest) < itemHeaderSize || int(rest[0]) >= len(c.items) {
			return errDamaged
		}
		end := itemHeaderSize + int(le.Uint16(rest[2:]))
		if end > len(rest) {
			return errDamaged
		}
		c.items[rest[0]] = item{rest[itemHeaderSize:end], rest[1]}
		rest = rest[end:]
	}
	return nil
}

// Timed reports whether Duration is known.
func (c *Call) Timed() bool { return c.Flags&(Unfinished|NoStart|NoResult) == 0 }

// Errno returns the call's error number, or 0 if it has not failed.
func (c *Call) Errno() int {
	const maxErrno = 4095
	if c.Flags&(Unfinished|NoResult) != 0 || c.Result >= 0 || c.Result < -maxErrno {
		return 0
	}
	return int(-c.Result)
}

func untilNUL(data []byte) []byte {
	if end := bytes.IndexByte(data, 0); end >= 0 {
		return data[:end]
	}
	return data
}
