package taskset

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
)

// task is one entry of the lister's output.
type task struct {
	Slot     uint32 // the kernel's own thread ID
	PID, TID int32  // in gperf's pid namespace
}

// marks gives the state bits to set, by process and by thread.
type marks struct {
	processes, threads map[int]byte
	everyone           byte
}

func newMarks() marks { return marks{processes: map[int]byte{}, threads: map[int]byte{}} }

func (s *Set) seed() error {
	m := newMarks()
	for _, pid := range s.spec.PIDs {
		m.processes[pid] = allowed | wholeProcess
	}
	for _, tid := range s.spec.TIDs {
		m.threads[tid] = allowed
	}
	m.processes[os.Getpid()] = filtered
	if s.spec.Visible {
		m.everyone = allowed
		s.states[0] = allowed // the idle tasks, which run interrupts
	}
	tasks, err := s.mark(m)
	if err != nil {
		return err
	}
	owners := make(map[int]int, len(tasks))
	for _, t := range tasks {
		owners[int(t.TID)] = int(t.PID)
	}
	for _, pid := range s.spec.PIDs {
		if owner, ok := owners[pid]; !ok {
			return fmt.Errorf("no process has the ID %d", pid)
		} else if owner != pid {
			return fmt.Errorf("%d is a thread of process %d: use -t %[1]d or -p %[2]d", pid, owner)
		}
	}
	for _, tid := range s.spec.TIDs {
		if _, ok := owners[tid]; !ok {
			return fmt.Errorf("no thread has the ID %d", tid)
		}
	}
	return nil
}

// AddWorkload allows a process that is waiting to run the workload, from its
// next exec.
func (s *Set) AddWorkload(pid int) error {
	m := newMarks()
	m.processes[pid] = launching | wholeProcess
	_, err := s.mark(m)
	return err
}

// Exclude filters out processes, with their present and future threads. An
// ID that names another thread of a process filters out that thread.
func (s *Set) Exclude(ids ...int) error {
	m := newMarks()
	for _, id := range ids {
		m.processes[id], m.threads[id] = filtered, filtered
	}
	_, err := s.mark(m)
	return err
}

// mark applies m and returns the tasks that it saw. A thread that was not yet
// marked may start another behind the lister's back, so it repeats until a
// pass finds nothing to do; from then on the fork program keeps up.
func (s *Set) mark(m marks) ([]task, error) {
	for {
		tasks, err := s.list()
		if err != nil {
			return nil, fmt.Errorf("list tasks: %w", err)
		}
		changed := false
		for _, t := range tasks {
			bits := m.everyone | m.processes[int(t.PID)] | m.threads[int(t.TID)]
			if state := &s.states[t.Slot]; *state&bits != bits {
				*state |= bits
				changed = true
			}
		}
		if !changed {
			s.rememberExcluded(tasks)
			return tasks, nil
		}
	}
}

func (s *Set) rememberExcluded(tasks []task) {
	// Inside a namespace, samples of all the tasks outside it have the ID 0.
	var depth uint64
	_ = s.objects.Variables["own_level"].Get(&depth) // it reads memory that is mapped already
	excluded := map[int32]bool{0: s.spec.Visible && depth > 0}
	for _, t := range tasks {
		if s.states[t.Slot]&filtered != 0 {
			excluded[t.TID] = true
		}
	}
	s.excluded.Store(&excluded)
}

// Excluded reports whether a thread or its process was filtered out when the
// set was last changed. It serves events that no BPF program checks, and is
// safe for concurrent use.
func (s *Set) Excluded(pid, tid int32) bool {
	excluded := *s.excluded.Load()
	return excluded[pid] || excluded[tid]
}

// list returns the tasks in and below gperf's pid namespace. It asks the
// kernel, since /proc may belong to another namespace and never shows the
// kernel's own IDs from inside one.
func (s *Set) list() ([]task, error) {
	output, err := s.lister.Open()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	data, err := io.ReadAll(output)
	if err != nil {
		return nil, err
	}
	tasks := make([]task, len(data)/binary.Size(task{}))
	_, err = binary.Decode(data, binary.NativeEndian, tasks)
	return tasks, err
}
