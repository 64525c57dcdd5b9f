package capture

import (
	"errors"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"gperf/format"
)

// bpfProgInfo is the kernel's bpf_prog_info. cilium/ebpf hides the raw arrays
// that a recording stores.
type bpfProgInfo struct {
	kind, _                      uint32
	tag                          [8]byte
	codeSize, _                  uint32
	code                         *byte
	_, loadTime                  uint64
	_                            [16]byte // creator and maps
	name                         [16]byte
	_                            [24]byte // device and network namespace
	addressCount, sizeCount      uint32
	addresses                    *uint64
	sizes                        *uint32
	btfID, funcSize              uint32
	funcs                        *format.BPFFunc
	funcCount, lineCount         uint32
	lines                        *format.BPFLine
	lineAddresses                *uint64
	lineAddressCount, lineSize   uint32
	lineAddressSize, subtagCount uint32
	subtags                      *[8]byte
}

func objectInfo[T any](fd int, info *T) error {
	request := struct {
		fd, size uint32
		info     *T
	}{uint32(fd), uint32(unsafe.Sizeof(*info)), info}
	_, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_OBJ_GET_INFO_BY_FD, uintptr(unsafe.Pointer(&request)), unsafe.Sizeof(request))
	if errno != 0 {
		return errno
	}
	return nil
}

// room makes *slice hold count entries, and returns where the kernel is to
// write them.
func room[T any](slice *[]T, count uint32) *T {
	if *slice = make([]T, count); count == 0 {
		return nil
	}
	return &(*slice)[0]
}

func readBPFProgram(id uint32) (format.BPFProgram, error) {
	handle, err := ebpf.NewProgramFromID(ebpf.ProgramID(id))
	if err != nil {
		return format.BPFProgram{}, err
	}
	defer handle.Close()
	// The first call gives the counts, and the second fills the arrays.
	var info bpfProgInfo
	if err := objectInfo(handle.FD(), &info); err != nil {
		return format.BPFProgram{}, err
	}
	p := format.BPFProgram{Type: info.kind, ID: id, Tag: info.tag, LoadTime: info.loadTime, Name: unix.ByteSliceToString(info.name[:]), BTFID: info.btfID}
	arrays := bpfProgInfo{
		codeSize: info.codeSize, code: room(&p.JitedCode, info.codeSize),
		addressCount: info.addressCount, addresses: room(&p.Addresses, info.addressCount),
		sizeCount: info.addressCount, sizes: room(&p.Sizes, info.addressCount),
		subtagCount: info.addressCount, subtags: room(&p.Tags, info.addressCount),
		funcSize: info.funcSize, funcCount: info.funcCount, funcs: room(&p.Funcs, info.funcCount),
		lineSize: info.lineSize, lineCount: info.lineCount, lines: room(&p.Lines, info.lineCount),
		lineAddressSize: info.lineAddressSize, lineAddressCount: info.lineAddressCount, lineAddresses: room(&p.LineAddresses, info.lineAddressCount),
	}
	if err := objectInfo(handle.FD(), &arrays); err != nil {
		return p, err
	}
	if info.codeSize == 0 || arrays.addresses == nil {
		return p, errors.New("the program is interpreted, or kernel.kptr_restrict hides its address")
	}
	return p, nil
}

func readBTF(id uint32) ([]byte, error) {
	handle, err := btf.NewHandleFromID(btf.ID(id))
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	var info struct {
		data     *byte
		size, id uint32
	}
	if err := objectInfo(handle.FD(), &info); err != nil {
		return nil, err
	}
	var data []byte
	info.data = room(&data, info.size)
	return data, objectInfo(handle.FD(), &info)
}

// bpfFunctions returns the names that a program's BTF gives its functions.
func bpfFunctions(program *format.BPFProgram) []string {
	handle, err := btf.NewHandleFromID(btf.ID(program.BTFID))
	if err != nil {
		return nil
	}
	defer handle.Close()
	types, err := handle.Spec(nil)
	if err != nil {
		return nil
	}
	var names []string
	for _, function := range program.Funcs {
		found, err := types.TypeByID(btf.TypeID(function.TypeID))
		if err != nil {
			return nil
		}
		names = append(names, found.TypeName())
	}
	return names
}
