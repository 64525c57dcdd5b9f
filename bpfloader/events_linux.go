package bpfloader

import (
	"errors"
	"reflect"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"gperf/probe"
)

// variants groups an event's sites by the code that they need.
func variants(event *Event) [][]probe.Site {
	var groups [][]probe.Site
	for _, site := range event.Sites {
		i := slices.IndexFunc(groups, func(group []probe.Site) bool {
			return reflect.DeepEqual(group[0].Fetches, site.Fetches) && (site.Path == "" || !site.Return)
		})
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], site)
	}
	if groups == nil {
		return [][]probe.Site{nil}
	}
	return groups
}

func (l *Loaded) loadEvents() error {
	for i, event := range l.Events {
		groups := variants(event)
		carrier, err := l.newMap("gperf_carrier", ebpf.PerfEventArray, 4, 0)
		if err != nil {
			return err
		}
		// A program array holds programs of one type only.
		emitters, err := l.newMap("gperf_emitters", ebpf.ProgramArray, 4, len(groups))
		if err != nil {
			return err
		}
		l.carriers[event] = carrier
		for slot, sites := range groups {
			emitter, err := l.loadEmitter(event, sites)
			if err != nil {
				return err
			}
			if err := emitters.Put(uint32(slot), emitter); err != nil {
				return l.loadError(event.Program, err, nil)
			}
			wrapper := eventWrapper{
				event: event, gate: l.options.Gate, counters: l.counters.FD(), emitters: emitters.FD(), slot: slot,
				periodCounter: periodCounters + 8*i, hasRings: l.hasRings(),
			}
			if err := l.loadWrapper(wrapper, sites); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Loaded) loadEmitter(event *Event, sites []probe.Site) (*ebpf.Program, error) {
	var emitter *code
	if carrier := l.carriers[event].FD(); len(sites) > 0 {
		emitter = probeEmitter(event, sites[0], carrier)
	} else {
		record, err := newTracepointRecord(event)
		if err != nil {
			return nil, l.fail(StageProbe, event.Program, err, "")
		}
		var buffer int
		if !record.onStack() {
			created, err := l.newMap("gperf_record", ebpf.PerCPUArray, maxTracepointRecord, 1)
			if err != nil {
				return nil, err
			}
			buffer = created.FD()
		}
		emitter = tracepointEmitter(event, record, carrier, buffer)
	}
	name := event.Program.Name + "_record"
	spec := &ebpf.ProgramSpec{Name: name, Instructions: emitter.function(name), License: emitterLicense}
	spec.Type, _ = event.Program.Kind.programType()
	return l.load(event.Program, spec)
}

func (l *Loaded) loadWrapper(wrapper eventWrapper, sites []probe.Site) error {
	program := wrapper.event.Program
	body := l.body(program)
	if len(sites) > 0 && program.Probe.Provider == "" {
		wrapper.fetches = sites[0].Fetches
	}
	if table := l.spec.Maps[markerMap]; program.Probe.Provider != "" && table != nil {
		if err := l.Map(markerMap).Put(l.markers, encodeMarker(table.Value, sites[0])); err != nil {
			return l.fail(StageLoad, program, err, "describing the marker's arguments")
		}
		redirect(body, asm.FnGetAttachCookie, asm.Mov.Imm(asm.R0, int32(l.markers)))
		l.markers++
	}
	loaded, err := l.loadProgram(program, wrapper.wrap(body))
	if errors.Is(err, errStackShared) {
		loaded, err = l.loadRelayed(wrapper, body)
	}
	l.hooks = append(l.hooks, &hook{program: program, wrapper: loaded, event: wrapper.event, sites: sites})
	return err
}

// loadRelayed loads a program by itself, and a wrapper that reaches it by a tail call.
func (l *Loaded) loadRelayed(wrapper eventWrapper, body asm.Instructions) (*ebpf.Program, error) {
	program := wrapper.event.Program
	alone, err := l.loadProgram(program, withPrologue(body, wrapper.fetches))
	if err != nil {
		return nil, err
	}
	array, err := l.newMap("gperf_relay", ebpf.ProgramArray, 4, 1)
	if err != nil {
		return nil, err
	}
	if err := array.Put(uint32(0), alone); err != nil {
		return nil, l.loadError(program, err, nil)
	}
	wrapper.fetches = nil
	return l.loadProgram(program, wrapper.wrap(relay(program, array.FD())))
}
