package bpfloader

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cilium/ebpf"

	"gperf/probe"
)

// Group is the group of every probe's event.
const Group = "perf_bpf_probe"

// Kind is the sort of hook that a program runs on.
type Kind int

const (
	Probe         Kind = iota + 1 // a kprobe, uprobe or USDT marker
	Tracepoint                    // a tracepoint, with its record as context
	RawTracepoint                 // a tracepoint, with its raw arguments
	BTFTracepoint                 // the same, with types
	FunctionEntry                 // fentry
	FunctionExit                  // fexit
	Sampler                       // the samples of other events
	Unloaded                      // a section that starts with "?", which is left out
)

// Section is what a section's name says.
type Section struct {
	// Text is the whole name.
	Text string
	Kind Kind
	// Detached marks a program that is loaded only for others to tail-call.
	Detached bool
	// Probe is where a Probe goes. Its Name is empty in libbpf's style.
	Probe probe.Spec
	// Force allows a name that a lasting probe has.
	Force bool
	// Target is SYSTEM:NAME for a Tracepoint, where both may be patterns, and the
	// name of the tracepoint or function for the kinds that follow it.
	Target string
}

func (k Kind) programType() (ebpf.ProgramType, ebpf.AttachType) {
	switch k {
	case Probe:
		return ebpf.Kprobe, ebpf.AttachNone
	case Tracepoint:
		return ebpf.TracePoint, ebpf.AttachNone
	case RawTracepoint:
		return ebpf.RawTracepoint, ebpf.AttachNone
	case BTFTracepoint:
		return ebpf.Tracing, ebpf.AttachTraceRawTp
	case FunctionEntry:
		return ebpf.Tracing, ebpf.AttachTraceFEntry
	case FunctionExit:
		return ebpf.Tracing, ebpf.AttachTraceFExit
	}
	return ebpf.PerfEvent, ebpf.AttachNone
}

// libbpfKinds holds the words that start a section's name in libbpf's style.
var libbpfKinds = map[string]Kind{
	"kprobe": Probe, "kretprobe": Probe, "kprobe.multi": Probe, "kretprobe.multi": Probe,
	"ksyscall": Probe, "kretsyscall": Probe, "uprobe": Probe, "uretprobe": Probe, "usdt": Probe,
	"uprobe.multi": Probe, "uretprobe.multi": Probe,
	"tracepoint": Tracepoint, "tp": Tracepoint, "raw_tracepoint": RawTracepoint, "raw_tp": RawTracepoint,
	"tp_btf": BTFTracepoint, "fentry": FunctionEntry, "fexit": FunctionExit, "perf_event": Sampler,
}

// otherKinds are libbpf's names for common programs that do not trace. Without
// a slash they would pass for a probe that lacks its name.
var otherKinds = []string{"xdp", "tc", "classifier", "action", "socket", "sockops", "sk_msg", "sk_skb", "sk_lookup", "syscall", "struct_ops", "netfilter"}

var (
	tracepointSyntax = regexp.MustCompile(`^[\w*?\[\]-]+:[\w*?\[\]-]+$`)
	functionSyntax   = regexp.MustCompile(`^[\w.]+$`)
	// The path ends at the first lone colon; C++ names hold double ones.
	uprobeSyntax = regexp.MustCompile(`^([^:]+):(.+)$`)
)

// ParseSection reads a section's name. Parts that it skips go to warn.
func ParseSection(text string, warn func(string)) (Section, error) {
	s := Section{Text: text}
	if strings.HasPrefix(text, "?") {
		s.Kind = Unloaded
		return s, nil
	}
	text, s.Detached = strings.CutPrefix(text, "!")
	word, target, _ := strings.Cut(text, "/")
	var err error
	switch s.Kind = libbpfKinds[word]; {
	case s.Kind != 0:
		err = s.parseLibbpf(word, target)
	case libbpfKinds[strings.TrimSuffix(word, ".s")] != 0:
		err = s.fail(ErrSleepable, "")
	case slices.Contains(otherKinds, word):
		err = s.fail(ErrSection, "a program of that kind traces nothing")
	default:
		err = s.parsePerf(text, warn)
	}
	return s, err
}

