package unwind

import "gperf/internal/objfile"

// goRule makes a rule from the frame sizes that Go keeps for its own
// tracebacks. C code that Go's linker took in has none.
func goRule(arch Arch, fn *objfile.GoFunc, addr uint64, returning bool) (r rule, ok bool) {
	frameSize, ok := fn.FrameSize(addr)
	size := int64(frameSize)
	switch {
	case fn.TopFrame:
		return rule{kind: outermost}, true
	case !ok && arch == AMD64 && fn.Name == "syscall.rawVforkSyscall":
		// It pops its return address, which the child would overwrite.
		return rule{kind: described, cfa: locate(isRegister, amd64SP, 0), returnAddress: locate(isRegister, amd64R12, 0)}, true
	case !ok:
		return r, false
	case fn.WritesSP && (returning || !atEdge(arch, fn, addr, size)):
		return stackSwitchRule(arch, fn, size, returning), true
	}

	r = entryRule(arch, size)
	r.linked = size > 0
	// The runtime fakes calls to these from signal handlers.
	r.interrupted = fn.Name == "runtime.asyncPreempt" || fn.Name == "runtime.sigpanic"
	if arch == AMD64 {
		if r.linked {
			r.saved[amd64FP] = locate(atCFA, 0, -16)
		}
		return r, true
	}

	if r.interrupted { // the handler pushed the link register first
		r.saved[arm64LR] = locate(atRegister, arm64SP, size)
		r.cfa = locate(isRegister, arm64SP, size+16)
	}
	if r.linked {
		r.returnAddress = locate(atRegister, arm64SP, 0)
		r.saved[arm64FP] = locate(atRegister, arm64SP, -8)
	}
	return r, true
}

// stackSwitchRule is for functions like systemstack, mcall and asmcgocall,
// whose frame size does not count from the stack that they run on.
func stackSwitchRule(arch Arch, fn *objfile.GoFunc, size int64, returning bool) rule {
	switch {
	case returning && (fn.Name == "runtime.mcall" || fn.Name == "runtime.morestack"):
		// They leave the goroutine, which may go on running on another thread.
		return rule{kind: outermost}
	case size > 0:
		return framePointerRule(arch, switched)
	case fn.Name == "runtime.clone": // only the child switches
		r := entryRule(arch, 0)
		r.guessed = true
		return r
	}
	return rule{kind: deadEnd}
}

// atEdge reports whether addr is in a prologue or an epilogue, where the
// function is on its caller's stack and the frame pointer is the caller's.
func atEdge(arch Arch, fn *objfile.GoFunc, addr uint64, size int64) bool {
	if addr-fn.Entry < [...]uint64{AMD64: 4, ARM64: 12}[arch] {
		return true
	}
	if size == 0 {
		before, _ := fn.FrameSize(addr - 1)
		return before > 0
	}
	after, ok := fn.FrameSize(addr + 4)
	return arch == ARM64 && ok && after == 0
}
