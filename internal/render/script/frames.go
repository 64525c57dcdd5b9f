package script

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"gperf/format"
	"gperf/internal/render/calltree"
	"gperf/internal/replay"
	"gperf/internal/symbol"
	"gperf/internal/text"
)

const unknown = "[unknown]"

// frameKey holds all that a frame's text depends on.
type frameKey struct {
	binary *replay.Binary
	offset uint64 // what the binary looks up
	shown  uint64 // the address to print
	fields fieldSet
	// inStack gives a line for each inlined function, not a part of the
	// sample's line.
	inStack bool
	// past shows a return address, which is one byte past offset.
	past bool
}

const keyFields = frameFields | fieldSourceLine

func leafKey(frame replay.Frame, fields fieldSet) frameKey {
	return frameKey{binary: frame.Binary, offset: frame.Offset, shown: frame.Address, fields: fields & keyFields}
}

// stackKey follows perf: in a stack, an address in a file shows as its offset
// there, and a caller found by unwinding shows as the last byte of the call.
func stackKey(frame *replay.Frame, fields fieldSet, unwound bool) frameKey {
	key := frameKey{binary: frame.Binary, offset: frame.Offset, shown: frame.Address, fields: fields & keyFields, inStack: true}
	key.past = frame.Return && (!unwound || frame.Mode != format.ModeUser)
	if b := frame.Binary; b != nil && (b.Ref.Kind == symbol.File || b.Ref.Kind == symbol.VDSO) {
		if key.shown = frame.Offset; key.past {
			key.shown++
		}
	}
	return key
}

type cachedFrame struct {
	key    frameKey
	text   []byte
	symbol symbol.Symbol
}

const (
	cacheBits = 19
	// cacheWays lets hot frames that hash alike stay side by side.
	cacheWays = 4
)

// frameCache keeps the text of frames for all workers, without a lock and in
// bounded memory. An entry never changes, and one that is lost is made again.
type frameCache struct {
	slots          [1<<cacheBits + cacheWays]atomic.Pointer[cachedFrame]
	json, noInline bool
	unnamed        sync.Map // of *replay.Binary
}

func (c *frameCache) get(key frameKey) *cachedFrame {
	hash := key.shown
	if key.binary != nil {
		hash += uint64(key.binary.ID) << 40
	}
	hash *= 0x9e3779b97f4a7c15
	slots := c.slots[hash>>(64-cacheBits):][:cacheWays]
	slot := &slots[hash>>32%cacheWays]
	for i := range slots {
		entry := slots[i].Load()
		if entry == nil {
			slot = &slots[i]
			break
		}
		if entry.key == key {
			return entry
		}
	}
	entry := c.make(key)
	slot.Store(entry)
	return entry
}

func (c *frameCache) make(key frameKey) *cachedFrame {
	f := &cachedFrame{key: key}
	if key.binary != nil && key.fields != fieldIP {
		if f.symbol = key.binary.Lookup(key.offset); len(f.symbol.Frames) == 0 {
			c.unnamed.LoadOrStore(key.binary, true)
		}
	}
	functions := f.symbol.Frames
	if len(functions) == 0 {
		functions = []symbol.Frame{{}}
	} else if c.noInline || !key.inStack && !c.json {
		functions = calltree.WithoutInlines(functions)
	}
	var buffer [512]byte
	out := buffer[:0]
	for i, function := range functions {
		if inlined := i < len(functions)-1; c.json {
			out = f.appendJSON(out, function, inlined)
		} else {
			out = f.appendText(out, function, inlined)
		}
	}
	f.text = slices.Clone(out)
	return f
}

func (c *frameCache) lacksNames(binary *replay.Binary) bool {
	_, lacks := c.unnamed.Load(binary)
	return lacks
}

func (f *cachedFrame) offsetInSymbol() uint64 {
	if f.key.past {
		return f.symbol.Offset + 1
	}
	return f.symbol.Offset
}

func (f *cachedFrame) appendText(dst []byte, function symbol.Frame, inlined bool) []byte {
	key := &f.key
	if key.inStack {
		dst = append(dst, '\t')
	}
	dst = appendPadded(dst, key.shown, 16, 16, ' ')
	if key.fields.has(fieldSymbol) && function.Name == "" {
		dst = append(dst, " "+unknown...)
	} else if key.fields.has(fieldSymbol) {
		if dst = text.AppendSafe(append(dst, ' '), function.Name); key.fields.has(fieldOffset) {
			dst = strconv.AppendUint(append(dst, "+0x"...), f.offsetInSymbol(), 16)
		}
	}
	if key.fields.has(fieldDSO) && key.binary == nil {
		dst = append(dst, " ("+unknown+")"...)
	} else if key.fields.has(fieldDSO) && !inlined {
		dst = append(text.AppendSafe(append(dst, " ("...), key.binary.Path()), ')')
	}
	if key.fields.has(fieldSourceLine) && function.File != "" {
		dst = fmt.Appendf(dst, "\n  %s:%d", text.Safe(path.Base(function.File)), function.Line)
	} else if key.fields.has(fieldSourceLine) && key.binary != nil {
		dst = fmt.Appendf(dst, "\n  %s[%x]", text.Safe(key.binary.Name), key.shown)
	}
	if inlined {
		dst = append(dst, " (inlined)"...)
	}
	if key.inStack {
		dst = append(dst, '\n')
	}
	return dst
}

// appendJSON ends the frame's object with a comma.
func (f *cachedFrame) appendJSON(dst []byte, function symbol.Frame, inlined bool) []byte {
	fields := f.key.fields
	dst = appendAddress(append(dst, '{'), "ip", f.key.shown)
	if fields.has(fieldSymbol) && function.Name != "" {
		dst = appendString(dst, "sym", function.Name)
	}
	if fields.has(fieldOffset) && function.Name != "" {
		dst = appendNumber(dst, "symoff", f.offsetInSymbol())
	}
	if fields.has(fieldDSO) && f.key.binary != nil {
		dst = appendString(dst, "dso", f.key.binary.Path())
	}
	if fields.has(fieldSourceLine) && function.File != "" {
		dst = appendNumber(appendString(dst, "file", function.File), "line", uint64(function.Line))
	}
	if inlined {
		dst = append(dst, `"inlined":true,`...)
	}
	return append(closeWith(dst, '}'), ',')
}
