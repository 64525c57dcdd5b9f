// Package tracefmt decodes tracepoint records by the format text that tracefs
// publishes and perf.data stores. It makes no system calls, so it serves
// recordings from any machine.
//
// Parse compiles a format once. The Append methods then work in the caller's
// buffer, are safe for concurrent use, accept records of any length, and escape
// what they copy so that it stays on one line and cannot drive a terminal.
package tracefmt

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unsafe"

	"gperf/internal/text"
)

// maxFormatSize is far above the largest formats, which list flags for some
// tens of kilobytes.
const maxFormatSize = 1 << 20

// maxFields is several times the arguments that a probe can have.
const maxFields = 1024

// Machine describes the kernel that wrote the records. The zero value is a
// little-endian 64-bit kernel.
type Machine struct {
	BigEndian bool
	LongSize  int
	// Strings holds the kernel's constant strings by address, for events that
	// record only a pointer. See ParseStrings.
	Strings map[uint64]string
}

func (m Machine) uint(b []byte) uint64 {
	var order binary.ByteOrder = binary.LittleEndian
	if m.BigEndian {
		order = binary.BigEndian
	}
	switch len(b) {
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(order.Uint16(b))
	case 4:
		return uint64(order.Uint32(b))
	case 8:
		return order.Uint64(b)
	}
	return 0
}

// ParseStrings reads tracefs's printk_formats, whose lines look like
// `0xffffffff81000000 : "text"`.
func ParseStrings(printkFormats string) map[uint64]string {
	table := map[uint64]string{}
	for line := range strings.Lines(printkFormats) {
		number, quoted, _ := strings.Cut(line, ":")
		if address, err := strconv.ParseUint(strings.TrimSpace(number), 0, 64); err == nil {
			table[address] = unescape(strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(quoted), `"`), `"`))
		}
	}
	return table
}

// Symbols names a kernel address for %ps and %pS, or returns "". It may be nil.
type Symbols func(address uint64) (name string, offset uint64)

// Event is a compiled tracepoint format.
type Event struct {
	Name   string // without its subsystem
	ID     uint64
	Fields []Field // the event's own, without the common ones
	// PrintError says why the format's "print fmt" cannot be evaluated outside
	// the kernel, in which case AppendText lists the fields.
	PrintError error

	common []Field
	print  printer
}

// Parse compiles the text of a tracefs format file.
func Parse(format string, machine Machine) (*Event, error) {
	if len(format) > maxFormatSize {
		return nil, fmt.Errorf("tracepoint format of %d bytes is over the limit of %d", len(format), maxFormatSize)
	}
	if machine.LongSize != 4 {
		machine.LongSize = 8
	}
	// The print format may hold newlines, so it runs to the end of the text.
	head, printFormat, _ := strings.Cut(format, "\nprint fmt:")
	e := &Event{}
	hasID := false
	for line := range strings.Lines(head) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		value = strings.TrimSpace(value)
		switch key {
		case "name":
			e.Name = value
		case "ID":
			var err error
			e.ID, err = strconv.ParseUint(value, 10, 64)
			hasID = err == nil
		case "field", "field special":
			field, err := parseField(value, machine)
			if len(e.common)+len(e.Fields) == maxFields {
				err = fmt.Errorf("more than %d fields", maxFields)
			}
			if err != nil {
				return nil, fmt.Errorf("format of tracepoint %q: %w", e.Name, err)
			}
			if strings.HasPrefix(field.Name, "common_") && len(e.Fields) == 0 {
				e.common = append(e.common, field)
			} else {
				e.Fields = append(e.Fields, field)
			}
		}
	}
	if e.Name == "" || !hasID {
		return nil, errors.New("tracepoint format lacks a name or an ID")
	}
	e.print, e.PrintError = compile(e, printFormat, machine)
	return e, nil
}

// Field returns the field of that name, common or not, or nil.
func (e *Event) Field(name string) *Field {
	for _, fields := range [...][]Field{e.Fields, e.common} {
		for i := range fields {
			if fields[i].Name == name {
				return &fields[i]
			}
		}
	}
	return nil
}

// AppendText appends a record as its "print fmt" describes, or else as
// name=value pairs. raw is a sample's whole raw data.
func (e *Event) AppendText(dst, raw []byte, symbols Symbols) []byte {
	start := len(dst)
	if e.print != nil {
		dst = e.print(dst, record{raw, symbols})
		// Some formats end in a newline of their own.
		for len(dst) > start && dst[len(dst)-1] == '\n' {
			dst = dst[:len(dst)-1]
		}
	} else {
		for i := 0; i < len(e.Fields) && len(dst)-start <= maxLine; i++ {
			if i > 0 {
				dst = append(dst, ' ')
			}
			dst = append(append(dst, e.Fields[i].Name...), '=')
			dst = e.Fields[i].appendText(dst, raw)
		}
	}
	// The escaped copy goes after the text, which stays unchanged meanwhile.
	end := len(dst)
	dst = text.AppendSafe(dst, unsafe.String(unsafe.SliceData(dst[start:]), end-start))
	return append(dst[:start], dst[end:]...)
}

// AppendJSON appends a record's own fields as a JSON object.
func (e *Event) AppendJSON(dst, raw []byte) []byte {
	start := len(dst)
	dst = append(dst, '{')
	// Only fields that overlap can reach the limit.
	for i := 0; i < len(e.Fields) && len(dst)-start <= maxLine; i++ {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(text.AppendJSON(dst, e.Fields[i].Name), ':')
		dst = e.Fields[i].appendJSON(dst, raw)
	}
	return append(dst, '}')
}
