package capture

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"gperf/format"
	"gperf/internal/event"
)

// virtualIDs start far beyond any ID that the kernel will count up to.
const virtualIDs = 1 << 62

// everyTask is the thread of a CPU-wide event.
const everyTask = -1

func (s *Session) openEvents() error {
	if err := s.openCgroups(); err != nil {
		return err
	}
	var perTask []*Event
	for i, e := range slices.Concat(s.Events, s.watchers) {
		var err error
		switch {
		case e.Virtual:
			e.IDs = []uint64{virtualIDs + uint64(i)}
		case e.CPUWide:
			err = s.open(e, everyTask)
		default:
			perTask = append(perTask, e)
		}
		if errors.Is(err, os.ErrPermission) && e.Has(codeFlags) {
			// Watch at least the code that the target loads.
			s.fitToTarget(e.asWatcherOfTasks(s.tracker), true)
			perTask, err = append(perTask, e), nil
		}
		if err != nil {
			return err
		}
	}
	if err := s.openOnTasks(perTask); err != nil {
		return err
	}
	s.layOut()
	return nil
}

func (e *Event) asWatcherOfTasks(tracker *Event) *Event {
	e.CPUWide = false
	e.Flags |= tracker.Flags & format.FlagInherit
	return e
}

func (s *Session) layOut() {
	first := s.Events[0]
	for _, watcher := range s.watchers {
		first.IDs = append(first.IDs, watcher.IDs...)
		first.Flags |= watcher.Flags & (taskFlags | codeFlags | format.FlagMmapData | format.FlagContextSwitch)
	}
	described := make([]*format.Event, len(s.Events))
	for i, e := range s.Events {
		described[i] = &e.Event.Event
		s.config.Logf("%s: %s (%d descriptors)", e.Name, event.Describe(&e.Attr), len(e.Descriptors))
	}
	s.Layout = format.NewLayout(described)
}

func (s *Session) openCgroups() error {
	for _, e := range s.Events {
		name := e.Spec.Cgroup
		if len(s.Target.Cgroups) == 1 {
			name = s.Target.Cgroups[0]
		}
		if name == "" || e.Virtual || e.Everywhere {
			continue
		}
		dir, err := CgroupDir(name)
		if err != nil {
			return err
		}
		if e.cgroup, err = unix.Open(dir, unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
			return fmt.Errorf("cgroup %s: %w", dir, err)
		}
	}
	return nil
}

func (s *Session) openOnTasks(events []*Event) error {
	switch {
	case len(events) == 0:
		return nil
	case s.Target.Attached():
		return s.attach(events)
	}
	return s.openAll(events, s.Workload)
}

func (s *Session) openAll(events []*Event, tid int) error {
	for _, e := range events {
		if err := s.open(e, tid); err != nil {
			return err
		}
	}
	return nil
}

// cpusOf returns the CPUs on which e is opened. Tasks are watched everywhere,
// since one may map a file on a CPU that is not sampled.
func (s *Session) cpusOf(e *Event) []int {
	if e.Everywhere || e.watcher && !e.Has(format.FlagContextSwitch) {
		return s.online
	}
	cpus := s.CPUs
	if e.leader != nil {
		cpus = s.cpusOf(e.leader)
	}
	return slices.DeleteFunc(slices.Clone(cpus), func(cpu int) bool { return e.CPUs != nil && !slices.Contains(e.CPUs, cpu) })
}

func (s *Session) open(e *Event, tid int) error {
	for _, cpu := range s.cpusOf(e) {
		fd, err := s.openOn(e, tid, cpu)
		if err != nil {
			return s.explainOpen(e, tid, err)
		}
		d := &Descriptor{FD: fd, CPU: cpu, TID: tid, event: e}
		e.Descriptors = append(e.Descriptors, d)
		if d.ID, err = e.connect(fd, cpu); err != nil {
			return err
		}
		e.IDs, s.byID[d.ID], d.kernelID = append(e.IDs, d.ID), d, d.ID
	}
	return nil
}

// connect gives a new descriptor of e its ring and filter, and returns its ID.
func (e *Event) connect(fd, cpu int) (id uint64, err error) {
	if err := errors.Join(ioctlPointer(fd, unix.PERF_EVENT_IOC_ID, unsafe.Pointer(&id)),
		unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_SET_OUTPUT, e.rings[cpu].fd)); err != nil {
		return 0, fmt.Errorf("cannot connect %s to its ring: %w", e.Name, err)
	}
	if e.Spec.Filter != "" && e.Type == format.TypeTracepoint && !e.Carrier {
		filter := append([]byte(e.Spec.Filter), 0)
		if err := ioctlPointer(fd, unix.PERF_EVENT_IOC_SET_FILTER, unsafe.Pointer(&filter[0])); err != nil {
			return 0, explainFilter(e, err)
		}
	}
	return id, nil
}

// openOn opens one descriptor. The first also settles the attr, by giving up
// what the user did not insist on.
func (s *Session) openOn(e *Event, tid, cpu int) (int, error) {
	pid, group, flags := tid, -1, 0
	if e.cgroup >= 0 {
		pid, flags = e.cgroup, unix.PERF_FLAG_PID_CGROUP
	}
	if e.leader != nil {
		for _, d := range slices.Backward(e.leader.Descriptors) {
			if d.TID == tid && d.CPU == cpu {
				group = d.FD
				break
			}
		}
	}
	original, restricted := e.Event.Event, false
	for {
		attr := e.Attr
		if e.Carrier {
			attr.Type, attr.Config = format.TypeSoftware, format.SoftwareBPFOutput
		}
		fd, err := event.Open(&attr, pid, cpu, group, flags)
		switch {
		case err == nil:
			if restricted {
				s.noteUserOnly()
			}
			return fd, nil
		case len(e.Descriptors) > 0:
			return -1, err
		case errors.Is(err, os.ErrPermission) && !e.ModesChosen() && !e.Has(format.FlagExcludeKernel):
			e.RestrictToUser()
			restricted = true
		case errors.Is(err, os.ErrPermission) && e.Has(format.FlagExcludeKernel) && !e.Has(format.FlagExcludeCallchainKernel):
			e.Flags |= format.FlagExcludeCallchainKernel // recent kernels want this said too
		case !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.EOPNOTSUPP) || !e.relax():
			e.Event.Event = original
			return -1, err
		}
	}
}

// relax removes one thing from the attr that a PMU may not support.
func (e *Event) relax() bool {
	switch {
	case e.MostPrecise() && e.Precise() > 0:
		e.SetPrecise(e.Precise() - 1)
	case e.Has(format.FlagExcludeGuest) && !slices.Contains([]byte(e.Spec.Modifiers), 'H'):
		e.Flags &^= format.FlagExcludeGuest
	default:
		return false
	}
	return true
}

func ioctlPointer(fd int, request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}
