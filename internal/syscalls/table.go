// Package syscalls names Linux's system calls and decodes their arguments.
//
// One table of signatures drives both ends of a trace: Syscall.Plan tells the
// BPF program what to copy from the traced task, and Decoder prints the Call
// that comes back. Nothing here depends on the machine that it runs on.
package syscalls

import (
	"embed"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync"
)

//go:generate go run generate.go

//go:embed tables/*.txt
var files embed.FS

// ABI is a numbering of system calls. Each 64-bit ABI is followed by the
// 32-bit one that its kernel also runs.
type ABI uint8

// The values are stored in recordings.
const (
	X86_64 ABI = iota
	I386
	ARM64
	ARM
	abiCount
)

func (a ABI) String() string { return [...]string{"x86_64", "i386", "arm64", "arm"}[a] }

// Is32Bit reports whether pointers and longs have 32 bits.
func (a ABI) Is32Bit() bool { return a&1 != 0 }

// Syscall is one system call of one ABI.
type Syscall struct {
	// Name is the kernel's name for the call, or syscall_N if it has none.
	Name string
	// Label is Name, after the ABI's name in the case of a 32-bit call.
	Label      string
	params     []param
	returnsPtr bool
}

type param struct {
	name      string
	kind      kind
	constants constants // for kindConstant
}

// Table describes one ABI.
type Table struct {
	abi     ABI
	calls   map[uint32]*Syscall
	errors  map[int]errorName
	sets    map[string]constants
	unnamed []param
}

type errorName struct{ name, message string }

// Tables holds the table of each ABI, read on first use. It is safe for
// concurrent use.
type Tables [abiCount]func() *Table

// NewTables returns tables that have not been read yet.
func NewTables() *Tables {
	var tables Tables
	for abi := range abiCount {
		tables[abi] = sync.OnceValue(func() *Table { return readTable(abi) })
	}
	return &tables
}

// Of returns the table of an ABI.
func (t *Tables) Of(abi ABI) *Table { return t[abi]() }

// Syscall returns the call with that number, named or not.
func (t *Table) Syscall(number uint32) *Syscall {
	if call, ok := t.calls[number]; ok {
		return call
	}
	return t.newSyscall("syscall_"+strconv.Itoa(int(int32(number))), t.unnamed)
}

// ErrorName returns the name of an error number, such as ENOENT.
func (t *Table) ErrorName(errno int) string {
	if known, ok := t.errors[errno]; ok {
		return known.name
	}
	return "E" + strconv.Itoa(errno)
}

// The kernel uses these between itself and the signal code. Tracers see them;
// programs do not.
const firstRestartError, lastRestartError = 512, 516

func readTable(abi ABI) *Table {
	t := &Table{abi: abi, calls: map[uint32]*Syscall{}, sets: map[string]constants{}, errors: map[int]errorName{
		512: {"ERESTARTSYS", "To be restarted if SA_RESTART is set"},
		513: {"ERESTARTNOINTR", "To be restarted"},
		514: {"ERESTARTNOHAND", "To be restarted if no handler"},
		516: {"ERESTART_RESTARTBLOCK", "Interrupted by signal"},
		524: {"ENOTSUPP", "Operation not supported"},
	}}
	for i := range len(Call{}.Args) {
		t.unnamed = append(t.unnamed, param{name: "arg" + strconv.Itoa(i), kind: kindHex})
	}
	names := map[uint32]string{}
	for words := range rows(abi.String()) {
		switch words[0] {
		case "call":
			names[uint32(number(words[1]))] = words[2]
		case "error":
			t.errors[int(number(words[1]))] = errorName{words[2], strings.Join(words[3:], " ")}
		case "set":
			t.sets[words[1]] = parseConstants(words[2:])
		}
	}
	signatures := map[string][]param{}
	for words := range rows("signatures") {
		if name, abis, limited := strings.Cut(words[0], "@"); !limited || slices.Contains(strings.Split(abis, ","), abi.String()) {
			signatures[name] = t.parseParams(words[1:])
		}
	}
	for number, name := range names {
		params, ok := signatures[name]
		if !ok {
			params = t.unnamed
		}
		t.calls[number] = t.newSyscall(name, params)
	}
	return t
}

func (t *Table) newSyscall(name string, params []param) *Syscall {
	call := &Syscall{Name: name, Label: name, params: params}
	if t.abi.Is32Bit() {
		call.Label = t.abi.String() + ":" + name
	}
	call.returnsPtr = slices.Contains([]string{"brk", "map_shadow_stack", "mmap", "mmap2", "mremap", "shmat"}, name)
	return call
}

func (t *Table) parseParams(words []string) []param {
	var params []param
	for _, word := range words {
		if word == "?" {
			return t.unnamed
		}
		name, kindName, _ := strings.Cut(word, ":")
		p := param{name: name, kind: kindNamed(kindName), constants: t.sets[kindName]}
		if t.abi.Is32Bit() {
			p.kind = p.kind.narrow()
		}
		params = append(params, p)
	}
	return params
}

// rows yields the words of each line of an embedded table.
func rows(name string) iter.Seq[[]string] {
	content, _ := files.ReadFile("tables/" + name + ".txt")
	return func(yield func([]string) bool) {
		for line := range strings.Lines(string(content)) {
			if words := strings.Fields(line); len(words) > 0 && line[0] != '#' && !yield(words) {
				return
			}
		}
	}
}

// number parses a number from an embedded table.
func number(word string) uint64 {
	value, _ := strconv.ParseUint(word, 0, 64)
	return value
}
