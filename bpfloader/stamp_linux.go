package bpfloader

import (
	"encoding/binary"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/features"
	"golang.org/x/sys/unix"
)

// A BPF ring buffer's records say neither when nor for which task they were
// written, and nothing counts those that found no room. So calls of the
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
// stamp. There is none if the object reserves records through dynptrs, or one
// of its programs reserves several sizes.
func (l *Loaded) SplitStamp(record []byte) (payload []byte, stamp Stamp, stamped bool) {
	if !l.stamps || len(record) < stampSize {
		return record, Stamp{}, false
	}
	payload, tail := record[:len(record)-stampSize], record[len(record)-stampSize:]
	order := binary.NativeEndian
	return payload, Stamp{order.Uint64(tail), int32(order.Uint32(tail[12:])), int32(order.Uint32(tail[8:])), order.Uint32(tail[16:])}, true
}

// canStamp reports whether every record that a program writes can be stamped.
func canStamp(program *Program) bool {
	body := program.spec.Instructions
	_, known := reservedSize(body)
	return known && !calls(body, asm.FnRingbufReserveDynptr) &&
		(!calls(body, asm.FnRingbufOutput) || features.HaveProgramHelper(ebpf.Kprobe, asm.FnRingbufReserveDynptr) == nil)
}

// reservedSize returns the size that a program gives bpf_ringbuf_reserve, if
// that is plainly one constant.
func reservedSize(body asm.Instructions) (size int32, known bool) {
	targets := map[asm.RawInstructionOffset]bool{}
	for each := body.Iterate(); each.Next(); {
		if op := each.Ins.OpCode.JumpOp(); op != asm.InvalidJumpOp && op != asm.Call && op != asm.Exit {
			targets[each.Offset+1+asm.RawInstructionOffset(each.Ins.Offset)] = true
		}
	}
	const unknown = -1
	inR2 := int32(unknown)
	for each := body.Iterate(); each.Next(); {
		ins := each.Ins
		if targets[each.Offset] {
			inR2 = unknown
		}
		switch {
		case ins.IsBuiltinCall() && ins.Constant == int64(asm.FnRingbufReserve):
			if inR2 <= 0 || size != 0 && size != inR2 {
				return 0, false
			}
			size, inR2 = inR2, unknown
		case ins.Dst == asm.R2 && ins.OpCode.ALUOp() == asm.Mov && ins.OpCode.Source() == asm.ImmSource && btf.CORERelocationMetadata(ins) == nil:
			inR2 = int32(ins.Constant)
		case ins.Dst == asm.R2 || ins.OpCode.JumpOp() == asm.Call:
			inR2 = unknown
		}
	}
	return size, true
}

// redirectRings sends a program's ring buffer calls to generated functions,
// which it appends.
func redirectRings(body asm.Instructions, counters int, stamps bool) asm.Instructions {
	size, _ := reservedSize(body)
	var added asm.Instructions
	substitute := func(helper asm.BuiltinFunc, name string, generate func(*code)) {
		if redirect(body, helper, asm.Call.Label(name)) {
			c := &code{prefix: name}
			generate(c)
			added = append(added, c.function(name)...)
		}
	}
	substitute(asm.FnRingbufReserve, "gperf_ringbuf_reserve", func(c *code) { c.countedReserve(counters, stamps) })
	if stamps {
		substitute(asm.FnRingbufSubmit, "gperf_ringbuf_submit", func(c *code) { c.stampedSubmit(size) })
		substitute(asm.FnRingbufOutput, "gperf_ringbuf_output", func(c *code) { c.stampedOutput(counters) })
	} else {
		substitute(asm.FnRingbufOutput, "gperf_ringbuf_output", func(c *code) { c.countedOutput(counters) })
	}
	return append(body, added...)
}

// countedReserve stands for bpf_ringbuf_reserve(ring, size, flags).
func (c *code) countedReserve(counters int, stamps bool) {
	done := c.label()
	if stamps {
		c.add(asm.Add.Imm(asm.R2, stampSize))
	}
	// After a comparison with the constant 0, verifiers before Linux 6.4 would
	// take the caller's own test for a leak. So the stamp waits for the submit.
	c.add(asm.FnRingbufReserve.Call(), asm.Mov.Imm(asm.R1, 0), asm.JNE.Reg(asm.R0, asm.R1, done))
	c.increment(counters, ringLossCounter)
	c.add(asm.Return().WithSymbol(done))
}

// stampedSubmit stands for bpf_ringbuf_submit(data, flags).
func (c *code) stampedSubmit(size int32) {
	c.add(asm.Mov.Reg(asm.R6, asm.R1), asm.Mov.Reg(asm.R7, asm.R2), asm.Mov.Reg(asm.R8, asm.R1), asm.Add.Imm(asm.R8, size))
	c.stamp(asm.R8)
	c.add(asm.Mov.Reg(asm.R1, asm.R6), asm.Mov.Reg(asm.R2, asm.R7), asm.FnRingbufSubmit.Call())
	c.exit(0)
}

// countedOutput stands for bpf_ringbuf_output(ring, data, size, flags).
func (c *code) countedOutput(counters int) {
	done := c.label()
	c.add(asm.FnRingbufOutput.Call(), asm.JEq.Imm(asm.R0, 0, done))
	c.increment(counters, ringLossCounter)
	c.add(asm.Return().WithSymbol(done))
}

// stampedOutput is countedOutput with a stamp. The size may vary, which only a
// dynptr allows.
func (c *code) stampedOutput(counters int) {
	const dynptr, stamp = scratchWord - 16, scratchWord - 16 - stampSize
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
