// Package bpfevent adds to a capture session the events that need a probe or
// a BPF program: objects, C files, kprobe: and uprobe: events, bpf-output, and
// filters on sampled events.
package bpfevent

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/cilium/ebpf/btf"
	"github.com/spf13/pflag"

	"gperf/bpfloader"
	"gperf/format"
	"gperf/internal/event"
	"gperf/internal/taskset"
	"gperf/internal/text"
	"gperf/probe"
)

// Options holds the flags that concern BPF and probes.
type Options struct {
	ClangPath  string
	ClangFlags []string
	Vmlinux    string

	// Verbose prints the verifier's whole log when it rejects a program.
	Verbose bool
	// Warnings gets whole lines. It may be nil.
	Warnings io.Writer
	// NoInherit keeps programs from acting for the descendants of the target.
	NoInherit bool
	// Tasks, if set, returns the tasks that programs act for. It is called in
	// the extension's Prepare. By default they are the session's target.
	Tasks func() *taskset.Set
}

// AddFlags registers --clang-path, --clang-opt and --vmlinux.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.ClangPath, "clang-path", "", "compile -e FILE.c with this `PROGRAM` (default clang)")
	flags.StringArrayVar(&o.ClangFlags, "clang-opt", nil, "pass these `FLAGS` to clang")
	flags.StringVar(&o.Vmlinux, "vmlinux", "", "find kernel lines and variables for probes in this `FILE` (default: the debug package's)")
}

func (o *Options) warn(message string) {
	if o.Warnings != nil {
		for line := range strings.Lines(message) {
			fmt.Fprintf(o.Warnings, "gperf: %s\n", text.Safe(strings.TrimSuffix(line, "\n")))
		}
	}
}

// Sources is the plan for every event that is not the kernel's own.
type Sources struct {
	options Options
	types   *btf.Cache
	objects []*object
	probes  []*plainProbe
	// outputs are the bpf-output events that the user declared.
	outputs []*event.Spec
	filters map[*event.Spec]*bpfloader.Filter
	// sampler is the object with a perf_event program, if one has.
	sampler *object
}

// object is one BPF object on the command line.
type object struct {
	*bpfloader.Plan
	spec *event.Spec
	// inherit is whether its programs act for the descendants of the target.
	inherit bool
}

// New compiles, reads and plans what the specs name. It needs no privilege,
// and changes nothing in the kernel.
func New(specs []*event.Spec, options Options) (*Sources, error) {
	s := &Sources{options: options, types: btf.NewCache(), filters: map[*event.Spec]*bpfloader.Filter{}}
	resolver := &probe.Resolver{Vmlinux: options.Vmlinux, Types: s.types, Warn: options.warn}
	defer resolver.Close()
	for _, spec := range specs {
		var err error
		switch spec.Kind {
		case event.BPFObject, event.BPFSource:
			err = s.addObject(spec, resolver)
		case event.Kprobe, event.Uprobe:
			err = s.addProbe(spec, resolver)
		case event.BPFOutput:
			s.outputs = append(s.outputs, spec)
		}
		if err == nil {
			err = s.addFilter(spec)
		}
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Sources) addFilter(spec *event.Spec) (err error) {
	switch {
	case spec.Filter == "", spec.Kind == event.Tracepoint, spec.Kind == event.Kprobe, spec.Kind == event.Uprobe:
	case !spec.Builtin():
		err = spec.Errorf("--filter cannot follow a BPF object or its output: filter in the program, or put --filter after a sampled event")
	default:
		if s.filters[spec], err = bpfloader.ParseFilter(spec.Filter); err != nil {
			err = spec.Errorf("%w", err)
		}
	}
	return err
}

func (s *Sources) addObject(spec *event.Spec, resolver *probe.Resolver) error {
	opened, err := s.open(spec)
	if err != nil {
		return err
	}
	// Ordinary terms are checked even if the object has no event of its own.
	trial, err := event.New(spec.Text, bpfOutput, spec)
	if err != nil {
		return err
	}
	(&event.Sampling{NoInherit: s.options.NoInherit}).Apply(trial)
	inherit := trial.Has(format.FlagInherit)
	if s.options.Tasks != nil && inherit == s.options.NoInherit {
		return spec.Errorf("here an object follows the same tasks as the rest of the run: use --no-inherit instead of a term")
	}
	for _, term := range spec.Terms {
		if term.IsBPF() {
			if err := opened.Configure(term.Name, term.Value); err != nil {
				return spec.TermErrorf(term, "%w", err)
			}
		}
	}
	plan, err := opened.Plan(resolver)
	if err != nil {
		return err
	}
	for _, warning := range opened.Warnings {
		s.options.warn(warning)
	}
	added := &object{plan, spec, inherit}
	if plan.Sampler != nil && s.sampler != nil {
		return added.attachError(bpfloader.ErrManySamplers, "%s has one too", s.sampler.Name)
	}
	if plan.Sampler != nil {
		s.sampler = added
	}
	s.objects = append(s.objects, added)
	return nil
}

func (o *object) attachError(code bpfloader.Code, format string, args ...any) error {
	return &bpfloader.Error{Stage: bpfloader.StageAttach, Object: o.Name, Err: code, Detail: fmt.Sprintf(format, args...)}
}

// explain prints the verifier's log, if err has one and the user wants it.
func (s *Sources) explain(err error) error {
	if failure, found := errors.AsType[*bpfloader.Error](err); found && s.options.Verbose && s.options.Warnings != nil {
		for _, line := range failure.Log {
			fmt.Fprintln(s.options.Warnings, text.Safe(strings.ReplaceAll(line, "\t", " ")))
		}
	}
	return err
}
