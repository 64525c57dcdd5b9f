package unwind

import (
	"encoding/binary"
	"strings"
)

// This file reads machine code where the tables are silent.

// code returns up to size bytes at a virtual address.
func (t *Table) code(addr, size uint64) string {
	return string(t.object.ReadAddress(addr, size))
}

// inferRule makes a rule for an address that no table covers.
func (t *Table) inferRule(addr uint64, returning bool) rule {
	pc := addr
	if returning {
		pc++
	}
	if t.inSignalReturn(pc) {
		return signalRule(t.arch)
	}
	if t.inEntryCode(addr) {
		return rule{kind: outermost}
	}
	if !returning {
		if pushed, ok := t.inPLT(pc); ok {
			return entryRule(t.arch, pushed)
		}
		if pushed, ok := t.outsideFrame(pc); ok {
			r := entryRule(t.arch, pushed)
			r.guessed = true
			return r
		}
	}
	return framePointerRule(t.arch, undescribed)
}

// inSignalReturn recognizes the rt_sigreturn call that signal handlers return
// to. arm64's vDSO and musl have no call frame information for it.
func (t *Table) inSignalReturn(pc uint64) bool {
	load, call := "\x48\xc7\xc0\x0f\x00\x00\x00", "\x0f\x05" // mov $15,%rax; syscall
	if t.arch == ARM64 {
		load, call = "\x68\x11\x80\xd2", "\x01\x00\x00\xd4" // mov x8,#139; svc #0
	}
	trampoline := load + call
	for _, into := range []int{0, len(load), len(trampoline)} {
		if t.code(pc-uint64(into), uint64(len(trampoline))) == trampoline {
			return true
		}
	}
	return false
}

// signalRule describes the kernel's struct rt_sigframe at the stack pointer.
func signalRule(arch Arch) rule {
	r, names := rule{kind: described, interrupted: true, trampoline: true}, abis[arch]
	if arch == AMD64 {
		const registersAt = 40
		for slot, register := range [...]int{8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, amd64SP, amd64PC} {
			r.saved[register] = locate(atRegister, amd64SP, registersAt+8*int64(slot))
		}
	} else {
		const registersAt = 128 + 176 + 8 // siginfo, the start of ucontext, the fault address
		for register := range r.saved {
			r.saved[register] = locate(atRegister, arm64SP, registersAt+8*int64(register))
		}
	}
	r.cfa, r.returnAddress = r.saved[names.sp], r.saved[names.pc]
	return r
}

// inEntryCode recognizes the few instructions at the ELF entry point, which
// the dynamic loader leaves undescribed.
func (t *Table) inEntryCode(addr uint64) bool {
	const entryField, entryCodeSize = 24, 80
	field, _ := t.object.Read(entryField, 8)
	c := t.object.Cursor(field)
	entry := c.U64()
	if entry == 0 || addr-entry >= entryCodeSize {
		return false
	}
	// It ends where an ordinary function starts, described or not.
	for at := entry; at < addr; at++ {
		if _, described := t.sections[0]().find(at); described {
			return false
		}
	}
	return !strings.Contains(t.code(entry, addr-entry+4), linkFrame[t.arch])
}

// linkFrame is how functions point the frame pointer at their frame.
var linkFrame = [...]string{
	AMD64: "\x55\x48\x89\xe5", // push %rbp; mov %rsp,%rbp
	ARM64: "\xfd\x03\x00\x91", // mov x29,sp
}

// inPLT says how many bytes a PLT stub has pushed by pc. Only GNU ld on
// x86-64 describes its stubs.
func (t *Table) inPLT(pc uint64) (pushed int64, ok bool) {
	for _, name := range []string{".plt", ".plt.sec", ".plt.got", ".iplt"} {
		section := t.object.Section(name)
		if section == nil || pc-section.Addr >= section.Size {
			continue
		}
		if t.arch == ARM64 {
			// Only the lazy-binding header moves the stack pointer.
			const pushPair, headerSize = "\xf0\x7b\xbf\xa9", 32 // stp x16,x30,[sp,#-16]!
			if into := pc - section.Addr; into < headerSize && strings.Contains(t.code(section.Addr, into), pushPair) {
				return 16, true
			}
			return 0, true
		}
		into := (pc - section.Addr) % 16
		return pushedByStub(t.code(pc-into, 16), int(into)), true
	}
	return 0, false
}

