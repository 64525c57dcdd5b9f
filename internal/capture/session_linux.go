package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gperf/format"
	"gperf/internal/event"
)

// Config says what a session captures.
type Config struct {
	Target Target
	// Events come from event.Machine's Resolve or Default.
	Events     []*event.Event
	Sampling   event.Sampling
	Extensions []Extension

	// RingSize is the bytes in each CPU's ring; 0 suits it to the events.
	RingSize int
	// Clock stamps the records. The default is CLOCK_MONOTONIC, BPF's clock.
	Clock *int32
	// Delay postpones sampling, and Duration, if set, ends it.
	Delay, Duration time.Duration
	// StrictFrequency refuses a rate above the kernel's limit, which is
	// otherwise lowered to it.
	StrictFrequency bool
	// SwitchEvents adds a SWITCH record for each context switch.
	SwitchEvents bool
	// RateAdvice tells a user who lost samples how to ask for fewer. The
	// default names the flags of record.
	RateAdvice string
	// Stdout is the workload's standard output; the default is gperf's.
	Stdout *os.File

	// Mapped learns of each executable mapping of a process at once, long
	// before Read returns its record, while the process is likely to be alive.
	// It may give the record a build ID. Calls may overlap.
	Mapped func(m *format.Mmap, at time.Time)
	// Logf receives the details that -v shows.
	Logf func(format string, args ...any)
}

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

// Open prepares a session. From here until Close, SIGINT, SIGTERM and SIGHUP
// end the session and not the process. If Open fails, it has closed the
// extensions.
func Open(config Config) (*Session, error) {
	if config.Logf == nil {
		config.Logf = func(string, ...any) {}
	}
	if config.Mapped == nil {
		config.Mapped = func(*format.Mmap, time.Time) {}
	}
	s := &Session{config: config, Clock: *cmp.Or(config.Clock, new(int32(unix.CLOCK_MONOTONIC))), byID: map[uint64]*Descriptor{}}
	s.Target = &s.config.Target
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	for _, step := range []func() error{s.findTarget, s.prepare, s.mapRings, s.openEvents, s.attachExtensions, s.describe} {
		if err := cmp.Or(step(), context.Cause(s.ctx)); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

func (s *Session) findTarget() (err error) {
	if err := s.Target.Check(); err != nil {
		return err
	}
	if s.online, s.CPUs, err = s.Target.selectCPUs(); err != nil {
		return err
	}
	if s.PIDs, err = s.Target.processes(); err != nil {
		return err
	}
	for _, tid := range s.Target.TIDs {
		status, err := readStatus(tid)
		if err != nil {
			return fmt.Errorf("there is no thread %d", tid)
		}
		s.Threads = append(s.Threads, Thread{status.pid, tid})
	}
	// The workload starts first, so that it inherits the signal dispositions
	// and limits that gperf itself was given.
	if len(s.Target.Command) > 0 {
		if s.workload, err = startWorkload(s.Target.Command, cmp.Or(s.config.Stdout, os.Stdout)); err != nil {
			return err
		}
		s.Workload = s.workload.process.Pid
	}
	s.catchSignals()
	return nil
}

func (s *Session) catchSignals() {
	s.signals = make(chan os.Signal, 1)
	signal.Notify(s.signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // nohup
		signal.Notify(s.signals, syscall.SIGHUP)
	}
	// A closed output has to be an error that unwinds, not a sudden death.
	signal.Ignore(syscall.SIGPIPE)
	s.background.Go(func() {
		select {
		case <-s.signals:
			s.cancel(errInterrupted)
		case <-s.ctx.Done():
		}
	})
}

func (s *Session) prepare() error {
	for _, e := range s.config.Events {
		s.Add(e)
	}
	for _, extension := range s.config.Extensions {
		if extension.Prepare != nil {
			if err := extension.Prepare(s); err != nil {
				return err
			}
		}
	}
	if len(s.Events) == 0 {
		return errors.New("there is no event to capture; name one with -e")
	}
	s.arrange()
	return s.limitFrequencies()
}

func (s *Session) attachExtensions() error {
	for _, extension := range s.config.Extensions {
		if extension.Attach != nil {
			if err := extension.Attach(s); err != nil {
				return err
			}
		}
	}
	return nil
}

// describe starts to watch tasks and code, and then reads what is there
// already. In this order nothing falls between the two.
func (s *Session) describe() error {
	if err := s.describeMachine(); err != nil {
		return err
	}
	if err := s.startDraining(); err != nil {
		return err
	}
	s.enable(s.watchers)
	s.initial = s.synthesizeKernel(nil)
	s.initial = s.synthesizeBPF(s.initial)
	s.initial = s.synthesizeTasks(s.initial)
	s.initial = s.Layout.AppendRecord(s.initial, format.Record{Type: format.RecordFinishedInit})
	s.initial = s.Layout.AppendRecord(s.initial, format.Record{Type: format.RecordFinishedRound})
	return nil
}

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
