package bpfevent

import (
	"slices"
	"time"

	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"gperf/bpfloader"
	"gperf/format"
	"gperf/internal/capture"
	"gperf/internal/event"
)

var bpfOutput = format.Attr{Type: format.TypeSoftware, Config: format.SoftwareBPFOutput}

func isOutput(e *capture.Event) bool { return e.Type == bpfOutput.Type && e.Config == bpfOutput.Config }

// array is a perf event array and the event that goes in it.
type array struct {
	bpfloader.Binding
	event *capture.Event
}

// addDeclaredOutputs adds the events of -e bpf-output. They are open for every
// task, so that they cover the target's children, which cannot inherit them.
func (r *run) addDeclaredOutputs() error {
	for _, spec := range r.outputs {
		e, err := event.New(spec.Text, bpfOutput, spec)
		if err != nil {
			return err
		}
		r.session.AddCarrier(e)
	}
	return nil
}

// newOutput returns the event for a map that the user left unconfigured.
func (o *loadedObject) newOutput(name string) (*event.Event, error) {
	e, err := event.New(name, bpfOutput, o.spec)
	if err == nil {
		e.Name = name // a name= term is for the plain event
	}
	return e, err
}

func (r *run) addArrays(o *loadedObject) error {
	for _, binding := range o.Bindings {
		i := slices.IndexFunc(r.session.Events, func(e *capture.Event) bool { return e.Name == binding.Event && e.Spec.Index < o.spec.Index })
		if i < 0 {
			return o.attachError(bpfloader.ErrNoEvent, "map:%s.event=%s", binding.Map, binding.Event)
		}
		bound := r.session.Events[i]
		// Other numbers belong to the PMUs in sysfs.
		isCounter := bound.Type != format.TypeSoftware && bound.Type != format.TypeTracepoint && bound.Type != format.TypeBreakpoint
		switch perTask := !isOutput(bound) && !r.session.Target.SystemWide(); {
		case perTask && bound.Has(format.FlagInherit):
			return o.attachError(bpfloader.ErrInherited, "%s", bound.Name)
		case perTask && len(r.session.RunningThreads()) > 1:
			return o.attachError(bpfloader.ErrManyThreads, "%s", bound.Name)
		case !isOutput(bound) && !isCounter:
			return o.attachError(bpfloader.ErrEventType, "%s", bound.Name)
		}
		o.arrays = append(o.arrays, array{binding, bound})
	}
	for _, output := range o.Outputs {
		if output.Ring {
			continue
		}
		e, err := o.newOutput(output.Map)
		if err != nil {
			return err
		}
		o.arrays = append(o.arrays, array{bpfloader.Binding{Map: output.Map}, r.session.AddCarrier(e)})
	}
	for _, each := range o.arrays {
		if earlier := each.event.CountLost; isOutput(each.event) && len(o.Events) > 0 {
			each.event.CountLost = func(refused uint64) uint64 {
				if earlier != nil { // several maps may share the event
					refused = earlier(refused)
				}
				return o.withoutFallbacks(refused)
			}
		}
	}
	return nil
}

// withoutFallbacks returns how many of an output's refused records are lost.
// One that its plain event stands in for is not.
func (o *loadedObject) withoutFallbacks(refused uint64) uint64 {
	replaced := min(refused, o.kernel.Counts().Fallbacks-o.accounted.Fallbacks)
	o.accounted.Fallbacks += replaced
	return refused - replaced
}

func (o *loadedObject) fillArrays() error {
	for _, each := range o.arrays {
		fds := map[int]int{}
		for _, d := range each.event.Descriptors {
			fds[d.CPU] = d.FD
		}
		chosen := fds
		if each.CPUs != nil {
			chosen = map[int]int{}
		}
		for _, run := range each.CPUs {
			for cpu := int(run.First); cpu <= int(run.Last); cpu++ {
				fd, open := fds[cpu]
				if !open {
					return o.attachError(bpfloader.ErrNoCPU, "%s is not open on CPU %d", each.event.Name, cpu)
				}
				chosen[cpu] = fd
			}
		}
		for cpu, fd := range chosen {
			if err := o.kernel.SetOutput(each.Map, cpu, fd); err != nil {
				return err
			}
		}
	}
	return nil
}

// ring turns the records of a BPF ring buffer into bpf-output samples.
type ring struct {
	reader *ringbuf.Reader
	record ringbuf.Record
	event  *capture.Event
	// oversized counts records that are too large for a sample.
	oversized uint64
}

func (r *run) addRings(o *loadedObject) error {
	for _, output := range o.Outputs {
		if !output.Ring {
			continue
		}
		e, err := o.newOutput(output.Map)
		if err != nil {
			return err
		}
		e.CallGraph = event.CallGraph{Mode: event.StacksNone}
		added := &ring{event: r.session.Add(e)}
		if added.reader, err = ringbuf.NewReader(o.kernel.Map(output.Map)); err != nil {
			return &bpfloader.Error{Stage: bpfloader.StageLoad, Object: o.Name, Err: err}
		}
		added.reader.SetDeadline(time.Unix(1, 0)) // never wait
		added.event.Virtual = true
		added.event.CountLost = func(uint64) uint64 {
			// The object's rings share one count, which goes to the first.
			refused := o.kernel.Counts().RingLosses - o.accounted.RingLosses
			o.accounted.RingLosses += refused
			return added.oversized + o.withoutFallbacks(refused)
		}
		r.session.WakeOn(o.kernel.Map(output.Map).FD())
		o.rings = append(o.rings, added)
	}
	return nil
}

func (r *run) drain(dst []byte) []byte {
	for _, o := range r.loaded {
		for _, each := range o.rings {
			dst = r.drainRing(dst, o, each)
		}
	}
	return dst
}

// drainRing takes what the ring holds now, and leaves what comes meanwhile.
func (r *run) drainRing(dst []byte, o *loadedObject, each *ring) []byte {
	// Stamps are in CLOCK_MONOTONIC, which the session may not use.
	var offset uint64
	if r.session.Clock != unix.CLOCK_MONOTONIC {
		var now unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
		offset = r.session.Now() - uint64(now.Nano())
	}
	const headerSize = 8
	sample := format.Sample{Misc: format.ModeUser}
	for left, retried := each.reader.AvailableBytes(), false; left > 0; {
		if err := each.reader.ReadInto(&each.record); err != nil {
			// The reader reports the deadline of an earlier read before it looks again.
			if retried {
				break
			}
			retried = true
			continue
		}
		left -= headerSize + (len(each.record.RawSample)+7)&^7
		payload, stamp, stamped := o.kernel.SplitStamp(each.record.RawSample)
		if !stamped {
			stamp = bpfloader.Stamp{Time: r.session.Now() - offset, PID: -1, TID: -1}
		}
		if start := r.enabledAt.Load(); start == 0 || stamp.Time+offset < start {
			continue
		}
		sample.Origin = format.Origin{
			Event: &each.event.Event.Event, ID: each.event.IDs[0], Time: stamp.Time + offset, PID: stamp.PID, TID: stamp.TID, CPU: stamp.CPU,
		}
		sample.Raw = payload
		var fits bool
		if dst, fits = r.session.Layout.AppendSample(dst, &sample); !fits {
			each.oversized++
		}
	}
	return dst
}
