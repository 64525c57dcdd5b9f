package bpfloader

import (
	"errors"
	"io"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"gperf/probe"
)

// Options adjusts [Plan.Load]. The zero value runs programs for every task.
type Options struct {
	Gate Gate
	// Types shares the kernel's BTF, which CO-RE and fentry need, between loads.
	Types *btf.Cache
	// OpenProbe creates a probe. The default is [probe.Site.Open].
	OpenProbe func(probe.Site) (*os.File, error)
}

// Loaded is an object in the kernel. Nothing runs until [Loaded.Attach].
type Loaded struct {
	*Plan

	options Options
	maps    *ebpf.Collection
	// counters is shared by the generated code; see fallbackCounter.
	counters    *ebpf.Map
	carriers    map[*Event]*ebpf.Map
	hooks       []*hook
	attachments []attachment
	// stamps is set if records of ring buffers end in a Stamp.
	stamps bool
	// markers counts the entries in markerMap.
	markers uint32
	// owned holds the maps and programs that are not the object's own.
	owned []io.Closer
}

// hook is a wrapper and the places where it runs.
type hook struct {
	program *Program
	wrapper *ebpf.Program
	// event is nil for the kinds of program that have none.
	event *Event
	sites []probe.Site
}

// Load creates the object's maps and has the kernel verify its programs. On
// failure nothing is left.
func (p *Plan) Load(options Options) (*Loaded, error) {
	if err := p.Check(); err != nil {
		return nil, err
	}
	if options.Types == nil {
		options.Types = btf.NewCache()
	}
	if options.OpenProbe == nil {
		options.OpenProbe = probe.Site.Open
	}
	l := &Loaded{Plan: p, options: options, carriers: map[*Event]*ebpf.Map{}}
	for _, step := range []func() error{l.loadMaps, l.applySettings, l.loadEvents, l.loadHooks} {
		if err := step(); err != nil {
			return nil, errors.Join(err, l.Close())
		}
	}
	return l, nil
}

// Check reports, sooner and more plainly than loading would, what this kernel
// or this process's privileges lack.
func (p *Plan) Check() error {
	for _, event := range p.Events {
		if len(event.Sites) > 0 {
			if err := event.Sites[0].Supported(); err != nil {
				return p.fail(StageProbe, event.Program, err, "")
			}
		}
	}
	if err := CheckPrivilege(); err != nil {
		return p.own(err)
	}
	for _, event := range p.Events {
		if event.unreadable != nil {
			return p.fail(StageProbe, event.Program, event.unreadable, "")
		}
	}
	return nil
}

func (l *Loaded) loadMaps() (err error) {
	spec := &ebpf.CollectionSpec{Maps: map[string]*ebpf.MapSpec{}, Variables: l.spec.Variables, Types: l.spec.Types, ByteOrder: l.spec.ByteOrder}
	for name, m := range l.spec.Maps {
		m = m.Copy()
		switch m.Type {
		case ebpf.ProgramArray:
			m.Contents = nil // see applySettings
		case ebpf.PerfEventArray:
			m.MaxEntries = 0 // one for each CPU here, whatever machine compiled it
		}
		spec.Maps[name] = m
	}
	if l.maps, err = ebpf.NewCollectionWithOptions(spec, ebpf.CollectionOptions{Cache: l.options.Types}); err != nil {
		return l.loadError(nil, err, nil)
	}
	// Records of both forms in one ring could not be told apart.
	l.stamps = !slices.ContainsFunc(l.Programs, func(p *Program) bool { return !canStamp(p) })
	l.counters, err = l.newMap("gperf_counters", ebpf.Array, periodCounters+8*len(l.Events), 1)
	return err
}

func (p *Plan) hasRings() bool {
	return slices.ContainsFunc(p.Outputs, func(o Output) bool { return o.Ring })
}

func (l *Loaded) newMap(name string, kind ebpf.MapType, valueSize, entries int) (*ebpf.Map, error) {
	m, err := ebpf.NewMap(&ebpf.MapSpec{Name: name, Type: kind, KeySize: 4, ValueSize: uint32(valueSize), MaxEntries: uint32(entries)})
	if err != nil {
		return nil, l.loadError(nil, err, nil)
	}
	l.owned = append(l.owned, m)
	return m, nil
}

// applySettings fills arrays, and loads the programs that program arrays hold.
// A tail call's result goes to the caller's wrapper, so these need none.
func (l *Loaded) applySettings() error {
	targets := map[*Program]*ebpf.Program{}
	for _, program := range l.Programs {
		if program.Detached || slices.ContainsFunc(l.tailCalls(), func(s setting) bool { return s.program == program }) {
			var err error
			if targets[program], err = l.loadProgram(program, l.body(program)); err != nil {
				return err
			}
		}
	}
	numbers := slices.DeleteFunc(slices.Clone(l.settings), func(s setting) bool { return s.program != nil })
	for _, set := range slices.Concat(numbers, l.tailCalls()) {
		var value any = set.number
		if set.program != nil {
			value = targets[set.program]
		}
		for _, run := range set.indices {
			for index := run.First; index <= run.Last; index++ {
				if err := l.Map(set.mapName).Put(index, value); err != nil {
					return l.fail(StageLoad, nil, err, "setting %s[%d]", set.mapName, index)
				}
			}
		}
	}
	return nil
}

// Map returns one of the object's maps, or nil. It belongs to l.
func (l *Loaded) Map(name string) *ebpf.Map { return l.maps.Maps[name] }

// body returns a program's instructions, ready for generated code to go around them.
func (l *Loaded) body(program *Program) asm.Instructions {
	return redirectRings(program.body(), l.counters.FD(), l.stamps)
}

// loadProgram loads a program's instructions, with any generated ones.
func (l *Loaded) loadProgram(program *Program, body asm.Instructions) (*ebpf.Program, error) {
	for i := range body {
		if name := body[i].Reference(); body[i].IsLoadFromMap() && l.Map(name) != nil {
			if err := body[i].AssociateMap(l.Map(name)); err != nil {
				return nil, l.loadError(program, err, nil)
			}
			body[i] = body[i].WithReference("")
		}
	}
	spec := &ebpf.ProgramSpec{Name: program.Name, Instructions: body, License: program.spec.License}
	if spec.Type, spec.AttachType = program.Kind.programType(); spec.Type == ebpf.Tracing {
		spec.AttachTo = program.Target
		if function := l.functions[program]; function != "" {
			spec.AttachTo = function
		}
	}
	return l.load(program, spec)
}

func (l *Loaded) load(program *Program, spec *ebpf.ProgramSpec) (*ebpf.Program, error) {
	// Only a collection takes the cache of BTF.
	collection, err := ebpf.NewCollectionWithOptions(&ebpf.CollectionSpec{Programs: map[string]*ebpf.ProgramSpec{spec.Name: spec}},
		ebpf.CollectionOptions{Cache: l.options.Types})
	if err != nil {
		return nil, l.loadError(program, err, spec.Instructions)
	}
	loaded := collection.Programs[spec.Name]
	l.owned = append(l.owned, loaded)
	return loaded, nil
}

// loadHooks loads the programs that have no event.
func (l *Loaded) loadHooks() error {
	for _, program := range l.Programs {
		if program.Detached || program.Kind == Probe || program.Kind == Tracepoint || program.Kind == Sampler {
			continue
		}
		loaded, err := l.loadProgram(program, gated(l.body(program), l.options.Gate))
		if err != nil {
			return err
		}
		l.hooks = append(l.hooks, &hook{program: program, wrapper: loaded})
	}
	return nil
}
