package trace

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"

	"gperf/internal/syscalls"
	"gperf/internal/taskset"
)

//go:generate clang -target bpfel -mcpu=v3 -O2 -g -Wall -Werror -fdebug-compilation-dir=. -I ../bpfcc/include -c bpf/syscalls.c -o bpf/syscalls.o
//go:generate llvm-strip -g bpf/syscalls.o

//go:embed bpf/syscalls.o
var object []byte

// plansPerABI is as in bpf/syscalls.c.
const plansPerABI = 512

// programs is bpf/syscalls.c in the kernel.
type programs struct {
	*ebpf.Collection
	native   syscalls.ABI
	attached []link.Link
}

// programConfig says what the programs do with the calls that pass the filter.
type programConfig struct {
	Filter
	send, count bool
	stringLimit int
}

// announces reports whether calls that block are shown as unfinished.
func (c *programConfig) announces() bool { return c.send && !c.judgesAtExit() }

func loadPrograms(config programConfig, tables *syscalls.Tables, tasks *taskset.Set, types *btf.Cache) (*programs, error) {
	native, ok := map[string]syscalls.ABI{"amd64": syscalls.X86_64, "arm64": syscalls.ARM64}[runtime.GOARCH]
	if !ok {
		return nil, fmt.Errorf("system calls can be traced on x86-64 and arm64, not on %s", runtime.GOARCH)
	}
	spec, err := ebpf.LoadCollectionSpecFromReader(bytes.NewReader(object))
	if err != nil {
		return nil, err
	}
	var plans [2][plansPerABI]syscalls.Plan
	for i := range plans {
		table := tables.Of(native + syscalls.ABI(i))
		for number := range plans[i] {
			if call := table.Syscall(uint32(number)); config.Calls.Has(call) {
				plans[i][number] = call.Plan()
			}
		}
	}
	for name, value := range map[string]any{
		"plans": &plans, "native_abi": native, "string_limit": uint32(config.stringLimit),
		"min_duration": config.MinDuration, "failures_only": config.FailuresOnly,
		"send_calls": config.send, "count_calls": config.count,
	} {
		if err := spec.Variables[name].Set(value); err != nil {
			return nil, err
		}
	}
	if !config.count {
		spec.Maps["tallies"].MaxEntries = 1
	}
	if !config.send {
		delete(spec.Programs, "on_exec")
	}
	if !config.announces() {
		delete(spec.Programs, "on_switch")
	}
	tasks.Link(spec)
	collection, err := ebpf.NewCollectionWithOptions(spec, ebpf.CollectionOptions{Cache: types})
	if err != nil {
		return nil, fmt.Errorf("load the system call tracer, which needs Linux 5.17 or later: %w", err)
	}
	return &programs{Collection: collection, native: native}, nil
}

// attach starts with the programs that end calls, so that none is left open.
func (p *programs) attach() error {
	for _, name := range []string{"on_exec", "on_switch", "on_exit", "on_enter"} {
		if p.Programs[name] == nil {
			continue
		}
		attached, err := link.AttachTracing(link.TracingOptions{Program: p.Programs[name]})
		if err != nil {
			return fmt.Errorf("attach the system call tracer: %w", err)
		}
		p.attached = append(p.attached, attached)
	}
	return nil
}

func (p *programs) detach() error {
	var err error
	for _, attached := range slices.Backward(p.attached) {
		err = errors.Join(err, attached.Close())
	}
	p.attached = nil
	return err
}

func (p *programs) counter(name string) (value uint64) {
	_ = p.Variables[name].Get(&value) // it reads memory that is mapped already
	return value
}

// missed counts the entries and exits that the kernel's recursion guard hid.
func (p *programs) missed() uint64 {
	var missed uint64
	for _, name := range []string{"on_enter", "on_exit"} {
		if stats, err := p.Programs[name].Stats(); err == nil {
			missed += stats.RecursionMisses
		}
	}
	return missed
}

func (p *programs) summary() (summary, error) {
	all := summary{}
	var key tallyKey
	var perCPU []tally
	entries := p.Maps["tallies"].Iterate()
	for entries.Next(&key, &perCPU) {
		for _, t := range perCPU {
			all.add(key, t)
		}
	}
	return all, entries.Err()
}
