//go:build amd64 || arm64

package unwind

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"gperf/internal/objfile"
	"gperf/internal/testenv"
)

// A tracee is a stopped process that can be sampled as the kernel would.
type tracee struct {
	t        *testing.T
	pid      int
	arch     Arch
	memory   *os.File
	mappings []mapping
	stack    []byte // as of the last state
	stackAt  uint64
}

type mapping struct {
	start, end, offset uint64
	name               string
	table              *Table
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startTracee runs a program up to its first SIGUSR2.
func startTracee(t *testing.T, program string) *tracee {
	runtime.LockOSThread() // only the thread that attached may trace
	cmd := exec.Command(program)
	cmd.Env = []string{"GODEBUG=asyncpreemptoff=1", "GOGC=off"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	if err := cmd.Start(); err != nil {
		testenv.Missing(t, "cannot trace a child: %v", err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	p := &tracee{t: t, pid: cmd.Process.Pid, arch: ParseArch(runtime.GOARCH), stack: make([]byte, 0, 20<<10)}
	for p.wait() != unix.SIGUSR2 {
		check(t, unix.PtraceCont(p.pid, 0))
	}
	var err error
	p.memory, err = os.Open(fmt.Sprintf("/proc/%d/mem", p.pid))
	check(t, err)
	t.Cleanup(func() { _ = p.memory.Close() })
	p.readMappings()
	p.freezeOtherThreads()
	return p
}

// freezeOtherThreads keeps Go's monitor from asking, over and over, that the
// stepped goroutine give way.
func (p *tracee) freezeOtherThreads() {
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", p.pid))
	check(p.t, err)
	for _, thread := range threads {
		if tid, _ := strconv.Atoi(thread.Name()); tid != p.pid {
			check(p.t, errors.Join(unix.PtraceSeize(tid), unix.PtraceInterrupt(tid)))
			_, err := unix.Wait4(tid, nil, unix.WALL, nil)
			check(p.t, err)
			p.t.Cleanup(func() { _ = unix.PtraceDetach(tid) })
		}
	}
}

func (p *tracee) readMappings() {
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", p.pid))
	check(p.t, err)
	for line := range strings.Lines(string(maps)) {
		var m mapping
		var mode, unused string
		_, _ = fmt.Sscanf(line, "%x-%x %s %x %s %s %s", &m.start, &m.end, &mode, &m.offset, &unused, &unused, &m.name)
		if mode != "r-xp" {
			continue
		}
		image, _ := os.ReadFile(m.name)
		if m.name == "[vdso]" {
			image = p.read(make([]byte, m.end-m.start), m.start)
		}
		file, err := objfile.New(m.name, bytes.NewReader(image), int64(len(image)))
		check(p.t, err)
		m.table = NewTable(file, nil)
		p.mappings = append(p.mappings, m)
	}
}

func (p *tracee) mapping(addr uint64) mapping {
	for _, m := range p.mappings {
		if addr >= m.start && addr < m.end {
			return m
		}
	}
	return mapping{}
}

func (p *tracee) Code(addr uint64) (*Table, uint64, bool) {
	m := p.mapping(addr)
	return m.table, addr - m.start + m.offset, m.table != nil
}

func (p *tracee) describe(frames []uint64) (text string) {
	for _, addr := range frames {
		m := p.mapping(addr)
		text += fmt.Sprintf("\n\t%s+%#x", m.name, addr-m.start+m.offset)
	}
	return text
}

func (p *tracee) wait() unix.Signal {
	var status unix.WaitStatus
	_, err := unix.Wait4(p.pid, &status, unix.WALL, nil)
	check(p.t, err)
	if !status.Stopped() {
		p.t.Fatalf("the program ended with status %#x", status)
	}
	return status.StopSignal()
}

// step runs one instruction, or enters the handler of a signal.
func (p *tracee) step(deliver unix.Signal) unix.Signal {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SINGLESTEP, uintptr(p.pid), 0, uintptr(deliver), 0, 0); errno != 0 {
		p.t.Fatal(errno)
	}
	return p.wait()
}

func (p *tracee) read(buffer []byte, addr uint64) []byte {
	n, _ := p.memory.ReadAt(buffer, int64(addr))
	return buffer[:n]
}

func (p *tracee) word(addr uint64) uint64 {
	if at := addr - p.stackAt; at < uint64(len(p.stack)) && len(p.stack[at:]) >= 8 {
		return binary.LittleEndian.Uint64(p.stack[at:])
	}
	var buffer [8]byte
	p.read(buffer[:], addr)
	return binary.LittleEndian.Uint64(buffer[:])
}

// state is a sample with the registers that the test itself looks at.
type state struct {
	Sample
	pc, sp, returnAddress uint64 // the last is right only on entering a function
}

func (p *tracee) state() (s state) {
	var raw [64]uint64
	vector := unix.Iovec{Base: (*byte)(unsafe.Pointer(&raw)), Len: uint64(unsafe.Sizeof(raw))}
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GETREGSET, uintptr(p.pid), uintptr(elf.NT_PRSTATUS), uintptr(unsafe.Pointer(&vector)), 0, 0); errno != 0 {
		p.t.Fatal(errno)
	}
	s.Arch, s.RegisterMask = p.arch, p.arch.RegisterMask()
	var fp uint64
	if p.arch == AMD64 {
		for _, i := range []int{10, 5, 11, 12, 13, 14, 4, 19, 16, 9, 8, 7, 6, 3, 2, 1, 0} { // user_regs_struct in perf's order
			s.Registers = append(s.Registers, raw[i])
		}
		fp, s.sp, s.pc = raw[4], raw[19], raw[16]
	} else {
		s.Registers = raw[9:33]
		fp, s.sp, s.pc, s.returnAddress = raw[29], raw[31], raw[32], raw[30]
	}
	p.stack, p.stackAt = p.read(p.stack[:cap(p.stack)], s.sp), s.sp
	if s.Stack = p.stack; p.arch == AMD64 {
		s.returnAddress = p.word(s.sp)
	}
	for s.Chain = []uint64{s.pc}; len(s.Chain) < 127 && p.word(fp+8) != 0; fp = p.word(fp) {
		s.Chain = append(s.Chain, p.word(fp+8))
	}
	return s
}

// called reports whether the instruction between two states was a call.
func (p *tracee) called(before, after state) bool {
	if p.arch == ARM64 {
		instruction := uint32(p.word(before.pc))
		return instruction>>26 == 0b100101 || instruction>>10 == 0xd63f0000>>10 // bl, blr
	}
	// Nothing else pushes the address of the next instruction.
	return after.sp == before.sp-8 && after.returnAddress-before.pc-1 < 15
}

func (p *tracee) inMorestack(pc uint64) bool {
	table, offset, _ := p.Code(pc)
	addr, _ := table.object.Address(offset)
	functions := table.object.GoTable()
	return functions != nil && strings.HasPrefix(functions.Func(addr).Name, "runtime.morestack")
}
