package capture

import (
	"encoding/binary"
	"os"
	"runtime"
	"slices"
	"sync"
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

// drainer empties some of the rings.
type drainer struct {
	*Session
	rings  []*ring
	ownPID int32
	block  []byte
	sample format.Sample
	// renamed holds the result of withFirstIDs.
	renamed []byte
}

// drainLoop runs the rounds: each empties every ring once, and ends with the
// marker that lets a reader put the records in time order.
type drainLoop struct {
	drainer
	helpers []*drainer
	// waits holds the stop pipe, the sample rings, the extensions' descriptors
	// and, from index sideWaits on, the side rings.
	waits     []unix.PollFd
	sideWaits int
	// alive holds the attached tasks' descriptors that have not hung up.
	alive []*Descriptor
	// deviceChanges is the kernel's count of them, as last read.
	deviceChanges []byte
	// reopened says of each CPU that came back whether it is sampled again.
	reopened map[int]bool
}

func (s *Session) startDraining() error {
	stopped, stop, err := os.Pipe()
	if err != nil {
		return err
	}
	loop := &drainLoop{drainer: drainer{Session: s, ownPID: int32(os.Getpid())}, reopened: map[int]bool{}}
	room := 0
	loop.waitFor(int(stopped.Fd()))
	for _, r := range s.rings {
		room += len(r.data)
		loop.waitFor(r.fd)
	}
	for _, fd := range s.wakeFDs {
		room += stormRingSize
		loop.waitFor(fd)
	}
	loop.sideWaits = len(loop.waits)
	for _, r := range s.sideRings {
		loop.waitFor(r.fd)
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
	s.background.Go(func() {
		<-s.ctx.Done()
		stop.Close()
	})
	s.background.Go(func() {
		defer runtime.GOMAXPROCS(processors)
		defer stopped.Close()
		loop.run()
	})
	return nil
}

func (l *drainLoop) waitFor(fd int) {
	l.waits = append(l.waits, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
}

func (l *drainLoop) run() {
	defer l.queue.close()
	// A drain that waits behind the workload loses samples. The thread is never
	// unlocked, so its priority ends with it.
	runtime.LockOSThread()
	_ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), -10) // a privilege, not a need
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
	due := time.Now().Add(roundInterval)
	for {
		remaining := time.Until(due)
		if remaining <= 0 || l.poll(l.waits, remaining) {
			return
		}
		// An exec is a burst of records; one visit does for all of them.
		urgent := l.poll(l.waits[:l.sideWaits], time.Millisecond)
		if l.drainSide(); urgent {
			return
		}
	}
}

// poll reports whether anything but a side ring is ready.
func (l *drainLoop) poll(waits []unix.PollFd, limit time.Duration) bool {
	_, err := unix.Ppoll(waits, new(unix.NsecToTimespec(int64(limit))), nil)
	return err == nil && slices.ContainsFunc(waits[:l.sideWaits], func(wait unix.PollFd) bool { return wait.Revents != 0 })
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

func (d *drainer) drainSide() {
	for _, r := range d.sideRings {
		d.drain(r, d.takeSideRecord)
	}
}

func (d *drainer) drainSamples() {
	for _, r := range d.rings {
		d.drain(r, d.takeRecord)
	}
}

func (d *drainer) drain(r *ring, take func(r *ring, record format.Record, encoded []byte)) {
	r.begin()
	for encoded := r.next(); encoded != nil; encoded = r.next() {
		if r.renewed {
			encoded = d.withFirstIDs(encoded)
		}
		record, _, _ := format.Split(encoded)
		take(r, record, encoded)
		if len(d.block) >= blockSize {
			r.release()
			d.block = d.queue.put(d.block)
		}
	}
	r.release()
}

func (d *drainer) takeSideRecord(r *ring, record format.Record, encoded []byte) {
	switch record.Type {
	case format.RecordMmap2:
		// The flag is left over from another recorder that asked for build IDs.
		record.Misc &^= format.MiscMmapBuildID
		fallthrough
	case format.RecordBPFEvent, format.RecordLost:
		switch body, origin, _ := d.Layout.Decode(record); body := body.(type) {
		case *format.Mmap:
			if body.Prot&unix.PROT_EXEC != 0 {
				age := time.Duration(d.Now() - origin.Time)
				d.config.Mapped(body, time.Now().Add(-age))
			}
			d.block = d.Layout.Append(d.block, body, record.Misc, origin)
			return
		case *format.BPFEvent:
			if body.Kind == format.BPFLoad {
				d.programs.add(body.ID)
			}
		case *format.Lost:
			// Readers would count these as samples.
			r.reportedLost += body.Count
			return
		}
	}
	d.block = append(d.block, encoded...)
}

func (d *drainer) takeRecord(r *ring, record format.Record, encoded []byte) {
	switch record.Type {
	case format.RecordSample:
		d.takeSample(r, record, encoded)
		return
	case format.RecordThrottle:
		r.throttles++
	case format.RecordLost:
		id, count := binary.NativeEndian.Uint64(record.Body), binary.NativeEndian.Uint64(record.Body[8:])
		r.reportedLost += count
		if writer := d.byID[id]; writer != nil {
			writer.reportedLost += count
		}
		if r.ownLoss {
			return
		}
		d.lost.Add(count)
	}
	d.block = append(d.block, encoded...)
}

func (d *drainer) takeSample(r *ring, record format.Record, encoded []byte) {
	if id := SampleID(record); r.last == nil || r.last.ID != id {
		if r.last = d.byID[id]; r.last == nil {
			return
		}
	}
	e := r.last.event
	if e.skipOwn && samplePID(record) == d.ownPID || d.overlapping && r.isRepeat(e, record) {
		return
	}
	// The kernel sets aside the whole size for a stack, however little of it
	// there is. Encoding the sample anew copies only what was filled.
	if e.StackUser > 0 && d.Layout.DecodeSample(record, &d.sample) == nil {
		d.block, _ = d.Layout.AppendSample(d.block, &d.sample)
		return
	}
	d.block = append(d.block, encoded...)
}
