package capture

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/cilium/ebpf"

	"gperf/format"
)

// bpfPrograms collects what names the code of BPF programs. It has to be read
// while each program is still loaded, and that needs CAP_SYS_ADMIN.
type bpfPrograms struct {
	mu       sync.Mutex
	programs []format.BPFProgram
	btfs     []format.BTF
}

func (b *bpfPrograms) list() ([]format.BPFProgram, []format.BTF) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clip(b.programs), slices.Clip(b.btfs)
}

// add describes the program with that ID, unless it has gone.
func (b *bpfPrograms) add(id uint32) (format.BPFProgram, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.IndexFunc(b.programs, func(p format.BPFProgram) bool { return p.ID == id }); i >= 0 {
		return b.programs[i], true
	}
	program, err := readBPFProgram(id)
	if err != nil || len(program.Addresses) == 0 {
		return program, false
	}
	if program.BTFID != 0 && !slices.ContainsFunc(b.btfs, func(btf format.BTF) bool { return btf.ID == program.BTFID }) {
		data, err := readBTF(program.BTFID)
		if err != nil {
			return program, false
		}
		b.btfs = append(b.btfs, format.BTF{ID: program.BTFID, Data: data})
	}
	b.programs = append(b.programs, program)
	return program, true
}

// synthesizeBPF appends the records that the kernel wrote when it loaded the
// programs that exist now, gperf's own among them.
func (s *Session) synthesizeBPF(dst []byte) []byte {
	if !s.samplesKernel() {
		return dst
	}
	stubs := false
	for id, err := ebpf.ProgramGetNextID(0); err == nil; id, err = ebpf.ProgramGetNextID(id) {
		program, ok := s.programs.add(uint32(id))
		if !ok {
			continue
		}
		for i, name := range functionNames(&program) {
			ksymbol := format.Ksymbol{Addr: program.Addresses[i], Size: program.Sizes[i], Kind: format.KsymbolBPF, Name: name}
			dst = s.Layout.Append(dst, &ksymbol, 0, format.Origin{})
		}
		dst = s.Layout.Append(dst, &format.BPFEvent{Kind: format.BPFLoad, ID: program.ID, Tag: program.Tag}, 0, format.Origin{})
		stubs = stubs || slices.Contains([]ebpf.ProgramType{ebpf.Tracing, ebpf.LSM, ebpf.StructOps, ebpf.XDP}, ebpf.ProgramType(program.Type))
	}
	if stubs {
		dst = s.synthesizeBPFStubs(dst)
	}
	return dst
}

// functionNames returns the kernel's symbol for each function of a program.
func functionNames(program *format.BPFProgram) []string {
	functions := bpfFunctions(program)
	names := make([]string, len(program.Addresses))
	for i := range names {
		names[i] = fmt.Sprintf("bpf_prog_%x", program.Tags[i])
		switch {
		case i < len(functions):
			names[i] += "_" + functions[i]
		case i > 0:
			names[i] += "_F"
		case program.Name != "":
			names[i] += "_" + program.Name
		}
	}
	return names
}

// synthesizeBPFStubs appends the trampolines and dispatchers through which the
// kernel calls some kinds of program. Only kallsyms lists them, without a size.
func (s *Session) synthesizeBPFStubs(dst []byte) []byte {
	var stubs []format.Ksymbol
	var starts []uint64
	for listed := range kallsyms() {
		if listed.Module == "bpf" {
			starts = append(starts, listed.Addr)
			if !strings.HasPrefix(listed.Name, "bpf_prog_") {
				stubs = append(stubs, format.Ksymbol{Addr: listed.Addr, Size: uint32(os.Getpagesize()), Kind: format.KsymbolBPF, Name: listed.Name})
			}
		}
	}
	slices.Sort(starts)
	for _, stub := range stubs {
		if next, _ := slices.BinarySearch(starts, stub.Addr+1); next < len(starts) {
			stub.Size = uint32(min(uint64(stub.Size), starts[next]-stub.Addr))
		}
		dst = s.Layout.Append(dst, &stub, 0, format.Origin{})
	}
	return dst
}
