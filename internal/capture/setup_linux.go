package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gperf/format"
)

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
