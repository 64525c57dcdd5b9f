package unwind

// Arch is the architecture of a sampled process.
type Arch uint8

// Stacks of Other architectures, which include 32-bit processes on 64-bit
// kernels, are not unwound.
const (
	Other Arch = iota
	AMD64
	ARM64
)

// ParseArch takes a name as uname or Go spells it.
func ParseArch(name string) Arch {
	switch name {
	case "x86_64", "amd64":
		return AMD64
	case "aarch64", "arm64":
		return ARM64
	}
	return Other
}

// RegisterMask returns the sample_regs_user that a recorder should ask for.
// It goes beyond the callee-saved registers because frames are also defined by
// scratch ones: in vfork, stack probes, realigned stacks and crypto assembly.
func (a Arch) RegisterMask() uint64 {
	switch a {
	case AMD64:
		return 0xff<<16 | 0x1ff // r8-r15; ax-sp and ip
	case ARM64:
		return 1<<33 - 1<<9 // x9-x30, sp, pc
	}
	return 0
}

// DWARF register numbers.
const (
	amd64FP  = 6
	amd64SP  = 7
	amd64R12 = 12
	amd64PC  = 16

	arm64FP = 29
	arm64LR = 30
	arm64SP = 31
	arm64PC = 32

	registerCount = 33
)

// abi names the registers that have a role.
type abi struct {
	fp, sp, pc uint8
	// perfBit maps a DWARF register to its bit in perf's register mask.
	perfBit [registerCount]uint8
}

const noBit = 64

var abis = [...]abi{
	AMD64: {amd64FP, amd64SP, amd64PC, [...]uint8{
		0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8,
		noBit, noBit, noBit, noBit, noBit, noBit, noBit, noBit, noBit, noBit, noBit, noBit, noBit, noBit, noBit, noBit,
	}},
	ARM64: {arm64FP, arm64SP, arm64PC, [...]uint8{
		0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16,
		17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32,
	}},
}
