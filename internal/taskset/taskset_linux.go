// Package taskset tells BPF programs which tasks a run is about.
//
// The kernel holds one byte of state for every possible thread ID, so neither
// the allowed set nor the filtered-out set can fill up. Programs on the fork
// and exec tracepoints keep the bytes current. They are raw tracepoint
// programs, which return no verdict, so other tracers see no change.
//
// The table is indexed by the kernel's own thread IDs. Every ID in this
// package's API is in gperf's pid namespace and is translated on the way in.
package taskset

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

//go:generate clang -target bpfel -O2 -g -Wall -Werror -fdebug-compilation-dir=. -I ../bpfcc/include -c bpf/taskset.c -o bpf/taskset.o
//go:generate llvm-strip -g bpf/taskset.o

//go:embed bpf/taskset.o
var object []byte

// The bits of a task's state, as in bpf/taskset.c.
const (
	allowed          = 1 << iota // one of the targets
	launching                    // becomes allowed at its exec
	wholeProcess                 // its new threads are allowed even under NoInherit
	filtered                     // left out, whatever else holds
	filteredChildren             // its child processes are left out too
)

// maxTasks is the kernel's PID_MAX_LIMIT.
const maxTasks = 1 << 22

// Spec describes the tasks of a run. All, Visible, PIDs, TIDs and
// Set.AddWorkload add tasks; CPUs and Cgroups narrow them. gperf itself is always left out.
type Spec struct {
	// All allows every task.
	All bool
	// Visible allows every task that has an ID in gperf's pid namespace. The
	// rest can be neither named nor filtered out.
	Visible bool
	// PIDs are processes, with all their threads; TIDs are single threads.
	PIDs, TIDs []int
	// NoInherit leaves out the descendants of allowed tasks.
	NoInherit bool

	// CPUs keeps a task only while it runs on one of them.
	CPUs []int
	// Cgroups keeps tasks in or below these directories of the cgroup v2 tree.
	Cgroups []string

	// Types shares the kernel's BTF with the caller's programs. It may be nil.
	Types *btf.Cache
}

// Set is the kernel's view of a Spec. It must outlive the use of its checks.
type Set struct {
	spec     Spec
	objects  *ebpf.Collection
	states   []byte // the table, mapped
	lister   *link.Iter
	cgroups  *ebpf.Map
	attached []link.Link
	excluded atomic.Pointer[map[int32]bool]
}

// Open starts following the tasks that spec describes.
func Open(spec Spec) (*Set, error) {
	set := &Set{spec: spec}
	for _, step := range []func() error{set.load, set.attach, set.openCgroups, set.seed} {
		if err := step(); err != nil {
			return nil, errors.Join(explain(err), set.Close())
		}
	}
	return set, nil
}

func explain(err error) error {
	switch {
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("BPF programs need root, or CAP_BPF and CAP_PERFMON; run gperf under sudo: %w", unix.EPERM)
	case errors.Is(err, ebpf.ErrNotSupported):
		return fmt.Errorf("following tasks needs Linux 5.11 or later, built with CONFIG_DEBUG_INFO_BTF: %w", err)
	}
	return err
}

func (s *Set) load() error {
	collection, err := ebpf.LoadCollectionSpecFromReader(bytes.NewReader(object))
	if err != nil {
		return err
	}
	err = errors.Join(
		collection.Variables["inherit"].Set(!s.spec.NoInherit),
		collection.Variables["allow_visible"].Set(s.spec.Visible))
	if err != nil {
		return err
	}
	s.objects, err = ebpf.NewCollectionWithOptions(collection, ebpf.CollectionOptions{Cache: s.spec.Types})
	if err != nil {
		return fmt.Errorf("load the task tracker: %w", err)
	}
	s.states, err = unix.Mmap(s.table().FD(), 0, maxTasks, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return os.NewSyscallError("map the task table", err)
}

func (s *Set) table() *ebpf.Map { return s.objects.Maps["task_states"] }

func (s *Set) attach() error {
	for _, name := range []string{"follow_fork", "follow_exec"} {
		attached, err := link.AttachTracing(link.TracingOptions{Program: s.objects.Programs[name]})
		if err != nil {
			return fmt.Errorf("attach the task tracker: %w", err)
		}
		s.attached = append(s.attached, attached)
	}
	var err error
	if s.lister, err = link.AttachIter(link.IterOptions{Program: s.objects.Programs["list_tasks"]}); err != nil {
		return fmt.Errorf("attach the task lister: %w", err)
	}
	s.attached = append(s.attached, s.lister)
	return nil
}

func (s *Set) openCgroups() (err error) {
	if len(s.spec.Cgroups) == 0 {
		return nil
	}
	s.cgroups, err = ebpf.NewMap(&ebpf.MapSpec{
		Name: "task_cgroups", Type: ebpf.CGroupArray, KeySize: 4, ValueSize: 4, MaxEntries: uint32(len(s.spec.Cgroups)),
	})
	if err != nil {
		return err
	}
	for i, path := range s.spec.Cgroups {
		dir, err := os.Open(path)
		if err != nil {
			return fmt.Errorf("cgroup: %w", err)
		}
		err = s.cgroups.Put(uint32(i), uint32(dir.Fd()))
		_ = dir.Close()
		if err != nil {
			return fmt.Errorf("%s is not in the cgroup v2 tree, the only one that BPF programs can test: %w", path, err)
		}
	}
	return nil
}

// Missed counts the forks and execs that the kernel's recursion guard hid
// from the set. Each may be a task that was not followed.
func (s *Set) Missed() uint64 {
	var missed uint64
	for _, program := range s.objects.Programs {
		if stats, err := program.Stats(); err == nil {
			missed += stats.RecursionMisses
		}
	}
	return missed
}

// Close stops following tasks.
func (s *Set) Close() error {
	closers := []io.Closer{s.cgroups}
	for _, attached := range s.attached {
		closers = append(closers, attached)
	}
	var err error
	for _, closer := range closers {
		err = errors.Join(err, closer.Close())
	}
	if s.states != nil {
		err = errors.Join(err, unix.Munmap(s.states))
	}
	if s.objects != nil {
		s.objects.Close()
	}
	return err
}
