package script

import (
	"fmt"
	"path"
	"strconv"
	"strings"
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
}

// Besides fields, a frameKey's set holds these.
const (
	// inStack gives a line for each inlined function, not a part of the
	// sample's line.
	inStack fieldSet = 1 << (len(fieldTable) + iota)
	// pastCall shows a return address, which is one byte past the offset.
	pastCall

	keyFields = frameFields | fieldSourceLine
)

func leafKey(frame replay.Frame, fields fieldSet) frameKey {
	return frameKey{frame.Binary, frame.Offset, frame.Address, fields & keyFields}
}

// stackKey follows perf: in a stack, an address in a file shows as its offset
// there, and a caller found by unwinding shows as the last byte of the call.
func stackKey(frame *replay.Frame, fields fieldSet, unwound bool) frameKey {
	fields, shown, fileOffset := fields&keyFields|inStack, frame.Address, frame.Offset
	if frame.Return && (!unwound || frame.Mode != format.ModeUser) {
		fields, fileOffset = fields|pastCall, fileOffset+1
	}
	if b := frame.Binary; b != nil && (b.Ref.Kind == symbol.File || b.Ref.Kind == symbol.VDSO) {
		shown = fileOffset
	}
	return frameKey{frame.Binary, frame.Offset, shown, fields}
}

// cachedFrame fills three cache lines.
type cachedFrame struct {
	key frameKey
	// text is in room if it fits, which saves a cache miss.
	text []byte
	// symbol is kept only for a key without fields, which has no text.
	symbol *symbol.Symbol
	room   [128]byte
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
	var found symbol.Symbol
	if key.binary != nil && key.fields&keyFields != fieldIP {
		if found = key.binary.Lookup(key.offset); len(found.Frames) == 0 && !c.lacksNames(key.binary) {
			c.unnamed.Store(key.binary, true)
		}
	}
	f := &cachedFrame{key: key}
	if key.fields == 0 {
		f.symbol = new(found)
		return f
	}
	if key.fields.has(pastCall) {
		found.Offset++
	}
	functions := found.Frames
	if len(functions) == 0 {
		functions = []symbol.Frame{{}}
	} else if c.noInline || !key.fields.has(inStack) && !c.json {
		functions = calltree.WithoutInlines(functions)
	}
	f.text = f.room[:0]
	for i, function := range functions {
		if inlined := i < len(functions)-1; c.json {
			f.text = key.appendJSON(f.text, function, found.Offset, inlined)
		} else {
			f.text = key.appendText(f.text, function, found.Offset, inlined)
		}
	}
	return f
}

func (c *frameCache) lacksNames(binary *replay.Binary) bool {
	_, lacks := c.unnamed.Load(binary)
	return lacks
}

func (key *frameKey) appendText(dst []byte, function symbol.Frame, offset uint64, inlined bool) []byte {
	if key.fields.has(inStack) {
		dst = append(dst, '\t')
	}
	if strings.HasSuffix(function.SystemName, ".abi0") {
		function.Name = function.SystemName // as perf names Go's assembly functions
	}
	dst = appendPadded(dst, key.shown, 16, 16, ' ')
	if key.fields.has(fieldSymbol) && function.Name == "" {
		dst = append(dst, " "+unknown...)
	} else if key.fields.has(fieldSymbol) {
		if dst = text.AppendSafe(append(dst, ' '), function.Name); key.fields.has(fieldOffset) {
			dst = strconv.AppendUint(append(dst, "+0x"...), offset, 16)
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
	if key.fields.has(inStack) {
		dst = append(dst, '\n')
	}
	return dst
}

// appendJSON ends the frame's object with a comma.
func (key *frameKey) appendJSON(dst []byte, function symbol.Frame, offset uint64, inlined bool) []byte {
	fields := key.fields
	dst = appendAddress(append(dst, '{'), "ip", key.shown)
	if fields.has(fieldSymbol) && function.Name != "" {
		dst = appendString(dst, "sym", function.Name)
	}
	if fields.has(fieldOffset) && function.Name != "" {
		dst = appendNumber(dst, "symoff", offset)
	}
	if fields.has(fieldDSO) && key.binary != nil {
		dst = appendString(dst, "dso", key.binary.Path())
	}
	if fields.has(fieldSourceLine) && function.File != "" {
		dst = appendNumber(appendString(dst, "file", function.File), "line", uint64(function.Line))
	}
	if inlined {
		dst = append(dst, `"inlined":true,`...)
	}
	return append(closeWith(dst, '}'), ',')
}