func (s *Section) fail(err error, format string, args ...any) error {
	return &Error{Stage: StageParse, Section: s.Text, Err: err, Detail: fmt.Sprintf(format, args...)}
}

func (s *Section) parseLibbpf(word, target string) error {
	switch {
	case s.Kind == Sampler:
	case target == "" && s.Kind <= RawTracepoint:
		s.Detached = true
	case s.Kind == Probe:
		return s.parseLibbpfProbe(word, target)
	case s.Kind == Tracepoint:
		if s.Target = strings.Replace(target, "/", ":", 1); !tracepointSyntax.MatchString(s.Target) {
			return s.fail(ErrSection, "expected %s/SYSTEM/NAME", word)
		}
	default:
		// The kernel finds the module of a function by itself.
		if s.Target = target[strings.IndexByte(target, ':')+1:]; !functionSyntax.MatchString(s.Target) {
			return s.fail(ErrSection, "expected %s/NAME", word)
		}
	}
	return nil
}

func (s *Section) parseLibbpfProbe(word, point string) error {
	var place, provider string
	parts := uprobeSyntax.FindStringSubmatch(point)
	if parts != nil {
		place, point = parts[1], parts[2]
	} else if word[0] == 'u' {
		return s.fail(ErrSection, "expected uprobe/PATH:FUNC or usdt/PATH:PROVIDER:NAME")
	}
	switch {
	case word == "usdt":
		var found bool
		if provider, point, found = strings.Cut(point, ":"); !found || provider == "" {
			return s.fail(ErrSection, "expected usdt/PATH:PROVIDER:NAME")
		}
	case strings.HasSuffix(word, "syscall"):
		point = probe.SyscallFunction(point)
	}
	if strings.Contains(word, "ret") {
		point += "%return"
	}
	if err := s.parseProbe(point); err != nil {
		return err
	}
	s.Probe.NoInlines, s.Probe.Provider = true, provider
	if word[0] == 'u' {
		s.Probe.Exec = place
	} else {
		s.Probe.Module = place
	}
	return nil
}

func (s *Section) parseProbe(text string) (err error) {
	s.Kind = Probe
	if s.Probe, err = probe.Parse(text); err != nil {
		return s.fail(errors.Join(err, ErrSection), "")
	}
	return nil
}

// parsePerf reads any number of "key=value;", then SYSTEM:NAME or a named probe.
func (s *Section) parsePerf(text string, warn func(string)) error {
	parts := strings.Split(text, ";")
	main := strings.TrimSpace(parts[len(parts)-1])
	var exec, module string
	inlines := true
	for _, prefix := range parts[:len(parts)-1] {
		key, value, found := strings.Cut(prefix, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		var err error
		switch {
		case !found:
			warn(fmt.Sprintf("skipping %q, which is not KEY=VALUE", prefix))
		case key == "exec":
			exec = value
		case key == "module":
			module = value
		case key == "inlines":
			inlines, err = parseBool(value)
		case key == "force":
			s.Force, err = parseBool(value)
		default:
			return s.fail(ErrPrefixKey, "%q", key)
		}
		if err != nil {
			return s.fail(err, "%s=%s", key, value)
		}
	}

	point, _, _ := strings.Cut(main, " ")
	switch {
	case exec != "" && module != "":
		return s.fail(ErrSection, "exec= and module= exclude each other")
	case exec+module == "" && tracepointSyntax.MatchString(main):
		s.Kind, s.Target = Tracepoint, main
		return nil
	case !strings.Contains(point, "=") && (strings.Contains(point, "/") || point == ""):
		return s.fail(ErrSection, "gperf attaches no such kind of program")
	case strings.IndexByte(point, '=') <= 0:
		return s.fail(ErrNoName, "")
	}
	if err := s.parseProbe(main); err != nil {
		return err
	}
	if s.Probe.Group != "" && s.Probe.Group != Group {
		return s.fail(ErrGroup, "%q", s.Probe.Group)
	}
	s.Probe.Exec, s.Probe.Module, s.Probe.NoInlines = exec, module, !inlines
	return nil
}

func parseBool(word string) (bool, error) {
	switch strings.ToLower(word) {
	case "yes", "y", "true", "on", "1":
		return true, nil
	case "no", "n", "false", "off", "0":
		return false, nil
	}
	return false, ErrBoolean
}
