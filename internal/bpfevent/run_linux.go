package bpfevent

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"gperf/bpfloader"
	"gperf/format"
	"gperf/internal/capture"
	"gperf/internal/event"
	"gperf/internal/taskset"
	"gperf/internal/tracefs"
)

// run is the sources at work in one session.
type run struct {
	*Sources
	session *capture.Session
	// tasks holds the sets that the run has opened, by whether descendants inherit.
	tasks  map[bool]*taskset.Set
	loaded []*loadedObject
	// sampled holds the program of each filtered event.
	sampled map[*capture.Event]*bpfloader.SampleFilter
	guard   *guard
	// guarded counts the probes in the guard's group.
	guarded int
	notes   []string
	// detaching overlaps the kernel's slow removal of probes with the rest of
	// gperf's work.
	detaching errgroup.Group
	// enabledAt is when recording began, or 0 until then.
	enabledAt atomic.Uint64
	// nextID is the tracepoint ID for the next probe. The kernel's own count up
	// from 1, and these down from the top.
	nextID uint16
}

// loadedObject is an object with the session's events that it writes to.
type loadedObject struct {
	*object
	kernel   *bpfloader.Loaded
	carriers map[*bpfloader.Event]*capture.Event
	// arrays holds the events for the object's perf event arrays.
	arrays []array
	rings  []*ring
	// accounted is the part of the kernel's counts that is dealt with: from
	// before the events were enabled, or already set against an output's losses.
	accounted bpfloader.Counts
	// earlyFallbacks came before the events were enabled, and left no record.
	earlyFallbacks uint64
}

// Extension returns the hooks that put the sources in a session.
func (s *Sources) Extension() capture.Extension {
	r := &run{Sources: s, nextID: math.MaxUint16 - 1, tasks: map[bool]*taskset.Set{}, sampled: map[*capture.Event]*bpfloader.SampleFilter{}}
	return capture.Extension{
		Prepare:  func(session *capture.Session) error { return s.explain(r.prepare(session)) },
		Attach:   func(*capture.Session) error { return r.attach() },
		Reattach: r.reattach,
		Enabled:  r.enabled,
		Drain:    r.drain,
		Stop:     r.stop,
		Notes:    r.summarize,
		Close:    r.close,
	}
}

func (r *run) prepare(session *capture.Session) error {
	r.session = session
	if r.sampler != nil && !slices.ContainsFunc(session.Events, isSampled) {
		for _, e := range event.Host().Default() {
			session.Add(e)
		}
	}
	for _, step := range []func() error{r.createProbes, r.addDeclaredOutputs, r.prepareSampled, r.checkObjects, r.loadObjects, r.loadFilters} {
		if err := step(); err != nil {
			return err
		}
	}
	if len(session.Events) == 0 && len(r.objects) > 0 {
		r.options.warn("the programs have no event and no output map, so nothing will be recorded")
		dummy, _ := event.New("dummy", format.Attr{Type: format.TypeSoftware, Config: format.SoftwareDummy}, nil)
		session.Add(dummy)
	}
	return nil
}

func (r *run) checkObjects() error {
	for _, o := range r.objects {
		if err := o.Check(); err != nil {
			return err
		}
	}
	return nil
}

// tasksOf returns the tasks that an object acts for: the caller's, or else the
// session's target, which it starts to follow.
func (r *run) tasksOf(o *object) (*taskset.Set, error) {
	if r.options.Tasks != nil {
		return r.options.Tasks(), nil
	}
	if r.tasks[o.inherit] == nil {
		tasks, err := taskset.OpenTarget(r.session, taskset.Spec{NoInherit: !o.inherit, Types: r.types})
		if err != nil {
			return nil, err
		}
		r.tasks[o.inherit] = tasks
	}
	return r.tasks[o.inherit], nil
}

func (r *run) loadObjects() error {
	for _, o := range r.objects {
		tasks, err := r.tasksOf(o)
		if err != nil {
			return err
		}
		loaded := &loadedObject{object: o, carriers: map[*bpfloader.Event]*capture.Event{}}
		for _, e := range o.Events {
			if err := r.addCarrier(loaded, e); err != nil {
				return err
			}
		}
		if err := r.addArrays(loaded); err != nil {
			return err
		}
		if loaded.kernel, err = o.Load(bpfloader.Options{Gate: tasks.Check, Types: r.types, OpenProbe: r.openProbe}); err != nil {
			return err
		}
		r.loaded = append(r.loaded, loaded)
		if err := r.addRings(loaded); err != nil {
			return err
		}
	}
	return nil
}

