package capture

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gperf/format"
)

// Session is one run. Its exported fields do not change after Open.
type Session struct {
	Target *Target
	// Workload is the pid of Target.Command, or 0. Until Start, that process is
	// a sleeping copy of gperf; its next exec is the command's.
	Workload int
	// PIDs are the running processes that -p or -u selected, and Threads those
	// that -t did.
	PIDs    []int
	Threads []Thread
	// CPUs are those on which events are opened.
	CPUs  []int
	Clock int32
	// Events are in the order of Layout.Events. Layout is set before Attach.
	Events []*Event
	Layout *format.Layout

	config   Config
	online   []int
	workload *workload
	watchers []*Event
	// tracker is the watcher of the target's tasks and mappings.
	tracker *Event
	byID    map[uint64]*Descriptor
	// overlapping is set if some tasks may have an event twice; see attach.
	overlapping bool
	features    format.Features
	programs    bpfPrograms
	misses      kprobeMisses

	rings, sideRings []*ring
	// shrunkTo is the size that the locked-memory limit forced on the rings.
	shrunkTo int
	wakeFDs  []int
	// initial holds the records that describe what existed before.
	initial []byte
	queue   *queue
	started atomic.Bool
	// sampling is set once Config.Delay is over.
	sampling atomic.Bool
	lost     atomic.Uint64
	rounds   atomic.Uint64
	notes    []string
	summary  Summary

	signals chan os.Signal
	ctx     context.Context
	cancel  context.CancelCauseFunc
	// background waits for the goroutines that use descriptors.
	background sync.WaitGroup
}

var errInterrupted = errors.New("interrupted")

// enable turns on those of the events that do not wait for the workload's exec.
func (s *Session) enable(events []*Event) {
	for _, e := range events {
		if e.leader == nil && !e.Has(format.FlagEnableOnExec) {
			e.ioctl(unix.PERF_EVENT_IOC_ENABLE)
		}
	}
}

func (s *Session) enableSampling() {
	s.sampling.Store(true)
	s.enable(s.Events)
	for _, extension := range s.config.Extensions {
		if extension.Enabled != nil {
			extension.Enabled()
		}
	}
}

// RunningThreads lists the threads that the target has now: those of every
// process if it is system-wide, and none if it is only a command.
func (s *Session) RunningThreads() []Thread {
	if s.Target.SystemWide() {
		return threadsOf(listIDs("/proc"))
	}
	return append(threadsOf(s.PIDs), s.Threads...)
}

func (e *Event) ioctl(request uint) {
	for _, d := range e.Descriptors {
		_ = unix.IoctlSetInt(d.FD, request, 0) // fails only for a PMU that has gone
	}
}

// Start turns the events on and lets the workload run. It fails if the
// command cannot be executed.
func (s *Session) Start() error {
	s.started.Store(true)
	if s.config.Delay == 0 {
		s.enableSampling()
	}
	var exited <-chan struct{}
	if s.workload != nil {
		if err := s.workload.release(); err != nil {
			return err
		}
		exited = s.workload.exited
	}
	s.background.Go(func() {
		defer s.Stop()
		elapsed := func(timer <-chan time.Time) bool {
			select {
			case <-timer:
				return true
			case <-exited:
			case <-s.ctx.Done():
			}
			return false
		}
		if s.config.Delay > 0 && elapsed(time.After(s.config.Delay)) {
			s.enableSampling()
		}
		if s.config.Duration > 0 {
			elapsed(time.After(s.config.Duration))
		} else {
			elapsed(nil)
		}
	})
	return nil
}

// Read waits for more records and returns them, whole and in this machine's
// byte order. They stay valid until the next call. A FINISHED_ROUND record
// comes at least every 100 ms, also when nothing happens. After the records
// that count the losses, Read returns io.EOF.
func (s *Session) Read() ([]byte, error) {
	if initial := s.initial; initial != nil {
		s.initial = nil
		return initial, nil
	}
	return s.queue.take()
}

// Rounds returns how many FINISHED_ROUND records there have been so far, those
// that Read has yet to deliver included.
func (s *Session) Rounds() uint64 { return 1 + s.rounds.Load() } // one ends the initial records

// Stop ends the run. Read goes on to deliver what was captured. Any goroutine
// may call it, any number of times.
func (s *Session) Stop() { s.cancel(nil) }

// Now reads the clock that stamps the records.
func (s *Session) Now() uint64 {
	var now unix.Timespec
	_ = unix.ClockGettime(s.Clock, &now) // the kernel accepted this clock for the events
	return uint64(now.Nano())
}

// Wait returns the workload's exit status, as a shell gives it. A workload
// that outlasts the run gets SIGTERM, and SIGKILL if the user insists with
// another signal. Unless a signal ended the run, that is no failure of the
// workload, and the status is 0, as it is without a workload.
func (s *Session) Wait() int {
	w := s.workload
	if w == nil || !w.released {
		return 0
	}
	if !w.running() {
		return w.status
	}
	select {
	case <-s.signals: // timeout(1) and shells deliver one request twice
	default:
	}
	_ = w.process.Signal(syscall.SIGTERM)
	select {
	case <-w.exited:
	case <-s.signals:
		_ = w.process.Kill()
		<-w.exited
	}
	if errors.Is(context.Cause(s.ctx), errInterrupted) {
		return w.status
	}
	return 0
}

// Close ends the run if need be, and releases everything. It returns the
// errors of the extensions' Close hooks.
func (s *Session) Close() error {
	s.Stop()
	if s.queue != nil {
		s.queue.abandon()
	}
	s.background.Wait()
	for _, e := range slices.Concat(s.Events, s.watchers) {
		e.close()
	}
	s.unmapRings()
	var errs []error
	for _, extension := range slices.Backward(s.config.Extensions) {
		if extension.Close != nil {
			errs = append(errs, extension.Close())
		}
	}
	s.config.Extensions = nil
	if s.workload != nil && !s.workload.released {
		s.workload.abandon()
	}
	s.Wait()
	if s.signals != nil {
		signal.Stop(s.signals)
	}
	return errors.Join(errs...)
}

func (e *Event) close() {
	for _, d := range e.Descriptors {
		unix.Close(d.FD)
	}
	if e.cgroup >= 0 {
		unix.Close(e.cgroup)
	}
	e.Descriptors, e.cgroup = nil, -1
}
