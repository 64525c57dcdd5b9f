package syscalls

import (
	"encoding/binary"
	"strconv"
	"strings"
)

// Blocked is a sleeping thread as /proc/PID/task/TID/syscall describes it.
type Blocked struct {
	// Number is -1 outside a system call, as in a page fault.
	Number int32
	Args   [6]uint64
	SP, PC uint64
}

// ParseBlocked returns false for a thread that is running, dead or the kernel's own.
func ParseBlocked(state string) (b Blocked, ok bool) {
	var values []uint64
	for field := range strings.FieldsSeq(state) {
		value, err := strconv.ParseUint(field, 0, 64)
		if err != nil {
			value = 1<<64 - 1
		}
		values = append(values, value)
	}
	n := len(values)
	if n < 3 {
		return b, false
	}
	b.Number, b.SP, b.PC = int32(values[0]), values[n-2], values[n-1]
	copy(b.Args[:], values[1:n-2])
	return b, b.PC != 0
}

// Record returns the Unfinished record that the BPF program would have sent,
// had it seen the thread block. pathOf names a descriptor, or returns "".
func (b *Blocked) Record(table *Table, comm string, pathOf func(fd int32) string) []byte {
	le := binary.LittleEndian
	raw := make([]byte, headerSize)
	for i, arg := range b.Args {
		le.PutUint64(raw[argsOffset+8*i:], arg)
	}
	copy(raw[commOffset:numberOffset-1], comm)
	le.PutUint32(raw[numberOffset:], uint32(b.Number))
	raw[abiOffset], raw[flagsOffset] = byte(table.abi), byte(Unfinished|NoStart)
	for i, p := range table.Syscall(uint32(b.Number)).params {
		if kinds[p.kind].op != opFD {
			continue
		}
		if path := pathOf(int32(b.Args[i])); path != "" {
			raw = append(le.AppendUint16(append(raw, byte(i), itemWholePath), uint16(len(path))), path...)
		}
	}
	le.PutUint16(raw[sizeOffset:], uint16(len(raw)-headerSize))
	return raw
}
