package syscalls

import (
	"bytes"
	"strconv"

	"gperf/internal/text"
)

// Decoder prints calls as text or JSON. Each goroutine needs its own.
type Decoder struct {
	tables  *Tables
	scratch []byte
}

// NewDecoder returns a decoder that reads tables.
func NewDecoder(tables *Tables) *Decoder { return &Decoder{tables: tables} }

// AppendText appends "name(argument: value, ...) = result". An unfinished
// call has no result.
func (d *Decoder) AppendText(dst []byte, c *Call) []byte {
	table := d.tables.Of(c.ABI)
	call := table.Syscall(c.Number)
	dst = append(append(dst, call.Label...), '(')
	for i := range call.params {
		if i > 0 {
			dst = append(dst, ", "...)
		}
		dst = append(append(dst, call.params[i].name...), ": "...)
		dst = d.appendValue(dst, argument{table, c, &call.params[i], i})
	}
	dst = append(dst, ')')
	if c.Flags&Unfinished != 0 {
		return dst
	}
	dst = append(dst, " = "...)
	switch errno := c.Errno(); {
	case c.Flags&NoResult != 0:
		return append(dst, '?')
	case errno >= firstRestartError && errno <= lastRestartError:
		return table.appendError(append(dst, "? "...), errno)
	case errno != 0:
		return table.appendError(append(dst, "-1 "...), errno)
	case call.returnsPtr:
		return appendHex(dst, uint64(c.Result))
	}
	return strconv.AppendInt(dst, c.Result, 10)
}

func (t *Table) appendError(dst []byte, errno int) []byte {
	dst = append(dst, t.ErrorName(errno)...)
	if known, ok := t.errors[errno]; ok {
		dst = append(append(append(dst, " ("...), known.message...), ')')
	}
	return dst
}

// AppendJSON appends the members name, abi, args, result and error, without
// the braces of their object.
func (d *Decoder) AppendJSON(dst []byte, c *Call) []byte {
	table := d.tables.Of(c.ABI)
	call := table.Syscall(c.Number)
	dst = append(append(dst, `"name":"`...), call.Name...)
	dst = append(append(dst, `","abi":"`...), c.ABI.String()...)
	dst = append(dst, `","args":{`...)
	truncated := false
	for i := range call.params {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(append(append(dst, '"'), call.params[i].name...), `":`...)
		dst = d.appendJSONValue(dst, argument{table, c, &call.params[i], i})
		truncated = truncated || c.items[i].flags&itemMore != 0
	}
	dst = append(dst, '}')
	if truncated {
		dst = append(dst, `,"truncated":true`...)
	}
	switch errno := c.Errno(); {
	case c.Flags&(Unfinished|NoResult) != 0:
		return dst
	case errno != 0:
		return append(append(append(dst, `,"result":-1,"error":"`...), table.ErrorName(errno)...), '"')
	}
	return strconv.AppendInt(append(dst, `,"result":`...), c.Result, 10)
}

// appendJSONValue gives numbers, strings, descriptors and argv their own JSON
// types. Everything else is the string that the text view shows.
func (d *Decoder) appendJSONValue(dst []byte, a argument) []byte {
	copied := a.call.items[a.index]
	switch kind := a.param.kind; kind {
	case kindInt, kindUint, kindLong, kindSize:
		return d.appendValue(dst, a)
	case kindFD, kindDirFD:
		dst = strconv.AppendInt(append(dst, `{"fd":`...), int64(int32(a.value())), 10)
		if copied.data != nil {
			d.scratch = appendFilePath(d.scratch[:0], copied)
			dst = text.AppendJSON(append(dst, `,"path":`...), d.scratch)
		}
		return append(dst, '}')
	case kindPath, kindString, kindOutPath, kindData, kindOutData, kindIovec, kindOutIovec, kindArgv:
		switch {
		case copied.data == nil:
			return append(dst, "null"...)
		case kind != kindArgv:
			return text.AppendJSON(dst, a.content())
		}
		dst = append(dst, '[')
		for word := range words(copied.data) {
			dst = append(text.AppendJSON(dst, word), ',')
		}
		return append(bytes.TrimSuffix(dst, []byte(",")), ']')
	}
	d.scratch = d.appendValue(d.scratch[:0], a)
	return text.AppendJSON(dst, d.scratch)
}
