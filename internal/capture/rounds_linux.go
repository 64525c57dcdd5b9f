package capture

import (
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gperf/format"
)

const (
	// roundInterval is the longest time between rounds.
	roundInterval = 100 * time.Millisecond
	// ringsPerDrainer keeps one thread from having to copy for a whole machine.
	ringsPerDrainer = 8
)

// drainLoop runs the rounds: each empties every ring once, and ends with the
// marker that lets a reader put the records in time order.
type drainLoop struct {
	drainer
	helpers              []*drainer
	sampleBell, sideBell bell
	// alive holds the attached tasks' descriptors that have not hung up.
	alive []*Descriptor
	// deviceChanges is the kernel's count of them, as read at devicesSeen.
	deviceChanges []byte
	devicesSeen   time.Time
	// reopened says of each CPU that came back whether it is sampled again.
	reopened map[int]bool
}

func (s *Session) startDraining() (err error) {
	loop := &drainLoop{drainer: drainer{Session: s, ownPID: int32(os.Getpid())}, reopened: map[int]bool{}}
	room, samples, side := len(s.wakeFDs)*stormRingSize, slices.Clone(s.wakeFDs), []int(nil)
	for _, r := range s.rings {
		room, samples = room+len(r.data), append(samples, r.fd)
	}
	for _, r := range s.sideRings {
		side = append(side, r.fd)
	}
	if loop.sampleBell, err = s.newBell(samples); err != nil {
		return err
	}
	if loop.sideBell, err = s.newBell(side); err != nil {
		return err
	}
	for rings := range slices.Chunk(s.rings, ringsPerDrainer) {
		if loop.rings == nil {
			loop.rings = rings
		} else {
			loop.helpers = append(loop.helpers, &drainer{Session: s, rings: rings, ownPID: loop.ownPID})
		}
	}
	if s.Target.Attached() {
		loop.alive = s.tracker.Descriptors
	}
	s.queue = newQueue(min(max(16*room/blockSize, 4), 256+8*len(s.CPUs)))
	// The consumer's workers must not keep the drain waiting for a processor.
	processors := runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1 + len(loop.helpers))
	tuneThreads()
	s.background.Go(func() {
		defer runtime.GOMAXPROCS(processors)
		loop.run()
	})
	return nil
}

// tuneThreads fits the process's threads to a machine that the workload keeps
// busy. The workload has started, and so inherits none of this.
func tuneThreads() {
	// A recorder that waits behind the workload loses samples. This takes a
	// privilege, and yields to a niceness that the user chose.
	const usualPriority = 20
	if priority, _ := unix.Getpriority(unix.PRIO_PROCESS, 0); priority == usualPriority {
		niceness := -10
		_, _, _ = syscall.AllThreadsSyscall(unix.SYS_SETPRIORITY, unix.PRIO_PROCESS, 0, uintptr(niceness))
	}
	// Whenever a goroutine runs, the runtime's monitor naps for 20 µs at a
	// time. With slack, it wakes on the interrupts that come anyway.
	_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(time.Millisecond), 0)
}

func (l *drainLoop) run() {
	defer l.queue.close()
	for l.wait(); l.ctx.Err() == nil; l.wait() {
		l.round()
		if !l.started.Load() {
			continue
		}
		l.followHotplug()
		if l.targetExited() {
			l.Stop()
		}
	}
	if !l.started.Load() {
		return
	}
	lastingGaps, briefGaps := l.hotplugGaps()
	for _, extension := range l.config.Extensions {
		if extension.Stop != nil {
			extension.Stop()
		}
	}
	for _, e := range slices.Concat(l.Events, l.watchers) {
		e.ioctl(unix.PERF_EVENT_IOC_DISABLE)
	}
	l.summary.End = l.Now()
	l.round()
	l.queue.put(l.settleLosses(l.block))
	l.summarize(lastingGaps, briefGaps)
}

// wait returns when a round is due. Meanwhile it reads the side rings as soon
// as they have news, because a process's files are in reach only while it
// lives.
func (l *drainLoop) wait() {
	// A BPF ring buffer rings only when it stops being empty.
	for _, fd := range l.wakeFDs {
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); n > 0 {
			return
		}
	}
	due, news := time.After(roundInterval), l.sideBell
	var burstOver <-chan time.Time
	for {
		select {
		case <-news:
			// An exec is a burst of records; one visit does for all of them.
			news, burstOver = nil, time.After(time.Millisecond)
			continue
		case <-burstOver:
			news = l.sideBell
			l.drainSide()
			continue
		case <-l.sampleBell:
		case <-due:
		case <-l.ctx.Done():
		}
		return
	}
}

func (l *drainLoop) round() {
	var helpers sync.WaitGroup
	for _, helper := range l.helpers {
		helpers.Go(func() {
			helper.drainSamples()
			helper.block = l.queue.put(helper.block)
		})
	}
	l.drainSide()
	l.drainSamples()
	helpers.Wait()
	for _, extension := range l.config.Extensions {
		if extension.Drain != nil && l.started.Load() {
			l.block = extension.Drain(l.block)
		}
	}
	l.block = l.queue.put(l.Layout.AppendRecord(l.block, format.Record{Type: format.RecordFinishedRound}))
	l.rounds.Add(1)
}

// targetExited reports whether every attached task has ended, and every
// descendant that inherited its events.
func (l *drainLoop) targetExited() bool {
	for len(l.alive) > 0 {
		wait := []unix.PollFd{{Fd: int32(l.alive[0].FD)}}
		if _, err := unix.Poll(wait, 0); err != nil || wait[0].Revents&unix.POLLHUP == 0 {
			return false
		}
		l.alive = l.alive[1:]
	}
	return l.Target.Attached()
}
