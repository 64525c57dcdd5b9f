package syscalls

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"net/netip"
	"strconv"
)

// appendCopied shows what a pointer argument pointed to. Fixed-size items are
// known to be whole.
func appendCopied(dst []byte, a argument, copied item) []byte {
	le, data := binary.LittleEndian, copied.data
	switch a.param.kind {
	case kindArgv:
		dst = append(dst, '[')
		for word := range words(data) {
			dst = append(appendQuoted(dst, word), ", "...)
		}
		return append(bytes.TrimSuffix(appendMore(dst, copied), []byte(", ")), ']')
	case kindMsghdr, kindOutMsghdr:
		dst = append(dst, '{')
		if address := a.call.items[addressItems+a.index].data; address != nil {
			dst = append(a.table.appendSockaddr(append(dst, "name: "...), address), ", "...)
		}
		return append(appendMore(appendQuoted(append(dst, "iov: "...), data), copied), '}')
	case kindSockaddr, kindOutSockaddr:
		return a.table.appendSockaddr(dst, data)
	case kindFutexTimeout:
		const waitingOperations = 1<<0 | 1<<6 | 1<<9 | 1<<11 | 1<<13
		if uint64(waitingOperations)>>(a.call.Args[1]&0x7f)&1 == 0 {
			return appendHex(dst, a.value())
		}
		fallthrough
	case kindTimespec, kindOutTimespec:
		return appendTime(dst, data, ", tv_nsec: ")
	case kindTimeval:
		return appendTime(dst, data, ", tv_usec: ")
	case kindSigset, kindOutSigset:
		return a.table.appendSigset(dst, le.Uint64(data))
	case kindOpenHow:
		dst = a.table.sets["open"].append(append(dst, "{flags: "...), le.Uint64(data))
		dst = appendMode(append(dst, ", mode: "...), le.Uint64(data[8:]))
		return append(a.table.sets["resolve"].append(append(dst, ", resolve: "...), le.Uint64(data[16:])), '}')
	case kindCloneArgs:
		dst = a.table.sets["clone"].append(append(dst, "{flags: "...), le.Uint64(data))
		return append(a.table.sets["signal"].append(append(dst, ", exit_signal: "...), le.Uint64(data[32:])), '}')
	case kindOutFDPair:
		dst = strconv.AppendInt(append(dst, '['), int64(int32(le.Uint32(data))), 10)
		return append(strconv.AppendInt(append(dst, ", "...), int64(int32(le.Uint32(data[4:]))), 10), ']')
	case kindOutStatus:
		if a.call.Result == 0 { // no child was ready, so nothing was stored
			return appendPointer(dst, a.value())
		}
		return a.table.appendStatus(dst, uint64(le.Uint32(data)))
	}
	return appendMore(appendQuoted(dst, a.content()), copied)
}

func appendTime(dst, data []byte, fraction string) []byte {
	dst = strconv.AppendInt(append(dst, "{tv_sec: "...), int64(binary.LittleEndian.Uint64(data)), 10)
	return append(strconv.AppendInt(append(dst, fraction...), int64(binary.LittleEndian.Uint64(data[8:])), 10), '}')
}

// appendSigset lists the signals in a set or, after ~, the few that are not.
func (t *Table) appendSigset(dst []byte, set uint64) []byte {
	if bits.OnesCount64(set) > 32 {
		dst, set = append(dst, '~'), ^set
	}
	dst = append(dst, '[')
	for signals := t.sets["signal"]; set != 0; set &= set - 1 {
		dst = append(signals.append(dst, uint64(bits.TrailingZeros64(set)+1)), ' ')
	}
	return append(bytes.TrimSuffix(dst, []byte(" ")), ']')
}

func (t *Table) appendStatus(dst []byte, status uint64) []byte {
	const signalMask, stopped, continued = 0x7f, 0x7f, 0xffff
	switch signal, detail := status&signalMask, status>>8&0xff; {
	case status == continued:
		dst = append(dst, "[continued"...)
	case signal == 0:
		dst = strconv.AppendUint(append(dst, "[exited "...), detail, 10)
	case signal == stopped:
		dst = t.sets["signal"].append(append(dst, "[stopped by "...), detail)
	default:
		dst = t.sets["signal"].append(append(dst, "[killed by "...), signal)
	}
	return append(dst, ']')
}

func (t *Table) appendSockaddr(dst, address []byte) []byte {
	const afUnix, afInet, afInet6, afNetlink = 1, 2, 10, 16
	if len(address) < 2 {
		return append(dst, "{}"...)
	}
	le := binary.LittleEndian
	family, body := le.Uint16(address), address[2:]
	dst = t.sets["family"].append(append(dst, '{'), uint64(family))
	switch {
	case family == afUnix && len(body) > 0 && body[0] == 0:
		dst = appendQuoted(append(dst, ", @"...), body[1:])
	case family == afUnix && len(body) > 0:
		dst = appendQuoted(append(dst, ", "...), untilNUL(body))
	case family == afInet && len(body) >= 6:
		dst = netip.AddrPortFrom(netip.AddrFrom4([4]byte(body[2:])), binary.BigEndian.Uint16(body)).AppendTo(append(dst, ", "...))
	case family == afInet6 && len(body) >= 22:
		dst = netip.AddrPortFrom(netip.AddrFrom16([16]byte(body[6:])), binary.BigEndian.Uint16(body)).AppendTo(append(dst, ", "...))
	case family == afNetlink && len(body) >= 10:
		dst = strconv.AppendUint(append(dst, ", pid: "...), uint64(le.Uint32(body[2:])), 10)
		dst = appendHex(append(dst, ", groups: "...), uint64(le.Uint32(body[6:])))
	case len(body) > 0:
		dst = appendQuoted(append(dst, ", "...), body)
	}
	return append(dst, '}')
}
