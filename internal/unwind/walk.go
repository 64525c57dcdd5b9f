// Package unwind turns a sample's user registers and stack bytes into the
// addresses of its frames, on x86-64 and arm64.
//
// Each address is reduced once to a rule. Rules come from Go's own tables,
// .eh_frame or .debug_frame; where all are silent, from recognizing signal
// trampolines, PLT stubs and prologues; and last from frame pointers. A frame
// is reported only if it returns into mapped code and, when its rule was a
// guess and the code can be read, to just after a call.
package unwind

// MaxFrames is the most frames that Walk finds: the largest stack copy that
// the kernel makes, filled with the smallest frames.
const MaxFrames = 4096

// Space is the address space of a sampled process.
type Space interface {
	// Code reports whether addr is in an executable mapping. The table is nil
	// for generated code and for a binary that is missing or has changed.
	Code(addr uint64) (table *Table, fileOffset uint64, mapped bool)
}

// Sample is the user-space state in one sample record.
type Sample struct {
	Arch         Arch     // Other if the registers' ABI is 32-bit
	RegisterMask uint64   // the event's sample_regs_user
	Registers    []uint64 // one for each bit of the mask
	Stack        []byte   // the bytes that are valid, from the stack pointer up
	// Chain is the user part of the kernel's frame-pointer callchain, without
	// context markers. It may be empty.
	Chain []uint64
}

// Frame is one frame's place in the code.
type Frame struct {
	Address uint64
	// Return marks a return address, whose call is at Address-1. Other frames
	// were interrupted at Address, by the sample or by a signal.
	Return bool
}

// An Unwinder walks stacks for one goroutine. It allocates only for addresses
// that it has not seen before.
type Unwinder struct {
	cache         ruleCache
	framePointers [len(abis)]rule // for code without a table
	linkRegister  rule

	// The walk in progress.
	sample Sample
	space  Space
	abi    *abi
	frames []Frame
	path   []step
	fuel   int // bounds the work that hostile tables can cause
}

// New returns an Unwinder with an empty cache.
func New() *Unwinder {
	u := &Unwinder{cache: ruleCache{slots: make([]slot, minSlots), distinct: map[rule]*rule{}}}
	for _, arch := range []Arch{AMD64, ARM64} {
		u.framePointers[arch] = framePointerRule(arch, undescribed)
	}
	u.linkRegister = entryRule(ARM64, 0)
	u.linkRegister.kind, u.linkRegister.guessed = frameless, true
	return u
}

// Walk appends a sample's frames, innermost first, and reports whether the
// last is the bottom of the stack. Without usable registers it appends the
// kernel's chain as it is.
func (u *Unwinder) Walk(frames []Frame, sample *Sample, space Space) (_ []Frame, complete bool) {
	u.sample, u.space, u.abi, u.fuel = *sample, space, &abis[sample.Arch], 32*MaxFrames
	pc, hasPC := u.sampled(u.abi.pc)
	sp, hasSP := u.sampled(u.abi.sp)
	if sample.Arch == Other || !hasPC || !hasSP || sp == unknownSP {
		for i, addr := range sample.Chain {
			frames = append(frames, Frame{addr, i > 0})
		}
		return frames, false
	}
	_, first, _ := u.locateCode(pc, false)
	if first == nil {
		first = &u.framePointers[sample.Arch]
	}
	u.frames, u.path = append(frames, Frame{Address: pc}), append(u.path[:0], step{rule: first, pc: pc, sp: sp})
	complete = u.climb()
	return u.frames, complete
}

// unknownSP stands for the stack pointer above an arm64 frame that was left by
// its frame pointer, which may point anywhere in the frame.
const unknownSP = 0

// climb extends the path until it ends, and reports whether at the bottom.
func (u *Unwinder) climb() bool {
	for depth := 0; depth < MaxFrames-1; depth++ {
		here := &u.path[depth]
		if here.rule.kind == undescribed && u.sample.Arch == ARM64 && !u.frames[len(u.frames)-1].Return && u.callerInLinkRegister(depth) {
			here.rule = &u.linkRegister
		}
		r := here.rule
		if r.kind != described {
			if end, complete := u.endsAt(depth); end {
				return complete
			}
		}
		if !u.findCFA(depth) {
			return false
		}
		result, inMemory, ok := u.resolve(r.returnAddress, depth)
		if !ok {
			return false
		}
		pc := result
		if inMemory {
			if pc, ok = u.load(result); !ok {
				return u.followChain(result-8, r)
			}
		}
		if pc == 0 {
			return !r.guessed
		}
		next := step{sp: here.cfa}
		if r.kind != described && u.sample.Arch == ARM64 {
			next.sp = unknownSP
		}
		if next.pc, next.rule = u.enter(pc, r); next.rule == nil {
			return false
		}
		u.path = append(u.path, next)
	}
	return false
}

