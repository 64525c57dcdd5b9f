package capture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"gperf/format"
)

// A CPU that goes offline ends its CPU-wide events for good. Rings and the
// events of tasks survive. When it returns, each ended event is opened again
// under the old descriptor, and its records get the old ID, since a recording
// lists its IDs before its first record.

// followHotplug reopens the events of the CPUs that have come back. It runs
// between rounds.
func (l *drainLoop) followHotplug() {
	if time.Since(l.devicesSeen) < roundInterval {
		return
	}
	l.devicesSeen = time.Now()
	// Asking a CPU interrupts it, so that waits until some device has changed.
	changes, _ := os.ReadFile("/sys/kernel/uevent_seqnum")
	if bytes.Equal(changes, l.deviceChanges) {
		return
	}
	l.deviceChanges = changes
	online, _, _ := new(Target).selectCPUs()
	for _, cpu := range l.endedCPUs(online) {
		err := l.reopen(cpu)
		if l.reopened[cpu] = err == nil; err != nil {
			l.config.Logf("CPU %d is back, but cannot be sampled: %v", cpu, err)
		}
	}
}

func (s *Session) reopen(cpu int) error {
	events := slices.DeleteFunc(slices.Concat(s.Events, s.watchers), func(e *Event) bool { return !e.CPUWide })
	if slices.ContainsFunc(events, func(e *Event) bool { return e.Samples(format.SampleRead) }) {
		return errors.New("the counters that its samples read would start again from zero")
	}
	if slices.ContainsFunc(s.config.Extensions, func(x Extension) bool { return x.Attach != nil && x.Reattach == nil }) {
		return errors.New("its BPF programs cannot be attached again")
	}
	var renewed []*Descriptor
	for _, e := range events {
		for _, d := range e.Descriptors {
			if d.CPU != cpu {
				continue
			}
			if err := s.renew(d); err != nil {
				return err
			}
			renewed = append(renewed, d)
		}
	}
	for _, extension := range s.config.Extensions {
		if extension.Reattach != nil {
			if err := extension.Reattach(cpu); err != nil {
				return err
			}
		}
	}
	for _, d := range renewed {
		if d.event.leader == nil && (d.event.watcher || s.sampling.Load()) {
			_ = unix.IoctlSetInt(d.FD, unix.PERF_EVENT_IOC_ENABLE, 0)
		}
	}
	return nil
}

// renew puts a new, disabled event in the place of d's.
func (s *Session) renew(d *Descriptor) error {
	fd, err := s.openOn(d.event, d.TID, d.CPU)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	id, err := d.event.connect(fd, d.CPU)
	if err != nil {
		return err
	}
	refused := d.refused()
	if err := unix.Dup3(fd, d.FD, unix.O_CLOEXEC); err != nil {
		return err
	}
	d.kernelID, d.refusedEarlier = id, refused
	s.byID[id], d.event.rings[d.CPU].renewed = d, true
	return nil
}

// withFirstIDs returns a copy of a record, with the IDs that the recording
// knows. It stays valid until the next call.
func (d *drainer) withFirstIDs(encoded []byte) []byte {
	d.renamed = append(d.renamed[:0], encoded...)
	record, _, _ := format.Split(d.renamed)
	restore := func(offsets ...int) {
		for _, at := range offsets {
			if writer := d.byID[binary.NativeEndian.Uint64(record.Body[at:])]; writer != nil {
				binary.NativeEndian.PutUint64(record.Body[at:], writer.ID)
			}
		}
	}
	switch trailer := len(record.Body) - 8; record.Type {
	case format.RecordSample:
		restore(idOffset)
	case format.RecordLost:
		restore(0, trailer)
	case format.RecordThrottle, format.RecordUnthrottle:
		restore(8, 16, trailer)
	default:
		restore(trailer)
	}
	return d.renamed
}

// hotplugGaps returns the CPUs that lack samples because of hotplug: for the
// rest of the run, or only until they were reopened. The events must still be
// enabled.
func (l *drainLoop) hotplugGaps() (lasting, brief []int) {
	online, _, _ := l.Target.selectCPUs()
	lasting = slices.DeleteFunc(online, func(cpu int) bool { return l.Target.CPUs != "" || slices.Contains(l.online, cpu) })
	if !slices.ContainsFunc(l.Events, func(e *Event) bool { return e.CPUWide && !e.Virtual }) {
		return lasting, nil
	}
	ended := l.endedCPUs(l.CPUs)
	for _, cpu := range l.CPUs {
		switch succeeded, tried := l.reopened[cpu]; {
		case slices.Contains(ended, cpu), tried && !succeeded:
			lasting = append(lasting, cpu)
		case tried:
			brief = append(brief, cpu)
		}
	}
	slices.Sort(lasting)
	return lasting, brief
}

// endedCPUs returns those of cpus on which the time that the watcher of code
// has been enabled no longer grows. It tries often enough to outlast a step of
// a coarse clock.
func (s *Session) endedCPUs(cpus []int) (ended []int) {
	read := func(d *Descriptor) (reading [32]byte) {
		_, _ = unix.Read(d.FD, reading[:])
		return reading
	}
	still := map[*Descriptor][32]byte{}
	for _, watcher := range s.watchers {
		for _, d := range watcher.Descriptors {
			if watcher.CPUWide && watcher.Has(format.FlagKsymbol) && slices.Contains(cpus, d.CPU) {
				still[d] = read(d)
			}
		}
	}
	for try := 0; try < 20 && len(still) > 0; try++ {
		time.Sleep(time.Duration(min(try, 1)) * time.Millisecond)
		for d, first := range still {
			if read(d) != first {
				delete(still, d)
			}
		}
	}
	for d := range still {
		ended = append(ended, d.CPU)
	}
	return ended
}
