// Package bpfevent adds to a capture session the events that need a probe or
// a BPF program: objects, C files, kprobe: and uprobe: events, bpf-output, and
// filters on sampled events.
package bpfevent

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/features"
	"github.com/spf13/pflag"

	"gperf/bpfloader"
	"gperf/internal/bpfcc"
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
	if _, err := event.New(spec.Text, bpfOutput, spec); err != nil {
		return err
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
	added := &object{plan, spec}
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

func (s *Sources) open(spec *event.Spec) (*bpfloader.Object, error) {
	if spec.Kind == event.BPFObject {
		return bpfloader.Open(spec.Name)
	}
	compiler := bpfcc.Compiler{Path: s.options.ClangPath}
	for _, flags := range s.options.ClangFlags {
		compiler.Flags = append(compiler.Flags, splitFlags(flags)...)
	}
	// Neither value matters to most programs, so neither can fail the run.
	compiler.CPUs, _ = ebpf.PossibleCPU()
	compiler.KernelVersion, _ = features.LinuxVersionCode()
	compiled, warnings, err := compiler.Compile(spec.Name)
	if err != nil {
		return nil, err
	}
	s.options.warn(warnings)
	return bpfloader.Parse(spec.Name, compiled)
}

// splitFlags splits a --clang-opt where a flag starts, so that perf's
// "-DA -DB" works and so does a path with spaces.
func splitFlags(flags string) []string {
	var words []string
	for part := range strings.SplitSeq(" "+strings.TrimSpace(flags), " -") {
		if part = strings.TrimSpace(part); words != nil || strings.HasPrefix(strings.TrimSpace(flags), "-") {
			part = "-" + part
		}
		flag, operand, separate := strings.Cut(part, " ")
		switch {
		case part == "-" || part == "":
		case separate && !strings.ContainsAny(flag, "/=."):
			words = append(words, flag, strings.TrimSpace(operand))
		default:
			words = append(words, part)
		}
	}
	return words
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

// Describe prints the plan: the kernel's own events, which are given, and the
// programs with their sites, events and maps.
func (s *Sources) Describe(w io.Writer, builtin []*event.Event) {
	line := func(depth int, format string, args ...any) {
		fmt.Fprintf(w, "%s%s\n", strings.Repeat("  ", depth), text.Safe(fmt.Sprintf(format, args...)))
	}
	sites := func(depth int, sites []probe.Site) {
		for _, site := range sites {
			where := site.String()
			if site.Path != "" {
				where += " at offset 0x" + strconv.FormatUint(site.FileOffset, 16)
			}
			for _, fetch := range site.Fetches {
				where += " " + fetch.String()
			}
			line(depth, "site %s", where)
		}
	}
	for _, e := range builtin {
		line(0, "event %s", e.Name)
	}
	for _, o := range s.objects {
		line(0, "object %s", o.Name)
		for _, program := range o.Programs {
			line(1, "program %s, section %q%s", program.Name, program.Text, role(program))
			for _, e := range o.Events {
				if e.Program == program {
					line(2, "event %s", e)
					sites(3, e.Sites)
				}
			}
		}
		for _, m := range o.Maps() {
			line(1, "map %s: %v, %d-byte keys, %d-byte values, %d entries", m.Name, m.Type, m.KeySize, m.ValueSize, m.MaxEntries)
			if slices.ContainsFunc(o.Outputs, func(output bpfloader.Output) bool { return output.Map == m.Name }) {
				line(2, "event %s (bpf-output)", m.Name)
			}
			for _, binding := range o.Bindings {
				if binding.Map == m.Name {
					line(2, "holds event %s", binding.Event)
				}
			}
		}
	}
	for _, p := range s.probes {
		line(0, "event %s", p.name)
		sites(1, p.sites)
	}
	for _, spec := range s.outputs {
		line(0, "event %s", spec.Text)
	}
}

func role(program *bpfloader.Program) string {
	switch {
	case program.Detached:
		return ": loaded for tail calls, not attached"
	case program.Kind == bpfloader.Sampler:
		return ": filters the sampled events"
	case program.Kind != bpfloader.Probe && program.Kind != bpfloader.Tracepoint:
		return ": records through its output maps"
	}
	return ""
}
