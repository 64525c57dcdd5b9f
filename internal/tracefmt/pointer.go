package tracefmt

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"strconv"
	"strings"
)

// pointer compiles %p with one of the kernel's extensions.
func (p *parser) pointer(s *spec, extension string, v value) printer {
	if v.data != nil {
		return p.pointee(s, extension, v.data)
	}
	number := p.asNumber(v).number
	named := extension != "" && strings.Contains("sSfFB", extension[:1])
	withOffset := named && extension[0] < 'a'
	return s.padded(func(dst []byte, r record) []byte {
		address := number(r)
		if named && r.symbols != nil {
			if name, offset := r.symbols(address); name != "" && withOffset {
				return strconv.AppendUint(append(append(dst, name...), "+0x"...), offset, 16)
			} else if name != "" {
				return append(dst, name...)
			}
		}
		if address == 0 && !named {
			return append(dst, "(nil)"...)
		}
		return strconv.AppendUint(append(dst, "0x"...), address, 16)
	})
}

// pointee compiles the extensions that print what a pointer points at.
func (p *parser) pointee(s *spec, extension string, data func(record) []byte) printer {
	machine := p.machine
	options := extension[min(1, len(extension)):]
	has := func(option string) bool { return strings.Contains(options, option) }
	// For hex dumps and bitmaps, the width is the length of the data.
	length := s.width
	if length == nil {
		length = constant(1, cInt).number
	}
	var show func(dst, b []byte) []byte
	switch kind := extension[:len(extension)-len(options)]; {
	case kind == "h":
		separator := map[string]string{"": " ", "C": ":", "D": "-"}[options]
		return func(dst []byte, r record) []byte { return appendHexBytes(dst, prefix(data(r), length(r)), separator) }
	case kind == "b" && has("l"):
		return func(dst []byte, r record) []byte { return bitmap{data(r), machine}.appendList(dst, length(r)) }
	case kind == "b":
		return func(dst []byte, r record) []byte { return bitmap{data(r), machine}.appendHex(dst) }
	case kind == "M" || kind == "m":
		separator := map[string]string{"M": ":"}[kind]
		show = func(dst, b []byte) []byte { return appendHexBytes(dst, prefix(b, 6), separator) }
	case kind == "U":
		little, upper := has("l") || has("L"), has("B") || has("L")
		show = func(dst, b []byte) []byte { return appendUUID(dst, b, little, upper) }
	case (kind == "I" || kind == "i") && has("4"):
		reversed := has("l") || has("h") && !machine.BigEndian
		show = func(dst, b []byte) []byte { return appendIPv4(dst, b, reversed) }
	case (kind == "I" || kind == "i") && has("6"):
		compact := has("c")
		show = func(dst, b []byte) []byte { return appendIPv6(dst, b, compact) }
	case (kind == "I" || kind == "i") && has("S"):
		port, compact := has("p"), has("c")
		show = func(dst, b []byte) []byte { return appendSocket(dst, b, machine, port, compact) }
	default:
		p.fail("only the kernel can print %%p%s", extension)
	}
	return s.padded(func(dst []byte, r record) []byte { return show(dst, data(r)) })
}

func appendHexBytes(dst, b []byte, separator string) []byte {
	for i := range b {
		if i > 0 {
			dst = append(dst, separator...)
		}
		dst = hex.AppendEncode(dst, b[i:i+1])
	}
	return dst
}

func appendUUID(dst, b []byte, little, upper bool) []byte {
	var id [16]byte
	copy(id[:], b)
	if little {
		id[0], id[1], id[2], id[3], id[4], id[5], id[6], id[7] = id[3], id[2], id[1], id[0], id[5], id[4], id[7], id[6]
	}
	start := len(dst)
	for i := range id {
		if i == 4 || i == 6 || i == 8 || i == 10 {
			dst = append(dst, '-')
		}
		dst = hex.AppendEncode(dst, id[i:i+1])
	}
	if upper {
		toUpper(dst[start:])
	}
	return dst
}

func appendIPv4(dst, b []byte, reversed bool) []byte {
	var ip [4]byte
	copy(ip[:], b)
	if reversed {
		ip = [4]byte{ip[3], ip[2], ip[1], ip[0]}
	}
	return netip.AddrFrom4(ip).AppendTo(dst)
}

func appendIPv6(dst, b []byte, compact bool) []byte {
	var ip [16]byte
	copy(ip[:], b)
	if compact {
		return netip.AddrFrom16(ip).AppendTo(dst)
	}
	for i := 0; i < len(ip); i += 2 {
		dst = append(hex.AppendEncode(dst, ip[i:i+2]), ':')
	}
	return dst[:len(dst)-1]
}

// appendSocket appends a struct sockaddr_in or sockaddr_in6.
func appendSocket(dst, b []byte, machine Machine, port, compact bool) []byte {
	const inet, inet6 = 2, 10
	switch family := machine.uint(clip(b, 0, 2)); {
	case family == inet && len(b) >= 8:
		dst = appendIPv4(dst, b[4:], false)
	case family == inet6 && len(b) >= 24 && port:
		dst = append(appendIPv6(append(dst, '['), b[8:], compact), ']')
	case family == inet6 && len(b) >= 24:
		dst = appendIPv6(dst, b[8:], compact)
	default:
		return append(dst, "(einval)"...)
	}
	if port {
		dst = strconv.AppendUint(append(dst, ':'), uint64(binary.BigEndian.Uint16(b[2:])), 10)
	}
	return dst
}

// bitmap is an array of the kernel's longs, lowest bits first.
type bitmap struct {
	data    []byte
	machine Machine
}

// from returns the word that holds bit i, shifted so that i is its lowest bit.
func (m bitmap) from(i int) uint64 {
	size := m.machine.LongSize
	return m.machine.uint(clip(m.data, i/(8*size)*size, size)) >> (i % (8 * size))
}

// appendHex appends "00000000,0000000f".
func (m bitmap) appendHex(dst []byte) []byte {
	for i := len(m.data)/4 - 1; i >= 0; i-- {
		start := len(dst)
		dst = fill(strconv.AppendUint(dst, m.from(32*i)&0xffffffff, 16), start, start, 8, '0')
		if i > 0 {
			dst = append(dst, ',')
		}
	}
	return dst
}

// appendList appends the set bits among the first count as "0-3,7".
func (m bitmap) appendList(dst []byte, count uint64) []byte {
	n, start := int(min(count, 8*uint64(len(m.data)))), len(dst)
	for i := 0; i < n; i++ {
		if m.from(i)&1 == 0 {
			continue
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		first := i
		for i+1 < n && m.from(i+1)&1 != 0 {
			i++
		}
		if dst = strconv.AppendInt(dst, int64(first), 10); i > first {
			dst = strconv.AppendInt(append(dst, '-'), int64(i), 10)
		}
	}
	return dst
}