// pushedByStub follows an x86-64 PLT stub of any linker up to offset end.
func pushedByStub(stub string, end int) (pushed int64) {
	if strings.HasPrefix(stub, "\xff\x35") { // a header, entered with an index pushed
		pushed = 8
	}
	instructions := [...]struct {
		opcode string
		size   int
		pushes int64
	}{
		{endBranch, 4, 0},
		{"\xff\x25", 6, 0}, // jmp *got(%rip)
		{"\xff\x35", 6, 8}, // push got(%rip)
		{"\x68", 5, 8},     // push $index
		{"\x41\x53", 2, 8}, // push %r11
	}
	for at, before := 0, -1; at < min(end, len(stub)) && at != before; {
		before = at
		for _, instruction := range instructions {
			if strings.HasPrefix(stub[at:], instruction.opcode) {
				at, pushed = at+instruction.size, pushed+instruction.pushes
				break
			}
		}
	}
	return pushed
}

const endBranch = "\xf3\x0f\x1e\xfa"

// outsideFrame recognizes the instructions before a function has set its
// frame pointer and after it has restored it, where following that would skip
// the caller.
func (t *Table) outsideFrame(pc uint64) (pushed int64, ok bool) {
	code := t.code(pc, 4)
	if t.arch == ARM64 {
		const ret, signReturn, landingPad = "\xc0\x03\x5f\xd6", "\x3f\x23\x03\xd5", "\x5f\x24\x03\xd5"
		pushesPair := len(code) == 4 && code[0] == 0xfd && code[1]&0x7f == 0x7b && code[2]&0xc0 == 0x80 && code[3] == 0xa9
		// glibc's clone ends its description before the system call.
		afterSyscall := t.code(pc-4, 8) == "\x01\x00\x00\xd4\x1f\x00\x00\xf1" // svc #0; cmp x0,#0
		return 0, code == ret || code == signReturn || code == landingPad || pushesPair || afterSyscall
	}
	const ret = "\xc3"
	prologue := linkFrame[AMD64]
	if t.code(pc-1, 4) == prologue {
		return 8, true
	}
	afterSyscall := t.code(pc-2, 5) == "\x0f\x05\x48\x85\xc0" // syscall; test %rax,%rax
	return 0, strings.HasPrefix(code, ret) || code == prologue || t.code(pc, 8) == endBranch+prologue || afterSyscall
}

// followsCall reports whether the instruction that ends with the byte at a
// file offset could be a call.
func (t *Table) followsCall(offset uint64) bool {
	const longest = 7
	code, err := t.object.Read(offset+1-longest, longest)
	if err != nil {
		return false
	}
	if t.arch == ARM64 {
		word := binary.LittleEndian.Uint32(code[longest-4:])
		return word>>26 == 0b100101 || word&0xfeff_f000 == 0xd63f_0000 // bl; blr and its signed forms
	}
	if code[longest-5] == 0xe8 {
		return true
	}
	for size := 2; size <= longest; size++ {
		if call := code[longest-size:]; call[0] == 0xff && call[1]>>3&7 == 2 && indirectCallSize(call) == size {
			return true
		}
	}
	return false
}

// indirectCallSize decodes the operand of an x86-64 "call *operand".
func indirectCallSize(call []byte) int {
	mode, base := call[1]>>6, call[1]&7
	size := 2 + [4]int{0, 1, 4, 0}[mode]
	if mode != 3 && base == 4 { // a scale-index-base byte follows
		if size++; len(call) > 2 {
			base = call[2] & 7
		}
	}
	if mode == 0 && base == 5 {
		size += 4
	}
	return size
}
