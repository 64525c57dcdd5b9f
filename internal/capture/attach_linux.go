package capture

import (
	"cmp"
	"encoding/binary"
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"gperf/format"
)

// attach opens the events on every thread of the target.
//
// A thread that starts meanwhile inherits all, some or none of the events,
// depending on how far its parent had got, and the kernel does not say which.
// So it gets them all again, and the rings drop what then comes twice. That
// goes on until every new thread is the child of one that was attached.
func (s *Session) attach(events []*Event) error {
	const maxPasses = 100
	seen := map[int]bool{}
	var skipped error
	for pass, settled := 0, false; pass < maxPasses && !settled; pass++ {
		fresh := slices.DeleteFunc(s.RunningThreads(), func(thread Thread) bool { return seen[thread.TID] })
		// The youngest are the likeliest to be about to start another.
		for _, thread := range slices.Backward(fresh) {
			if seen[thread.TID] { // named by both -p and -t
				continue
			}
			seen[thread.TID] = true
			s.overlapping = s.overlapping || pass > 0
			switch err := s.attachTo(events, thread.TID); {
			case errors.Is(err, unix.ESRCH):
			case errors.Is(err, os.ErrPermission) && s.Target.User != "":
				skipped = err // such as a set-uid program
			case err != nil:
				return err
			}
		}
		born := s.births()
		settled = !slices.ContainsFunc(fresh, func(thread Thread) bool { return !born[thread.TID] })
	}
	if len(s.tracker.Descriptors) == 0 {
		return cmp.Or(skipped, errors.New("none of the target's tasks is running"))
	}
	return nil
}

// attachTo opens the events on one thread, and from then on watches its forks.
func (s *Session) attachTo(events []*Event, tid int) error {
	before := len(s.tracker.Descriptors)
	err := s.openAll(events, tid)
	for _, d := range s.tracker.Descriptors[before:] {
		_ = unix.IoctlSetInt(d.FD, unix.PERF_EVENT_IOC_ENABLE, 0)
	}
	return err
}

// births returns the tasks that attached threads have started. It leaves their
// records in the rings.
func (s *Session) births() map[int]bool {
	const tidOffset = format.HeaderSize + 8
	born := map[int]bool{}
	for _, r := range s.sideRings {
		peek := *r
		peek.begin()
		for encoded := peek.next(); encoded != nil; encoded = peek.next() {
			if record, _, _ := format.Split(encoded); record.Type == format.RecordFork {
				born[int(binary.NativeEndian.Uint32(encoded[tidOffset:]))] = true
			}
		}
	}
	return born
}

type sourceKey struct {
	event *Event
	tid   int32
}

// source is the descriptor through which a task's samples count.
type source struct{ id, lastSeen uint64 }

// isRepeat reports whether a sample comes from a task's second copy of an
// event. The first copy to speak counts, until it falls silent for so long that
// the thread's ID may have passed to another.
func (r *ring) isRepeat(e *Event, sample format.Record) bool {
	const forgetAfter, maxSources = 1e9, 1 << 16
	key, this := sourceKey{e, sampleTID(sample)}, source{SampleID(sample), SampleTime(sample)}
	first, known := r.sources[key]
	if known && first.id != this.id && this.lastSeen < first.lastSeen+forgetAfter {
		return true
	}
	if r.sources == nil || !known && len(r.sources) >= maxSources {
		r.sources = map[sourceKey]source{}
	}
	r.sources[key] = this
	return false
}
