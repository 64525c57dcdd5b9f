package probe

import (
	"debug/elf"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// architecture holds what probes need to know of a machine. Registers go by
// the names that the kernel's probe syntax gives them.
type architecture struct {
	machine       elf.Machine
	syscallPrefix string
	multiarch     string
	// saved lists the members of struct pt_regs; numbered is in DWARF's order.
	saved, numbered []string
	parameters      []string
	result, pc      string
	aliases         map[string]string
	// kprobeSkid is how far the saved pc lies past a kprobe.
	kprobeSkid int
}

var host = architectureOf(runtime.GOARCH)

func architectureOf(goarch string) architecture {
	if goarch == "arm64" {
		arch := architecture{
			machine: elf.EM_AARCH64, syscallPrefix: "__arm64_sys_", multiarch: "aarch64-linux-gnu",
			result: "x0", pc: "pc", aliases: map[string]string{"lr": "x30", "fp": "x29"},
		}
		for i := range 31 {
			number := strconv.Itoa(i)
			arch.saved = append(arch.saved, "x"+number)
			arch.aliases["w"+number] = "x" + number
		}
		arch.saved = append(arch.saved, "sp", "pc", "pstate")
		arch.numbered, arch.parameters = arch.saved[:32], arch.saved[:8]
		return arch
	}
	arch := architecture{
		machine: elf.EM_X86_64, syscallPrefix: "__x64_sys_", multiarch: "x86_64-linux-gnu",
		saved:      strings.Fields("r15 r14 r13 r12 bp bx r11 r10 r9 r8 ax cx dx si di orig_ax ip cs flags sp ss"),
		numbered:   strings.Fields("ax dx cx bx si di bp sp r8 r9 r10 r11 r12 r13 r14 r15"),
		parameters: strings.Fields("di si dx cx r8 r9"),
		result:     "ax", pc: "ip", aliases: map[string]string{"rip": "ip"}, kprobeSkid: 1,
	}
	for _, name := range arch.numbered {
		forms := []string{"r" + name, "e" + name, strings.TrimSuffix(name, "x") + "l"}
		if name[0] == 'r' {
			forms = []string{name + "d", name + "w", name + "b"}
		}
		for _, form := range forms {
			arch.aliases[form] = name
		}
	}
	return arch
}

// register returns the kernel's name for a register as an assembler spells it.
func (a *architecture) register(name string) (string, bool) {
	if slices.Contains(a.saved, name) {
		return name, true
	}
	name, found := a.aliases[name]
	return name, found
}

// RegisterOffset returns where struct pt_regs keeps the register of a [Fetch].
func RegisterOffset(register string) int { return 8 * slices.Index(host.saved, register) }

// ProgramCounter returns the register that holds the address being executed,
// and how far its value lies past a kprobe that has just been hit.
func ProgramCounter() (register string, kprobeSkid int) { return host.pc, host.kprobeSkid }

// SyscallFunction returns the kernel function at which a system call starts.
func SyscallFunction(call string) string { return host.syscallPrefix + call }

// RegistersSize returns the size of the registers that BPF programs may read.
func RegistersSize() int { return 8 * len(host.saved) }
