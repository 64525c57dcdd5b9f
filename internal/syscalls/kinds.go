package syscalls

// kind says how an argument is copied and shown.
type kind uint8

const (
	kindConstant kind = iota // one of a set of constants
	kindInt
	kindUint
	kindLong
	kindSize
	kindBits // 32 bits, in hexadecimal
	kindHex
	kindMode
	kindPointer
	kindSocketOption // named according to the level before it
	kindFD
	kindDirFD // a descriptor or AT_FDCWD
	kindPath
	kindString
	kindArgv
	kindData
	kindIovec
	kindMsghdr
	kindSockaddr
	kindTimespec
	kindTimeval
	kindFutexTimeout // a timespec for the operations that wait
	kindSigset
	kindOpenHow
	kindCloneArgs
	// The kernel fills in the rest, so they are copied when the call succeeds.
	kindOutPath
	kindOutData
	kindOutIovec
	kindOutMsghdr
	kindOutSockaddr
	kindOutTimespec
	kindOutSigset
	kindOutFDPair
	kindOutStatus
)

// kinds has each kind's name in tables/signatures.txt, and how it is copied.
var kinds = [...]struct {
	name string
	op   op
	size uint8 // for opFixed
}{
	kindInt:          {name: "int"},
	kindUint:         {name: "uint"},
	kindLong:         {name: "long"},
	kindSize:         {name: "size"},
	kindBits:         {name: "bits"},
	kindHex:          {name: "hex"},
	kindMode:         {name: "mode"},
	kindPointer:      {name: "ptr"},
	kindSocketOption: {name: "socket-option"},
	kindFD:           {"fd", opFD, 0},
	kindDirFD:        {"dirfd", opFD, 0},
	kindPath:         {"path", opString, 0},
	kindString:       {"string", opString, 0},
	kindArgv:         {"argv", opArgv, 0},
	kindData:         {"data", opData, 0},
	kindIovec:        {"iovec", opIovec, 0},
	kindMsghdr:       {"msghdr", opMsghdr, 0},
	kindSockaddr:     {"sockaddr", opSockaddr, 0},
	kindTimespec:     {"timespec", opFixed, 16},
	kindTimeval:      {"timeval", opFixed, 16},
	kindFutexTimeout: {"futex-timeout", opFixed, 16},
	kindSigset:       {"sigset", opFixed, 8},
	kindOpenHow:      {"open-how", opFixed, 24},
	kindCloneArgs:    {"clone-args", opFixed, 40},
	kindOutPath:      {"out-path", opPath, 0},
	kindOutData:      {"out-data", opData, 0},
	kindOutIovec:     {"out-iovec", opIovec, 0},
	kindOutMsghdr:    {"out-msghdr", opMsghdr, 0},
	kindOutSockaddr:  {"out-sockaddr", opSockaddr, 0},
	kindOutTimespec:  {"out-timespec", opFixed, 16},
	kindOutSigset:    {"out-sigset", opFixed, 8},
	kindOutFDPair:    {"out-fd-pair", opFixed, 8},
	kindOutStatus:    {"out-status", opFixed, 4},
}

func kindNamed(name string) kind {
	for k := range kinds {
		if kinds[k].name == name {
			return kind(k)
		}
	}
	return kindConstant
}

// narrow returns the kind that the argument has in a 32-bit ABI.
func (k kind) narrow() kind {
	switch k {
	case kindLong:
		return kindInt
	case kindTimespec, kindTimeval, kindFutexTimeout, kindOutTimespec:
		return kindPointer // their layout depends on the call
	}
	return k
}

// op is a way of copying an argument. Plan and its parts mirror
// ../trace/bpf/call.h.
type op uint8

const (
	opNone op = iota
	opFD
	opString
	opArgv
	opFixed
	opData
	opPath
	opSockaddr
	opIovec
	opMsghdr
)

// Plan tells the BPF program what to do with one system call.
type Plan struct {
	Flags uint32
	Steps [4]Step
}

// Step copies one argument.
type Step struct {
	Op     op
	Arg    uint8
	Size   uint8
	AtExit bool
}

const (
	planSelected = 1 << iota
	planNeverReturns
	planExecs
	planForks
)

// Plan returns the plan for tracing the call. The zero Plan ignores a call.
func (s *Syscall) Plan() Plan {
	plan := Plan{Flags: planSelected}
	switch s.Name {
	case "exit", "exit_group":
		plan.Flags |= planNeverReturns
	case "execve", "execveat":
		plan.Flags |= planExecs
	case "clone", "clone3", "fork", "vfork":
		plan.Flags |= planForks
	}
	steps := plan.Steps[:0]
	for i, p := range s.params {
		if how := kinds[p.kind]; how.op != opNone {
			steps = append(steps, Step{how.op, uint8(i), how.size, p.kind >= kindOutPath})
		}
	}
	return plan
}
