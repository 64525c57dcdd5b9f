package symbol

import (
	"path"
	"strconv"
	"strings"

	"gperf/format"
)

// Kind says where a binary's names come from, and what its offsets are.
type Kind uint8

// The values are stored in recordings.
const (
	File   Kind = iota // offsets are into the file
	VDSO               // offsets are into the image
	Kernel             // offsets are run-time addresses
	Module             // likewise
	BPF                // likewise; also any other code that a KSYMBOL record names
	JIT                // offsets come from Binary.JITOffset
)

// kernelPath starts the name of the kernel's mapping.
const kernelPath = "[kernel.kallsyms]"

// A Ref is what a recording says about a binary. Mappings with equal Refs
// share a Binary, so fields that do not apply to the kind stay zero.
type Ref struct {
	Kind Kind
	// Path is the mapping's name as recorded, or the symbol for BPF.
	Path string
	// BuildID holds raw bytes. If empty, the recording's table is consulted.
	BuildID           string
	Major, Minor      uint32
	Inode, Generation uint64
	// PID is the process of JIT code or of a jitdump file.
	PID int32
	// Start, Size and Offset are those of the mapping, for kernel code. A file
	// in an old MMAP record has the last two, for want of other evidence.
	// simpleperf, which records no inodes, places a file's symbols by Offset, and
	// those of compiled Java by Start as well.
	Start, Size, Offset uint64
	// Low marks a vDSO below 4 GiB, which is that of a 32-bit process.
	Low bool
}

// protSimpleperfJIT marks, among a mapping's permissions, code whose symbols
// are listed by run-time address.
const protSimpleperfJIT = 0x4000

// RefOf classifies a mapping; kernel is whether its record has the kernel mode.
func RefOf(m *format.Mmap, kernel bool) Ref {
	ref := Ref{Path: m.Path, BuildID: string(m.BuildID)}
	switch {
	case kernel:
		ref.Kind, ref.Start, ref.Size, ref.Offset = Module, m.Start, m.Size, m.Offset
		if strings.HasPrefix(m.Path, kernelPath) {
			ref.Kind = Kernel
		}
	case m.Path == "[vdso]":
		ref.Kind, ref.Low = VDSO, m.Start < 1<<32
	case isAnonymous(m.Path):
		return Ref{Kind: JIT, PID: m.PID}
	case m.Plain:
		ref.Size, ref.Offset = m.Size, m.Offset
	case m.Prot&protSimpleperfJIT != 0:
		ref.Start, ref.Offset = m.Start, m.Offset
	case m.Inode == 0 && len(m.BuildID) == 0:
		ref.Offset = m.Offset
	default:
		ref.Major, ref.Minor, ref.Inode, ref.Generation = m.Major, m.Minor, m.Inode, m.Generation
	}
	if ref.isJITDump() {
		ref.PID = m.PID
	}
	return ref
}

// RefOfKsymbol describes a BPF program, a trampoline or the like.
func RefOfKsymbol(k *format.Ksymbol) Ref {
	return Ref{Kind: BPF, Path: k.Name, Start: k.Addr, Size: uint64(k.Size)}
}

func isAnonymous(name string) bool {
	for _, prefix := range []string{"//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "[heap]", "[stack", "[anon", "/memfd:doublemapper", "/memfd:jit"} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return name == ""
}

// filePath is Path without the kernel's mark on a file that was unlinked.
func (r Ref) filePath() string { return strings.TrimSuffix(r.Path, " (deleted)") }

// isJITDump recognizes jit-PID.dump, which a runtime maps only so that
// recordings learn its path.
func (r Ref) isJITDump() bool {
	name := path.Base(r.filePath())
	return r.Kind == File && strings.HasPrefix(name, "jit-") && strings.HasSuffix(name, ".dump")
}

func perfMapName(pid int32) string { return "perf-" + strconv.Itoa(int(pid)) + ".map" }

// ModuleName turns "[nf_tables]" or "/lib/modules/.../nf-tables.ko.xz" into
// the name that the kernel uses.
func ModuleName(mapping string) string {
	name, _, _ := strings.Cut(path.Base(strings.Trim(mapping, "[]")), ".ko")
	return strings.ReplaceAll(name, "-", "_")
}