// addCarrier adds an event that the recording calls a tracepoint, and whose
// records the program's wrapper writes. Rich outputs have rings of their own,
// so they cannot take its room.
func (r *run) addCarrier(o *loadedObject, e *bpfloader.Event) error {
	if len(e.Sites) > 0 {
		e.ID, r.nextID = r.nextID, r.nextID-1
	}
	plain, err := event.FromTracepoint(tracefs.Tracepoint{System: e.Group, Name: e.Name, ID: uint64(e.ID), Format: e.Format()}, o.spec)
	if err != nil {
		return err
	}
	carrier := r.session.Add(plain)
	carrier.CPUWide, carrier.Carrier = true, true
	if carrier.Has(format.FlagFreq) { // a program sees every hit
		carrier.Period, carrier.Flags = 1, carrier.Flags&^format.FlagFreq
	}
	// The kernel would write 0 as the period of each sample.
	carrier.SampleType &^= format.SamplePeriod
	carrier.Period = min(carrier.Period, math.MaxUint32)
	e.Period, o.carriers[e] = uint32(carrier.Period), carrier
	return nil
}

func (r *run) attach() error {
	if err := r.connect(func(*capture.Event, int) bool { return true }); err != nil {
		return err
	}
	for _, o := range r.loaded {
		if err := o.kernel.Attach(r.skip); err != nil {
			return err
		}
	}
	return nil
}

// reattach connects the events of a CPU that has come back online. Those of
// tasks were not opened again.
func (r *run) reattach(online int) error {
	return r.connect(func(e *capture.Event, cpu int) bool { return e.CPUWide && cpu == online })
}

// connect puts the events' descriptors in the objects' maps, which may be done
// again, and gives the fresh ones their filters, which may not.
func (r *run) connect(fresh func(e *capture.Event, cpu int) bool) error {
	for e, program := range r.sampled {
		for _, d := range e.Descriptors {
			if !fresh(e, d.CPU) {
				continue
			}
			if err := program.Attach(d.FD); err != nil {
				return fmt.Errorf("%s: %w", e.Name, err)
			}
		}
	}
	for _, o := range r.loaded {
		for e, carrier := range o.carriers {
			for _, d := range carrier.Descriptors {
				if err := o.kernel.SetCarrier(e, d.CPU, d.FD); err != nil {
					return err
				}
			}
		}
		if err := o.fillArrays(); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) skip(refusal error) { r.options.warn("skipping " + refusal.Error()) }

func (r *run) enabled() {
	for _, o := range r.loaded {
		o.accounted = o.kernel.Counts()
		o.earlyFallbacks = o.accounted.Fallbacks
	}
	r.enabledAt.Store(r.session.Now())
}

func (r *run) stop() {
	for _, o := range r.loaded {
		misses := o.kernel.Misses()
		r.detaching.Go(o.kernel.Detach)
		for _, program := range o.Programs {
			if missed := misses[program]; missed > 0 {
				r.notef("%s: the kernel skipped %d hits of %s, in any task, while other probes or BPF programs were at work", o.Name, missed, program.Name)
			}
		}
	}
	for _, tasks := range r.tasks {
		if missed := tasks.Missed(); missed > 0 {
			r.notef("the kernel hid %d forks or execs from BPF, so programs may have missed some tasks", missed)
		}
		// The programs keep the table that they read.
		r.detaching.Go(tasks.Close)
	}
	clear(r.tasks)
}

func (r *run) summarize() []string {
	for _, o := range r.loaded {
		if fallbacks := o.kernel.Counts().Fallbacks - o.earlyFallbacks; fallbacks > 0 {
			r.notef("%s: %d fallback events, kept plain because their output had no room; a larger -m or ring buffer makes more", o.Name, fallbacks)
		}
	}
	return r.notes
}

func (r *run) notef(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

func (r *run) close() error {
	errs := []error{r.detaching.Wait()}
	for _, program := range r.sampled {
		errs = append(errs, program.Close())
	}
	for _, o := range r.loaded {
		for _, each := range o.rings {
			errs = append(errs, each.reader.Close())
		}
		errs = append(errs, o.kernel.Close())
	}
	for _, tasks := range r.tasks {
		errs = append(errs, tasks.Close())
	}
	if r.guard != nil {
		errs = append(errs, r.guard.close())
	}
	return errors.Join(errs...)
}
