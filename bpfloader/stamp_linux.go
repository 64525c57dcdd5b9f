package bpfloader

import (
	"encoding/binary"

	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

// A BPF ring buffer's records say neither when nor for which task they were
// written, and nothing counts those that found no room. So calls of the two
// helpers that make records go to generated functions instead, which count
// failures and append a stamp.

// stampSize covers the time, the thread and process, and the CPU.
const stampSize = 24

// Stamp says where a ring buffer's record comes from.
type Stamp struct {
	// Time is CLOCK_MONOTONIC, in nanoseconds.
	Time uint64
	// PID and TID are in this process's pid namespace, or 0 if the task is not.
	PID, TID int32
	CPU      uint32
}

// SplitStamp separates a record of one of the object's ring buffers from its
// stamp. There is none if the object reserves records through dynptrs.
func (l *Loaded) SplitStamp(record []byte) (payload []byte, stamp Stamp, stamped bool) {
	if !l.stamps || len(record) < stampSize {
		return record, Stamp{}, false
	}
	payload, tail := record[:len(record)-stampSize], record[len(record)-stampSize:]
	order := binary.NativeEndian
	return payload, Stamp{order.Uint64(tail), int32(order.Uint32(tail[12:])), int32(order.Uint32(tail[8:])), order.Uint32(tail[16:])}, true
}

// withStamps redirects a program's ring buffer writes, and appends the
// functions that they now call.
func withStamps(body asm.Instructions, counters int) asm.Instructions {
	const reserve, output = "gperf_ringbuf_reserve", "gperf_ringbuf_output"
	if redirect(body, asm.FnRingbufReserve, asm.Call.Label(reserve)) {
		body = append(body, stampedReserve(counters).function(reserve)...)
	}
	if redirect(body, asm.FnRingbufOutput, asm.Call.Label(output)) {
		body = append(body, stampedOutput(counters).function(output)...)
	}
	return body
}

// stampedReserve stands for bpf_ringbuf_reserve(ring, size, flags).
func stampedReserve(counters int) *code {
	c := &code{prefix: "reserve"}
	full := c.label()
	c.add(asm.Mov.Reg(asm.R6, asm.R2), asm.Add.Imm(asm.R2, stampSize), asm.FnRingbufReserve.Call(), asm.JEq.Imm(asm.R0, 0, full),
		asm.Mov.Reg(asm.R7, asm.R0), asm.Mov.Reg(asm.R8, asm.R0), asm.Add.Reg(asm.R8, asm.R6))
	c.stamp(asm.R8)
	c.add(asm.Mov.Reg(asm.R0, asm.R7), asm.Return())
	c.mark(full)
	c.increment(counters, ringLossCounter)
	c.exit(0)
	return c
}

// stampedOutput stands for bpf_ringbuf_output(ring, data, size, flags), whose
// size may vary, which only a dynptr allows.
func stampedOutput(counters int) *code {
	const dynptr, stamp = scratchWord - 16, scratchWord - 16 - stampSize
	c := &code{prefix: "output"}
	full := c.label()
	c.add(asm.Mov.Reg(asm.R6, asm.R2), asm.Mov.Reg(asm.R7, asm.R3), asm.Mov.Reg(asm.R8, asm.R4),
		asm.Mov.Reg(asm.R2, asm.R3), asm.Add.Imm(asm.R2, stampSize), asm.Mov.Imm(asm.R3, 0))
	c.stackAddress(asm.R4, dynptr)
	c.add(asm.FnRingbufReserveDynptr.Call(), asm.JNE.Imm(asm.R0, 0, full))
	c.stackAddress(asm.R9, stamp)
	c.stamp(asm.R9)
	c.stackAddress(asm.R1, dynptr)
	c.add(asm.Mov.Imm(asm.R2, 0), asm.Mov.Reg(asm.R3, asm.R6), asm.Mov.Reg(asm.R4, asm.R7), asm.Mov.Imm(asm.R5, 0), asm.FnDynptrWrite.Call())
	c.stackAddress(asm.R1, dynptr)
	c.add(asm.Mov.Reg(asm.R2, asm.R7), asm.Mov.Reg(asm.R3, asm.R9), asm.Mov.Imm(asm.R4, stampSize), asm.Mov.Imm(asm.R5, 0), asm.FnDynptrWrite.Call())
	c.stackAddress(asm.R1, dynptr)
	c.add(asm.Mov.Reg(asm.R2, asm.R8), asm.FnRingbufSubmitDynptr.Call())
	c.exit(0)

	c.mark(full)
	c.stackAddress(asm.R1, dynptr)
	c.add(asm.Mov.Imm(asm.R2, 0), asm.FnRingbufDiscardDynptr.Call())
	c.increment(counters, ringLossCounter)
	c.exit(-int32(unix.EAGAIN))
	return c
}

// stamp writes a stamp at the address in a register that calls keep.
func (c *code) stamp(to asm.Register) {
	c.add(asm.FnKtimeGetNs.Call(), asm.StoreMem(to, 0, asm.R0, asm.DWord))
	c.currentTask()
	c.add(asm.StoreMem(to, 8, asm.R0, asm.DWord), asm.FnGetSmpProcessorId.Call(), asm.StoreMem(to, 16, asm.R0, asm.DWord))
}

// currentTask leaves the process in the upper half of R0 and the thread in
// the lower, numbered as perf events number them: in this pid namespace.
func (c *code) currentTask() {
	const initialNamespace = 0xeffffffc
	var namespace unix.Stat_t
	if unix.Stat("/proc/self/ns/pid", &namespace) != nil || namespace.Ino == initialNamespace {
		c.add(asm.FnGetCurrentPidTgid.Call())
		return
	}
	const minorBits = 20 // in the kernel's own device numbers
	device := int64(unix.Major(namespace.Dev))<<minorBits | int64(unix.Minor(namespace.Dev))
	c.add(asm.LoadImm(asm.R1, device, asm.DWord), asm.LoadImm(asm.R2, int64(namespace.Ino), asm.DWord))
	c.stackAddress(asm.R3, scratchWord)
	c.add(asm.Mov.Imm(asm.R4, 8), asm.FnGetNsCurrentPidTgid.Call(), asm.LoadMem(asm.R0, asm.RFP, scratchWord, asm.DWord))
}