// endsAt decides whether to stop at a frame that no table describes.
func (u *Unwinder) endsAt(depth int) (end, complete bool) {
	kind := u.path[depth].rule.kind
	if kind == deadEnd || kind == outermost {
		return true, kind == outermost
	}
	fp, ok := u.register(uint64(u.abi.fp), depth)
	if !ok || fp%8 != 0 {
		return true, false
	}
	// Zero ends a chain of frame pointers, but anywhere else it is just a
	// register's value.
	inChain := kind == switched || depth > 0 && u.path[depth-1].rule.kind == undescribed
	return fp == 0, inChain
}

// findCFA sets the CFA of the frame at depth, if it is a plausible one.
func (u *Unwinder) findCFA(depth int) (ok bool) {
	here := &u.path[depth]
	r := here.rule
	switch {
	case r.cfa.kind != isRegister || r.cfa.register != uint16(u.abi.sp):
		here.cfa, ok = u.value(r.cfa, depth)
	case here.sp != unknownSP:
		here.cfa, ok = here.sp+uint64(r.cfa.offset), true
	case r.linked:
		ok = u.recoverSP(depth)
	}
	switch {
	case !ok:
		return false
	case r.interrupted || r.kind == switched: // may lead to another stack
		return true
	case here.sp == unknownSP:
		callee := &u.path[depth-1]
		return here.cfa > callee.cfa || callee.rule.kind == switched
	case r.kind == undescribed:
		return here.cfa-16 >= here.sp
	}
	// Only a function that has made no call can be without a frame.
	return here.cfa > here.sp || here.cfa == here.sp && !u.frames[len(u.frames)-1].Return
}

// recoverSP places a linked frame by its frame pointer.
func (u *Unwinder) recoverSP(depth int) bool {
	here := &u.path[depth]
	fp, ok := u.register(uint64(u.abi.fp), depth)
	size := uint64(here.rule.cfa.offset)
	here.cfa = fp + 8 - uint64(here.rule.returnAddress.offset)
	if here.rule.returnAddress.kind != atCFA { // Go keeps it at the stack pointer
		here.cfa += size
	}
	here.sp = here.cfa - size
	return ok
}

// enter appends the frame that a callee returns to at pc. It returns that
// frame's address and rule, or no rule if pc cannot be a return address.
func (u *Unwinder) enter(pc uint64, callee *rule) (uint64, *rule) {
	addr, r, s := u.locateCode(pc, !callee.interrupted)
	if r == nil || callee.guessed && s != nil && !r.trampoline && !s.followsCall() {
		return 0, nil
	}
	u.frames = append(u.frames, Frame{addr, !callee.interrupted && !r.trampoline})
	return addr, r
}

// locateCode strips a code pointer's signature and returns its rule, or nil if
// it is not mapped. There is a slot only if the binary can be read.
func (u *Unwinder) locateCode(pc uint64, returning bool) (addr uint64, r *rule, s *slot) {
	var back uint64
	if returning {
		back = 1
	}
	table, offset, mapped := u.space.Code(pc - back)
	if !mapped && u.sample.Arch == ARM64 {
		// A signature fills the bits above the address, whose number is a
		// setting of the kernel that recordings do not carry.
		for _, width := range [...]uint{48, 47, 42, 39} {
			pc &= 1<<width - 1
			if table, offset, mapped = u.space.Code(pc - back); mapped {
				break
			}
		}
	}
	switch {
	case !mapped:
		return 0, nil, nil
	case table == nil || table.arch != u.sample.Arch:
		return pc, &u.framePointers[u.sample.Arch], nil
	}
	s = u.cache.lookup(table, offset, returning)
	return pc, s.rule, s
}

// callerInLinkRegister decides whether interrupted, undescribed arm64 code has
// yet to make a frame, as much of the vDSO never does. Had it made a call, the
// link register would point into itself; had it made a frame, that would hold
// the same address.
func (u *Unwinder) callerInLinkRegister(depth int) bool {
	lr, _ := u.register(arm64LR, depth)
	fp, _ := u.register(arm64FP, depth)
	saved, _ := u.load(fp + 8)
	caller, r, _ := u.locateCode(lr, true)
	framed, _, _ := u.locateCode(saved, true)
	return r != nil && r.kind != undescribed && caller != framed
}
