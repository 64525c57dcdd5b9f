// Package bpfloader runs BPF objects whose section names say where their
// programs attach, in the style of perf's old loader or of libbpf.
//
// [Open] reads an [Object], and [Object.Configure] sets its maps and variables.
// [Object.Plan] finds every site; nothing up to there needs privilege.
// [Plan.Load] puts the programs in the kernel, and [Loaded.Attach] starts them.
//
// The kernel lets a program's verdict hide an event from every tracer on the
// machine, and looks only at its lowest bit. So the verdict never reaches the
// kernel. Generated code calls the program and, for any result but zero,
// writes the event's record to a bpf-output perf event that the caller
// supplies with [Loaded.SetCarrier]. Probes have no name in the kernel and end
// with the process.
//
// Every error is an [*Error], which wraps a [Code], a probe.Error, an
// ebpf.VerifierError or the system's error.
package bpfloader

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/cilium/ebpf"

	"gperf/internal/objfile"
)

// MaxObjectSize bounds an object file. Large ones have a few megabytes.
const MaxObjectSize = 256 << 20

// Object is a parsed BPF object file.
type Object struct {
	// Name is the file's path, for messages.
	Name string
	// Programs are in the order of their names.
	Programs []*Program
	// Bindings are the map:M.event terms, which the caller carries out.
	Bindings []Binding
	// Warnings tell of what was accepted but is probably not meant.
	Warnings []string

	spec     *ebpf.CollectionSpec
	settings []setting
}

// Program is one entry point of an object.
type Program struct {
	Name string
	Section

	spec *ebpf.ProgramSpec
}

// Map describes one of an object's maps.
type Map struct {
	Name                           string
	Type                           ebpf.MapType
	KeySize, ValueSize, MaxEntries uint32
}

// Open reads the object file at path.
func Open(path string) (*Object, error) {
	file, info, err := objfile.OpenRegular(path)
	if err != nil {
		return nil, &Error{Stage: StageOpen, Object: path, Err: err}
	}
	defer file.Close()
	if info.Size() > MaxObjectSize {
		return nil, &Error{Stage: StageOpen, Object: path, Err: ErrNotObject, Detail: "it is larger than 256 MiB"}
	}
	data, err := io.ReadAll(io.LimitReader(file, MaxObjectSize))
	if err != nil {
		return nil, &Error{Stage: StageOpen, Object: path, Err: err}
	}
	return Parse(path, data)
}

// Parse reads an object from memory. Messages call it name.
func Parse(name string, data []byte) (*Object, error) {
	o := &Object{Name: name}
	sectionNames, err := o.decode(data)
	if err != nil {
		return nil, err
	}
	for _, m := range o.spec.Maps {
		// perf's header adds two words to the old map definition. Pins would
		// outlive the run.
		m.Extra, m.Pinning = nil, ebpf.PinNone
	}
	for _, programName := range slices.Sorted(maps.Keys(o.spec.Programs)) {
		spec := o.spec.Programs[programName]
		text := cmp.Or(sectionNames[spec.SectionName], spec.SectionName)
		section, err := ParseSection(text, func(warning string) { o.warn("section %q: %s", text, warning) })
		if err != nil {
			return nil, o.own(err)
		}
		if section.Kind != Unloaded {
			o.Programs = append(o.Programs, &Program{Name: programName, Section: section, spec: spec})
		}
	}
	return o, nil
}

// decode fills in the spec, and returns the true names of renamed sections.
func (o *Object) decode(data []byte) (sectionNames map[string]string, err error) {
	defer func() {
		if fault := recover(); fault != nil { // the ELF libraries trust their input
			err = o.fail(StageOpen, nil, ErrDamaged, "%v", fault)
		}
	}()
	image, err := o.adapt(data)
	if err != nil {
		return nil, err
	}
	if o.spec, err = ebpf.LoadCollectionSpecFromReader(bytes.NewReader(image.data)); err != nil {
		return nil, o.fail(StageOpen, nil, ErrDamaged, "%v", err)
	}
	resolveFeatureExterns(o.spec)
	image.makeHiddenStatic(o.spec)
	return image.sectionNames, nil
}

// Maps lists the object's maps by name, those that hold global data included.
func (o *Object) Maps() []Map {
	var list []Map
	for _, name := range slices.Sorted(maps.Keys(o.spec.Maps)) {
		if m := o.spec.Maps[name]; name != featureMap {
			list = append(list, Map{name, m.Type, m.KeySize, m.ValueSize, m.MaxEntries})
		}
	}
	return list
}

func (o *Object) warn(format string, args ...any) {
	o.Warnings = append(o.Warnings, o.Name+": "+fmt.Sprintf(format, args...))
}
