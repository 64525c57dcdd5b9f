package record

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"gperf/format"
	"gperf/internal/bpfevent"
	"gperf/internal/capture"
	"gperf/internal/cli"
	"gperf/internal/event"
	"gperf/internal/recorder"
)

type flags struct {
	options recorder.Options
	events  []eventArgument
	verbose int
	bpf     bpfevent.Options
	dryRun  bool
	offCPU  bool

	allUser, allKernel bool
}

// eventArgument is one -e, with the --filter flags that followed it.
type eventArgument struct {
	text    string
	filters []string
}

func (f *flags) register(set *pflag.FlagSet) {
	set.SetInterspersed(false)
	set.SortFlags = false
	f.registerEvents(set)
	f.options.Capture.Target.AddFlags(set)
	f.registerSampling(set)
	f.registerOutput(set)
	set.BoolVarP(&f.options.Quiet, "quiet", "q", false, "print nothing but errors")
	set.CountVarP(&f.verbose, "verbose", "v", "show each event's attr, and BPF verifier logs")
}

func (f *flags) registerEvents(set *pflag.FlagSet) {
	set.FuncP("event", "e", "record these `EVENTS`; 'gperf list' names them (default cycles, or cpu-clock)", func(text string) error {
		f.events = append(f.events, eventArgument{text: text})
		return nil
	})
	set.Func("filter", "keep the samples of the preceding -e that match `FILTER`", func(filter string) error {
		if len(f.events) == 0 {
			return errors.New("it must follow the -e that it applies to")
		}
		last := &f.events[len(f.events)-1]
		last.filters = append(last.filters, filter)
		return nil
	})
	f.bpf.AddFlags(set)
	set.BoolVar(&f.dryRun, "dry-run", false, "print the events, probe sites and maps, and record nothing")
	set.Bool("exclude-perf", false, "leave out gperf's own hits of tracepoints, as it always does")
	set.BoolVar(&f.allUser, "all-user", false, "count each event in user mode only, as with :u")
	set.BoolVar(&f.allKernel, "all-kernel", false, "count each event in the kernel only, as with :k")
	set.BoolVar(&f.offCPU, "off-cpu", false, "also record the time that threads spend blocked, as the event offcpu-time")
	set.BoolVar(&f.options.Capture.SwitchEvents, "switch-events", false, "record each context switch")
}

func (f *flags) registerSampling(set *pflag.FlagSet) {
	config := &f.options.Capture
	sampling := &config.Sampling
	set.BoolVarP(&sampling.NoInherit, "no-inherit", "i", false, "leave out new threads and child processes")
	set.FuncP("freq", "F", "take `HZ` samples a second, or max (default 999)", func(value string) (err error) {
		if value == "max" {
			value = strconv.FormatUint(capture.MaxFrequency(), 10)
		}
		sampling.Frequency, err = positive(value)
		return err
	})
	set.BoolVar(&config.StrictFrequency, "strict-freq", false, "fail if the kernel does not allow that many, instead of taking fewer")
	set.FuncP("count", "c", "take a sample every `N` events", func(value string) (err error) {
		sampling.Period, err = positive(value)
		return err
	})
	sampling.CallGraph.Mode = event.StacksAuto
	set.Var(&sampling.CallGraph, "call-graph", "how to get stacks: auto, unwind, fp, dwarf[,SIZE], lbr or none")
	set.BoolFuncP("stacks", "g", "record call stacks, as is the default", func(string) error {
		if sampling.CallGraph.Mode == event.StacksNone {
			sampling.CallGraph.Mode = event.StacksAuto
		}
		return nil
	})
	set.BoolVarP(&sampling.Data, "data", "d", false, "record data addresses")
	set.BoolVar(&sampling.CPU, "sample-cpu", false, "record the CPU of each sample")
	set.BoolVarP(&sampling.Raw, "raw-samples", "R", false, "record raw data and the CPU for every event, as for tracepoints")
	set.BoolP("period", "P", false, "record the period of each sample, as is always done")
	set.Bool("sample-identifier", false, "record the event of each sample, as is always done")
	set.BoolP("timestamp", "T", false, "record the time of each sample, as is always done")
	set.BoolFuncP("branch-any", "b", "record the latest branches", func(string) error {
		sampling.Branches |= format.BranchAny
		return nil
	})
	set.FuncP("branch-filter", "j", "record the latest branches of these `KINDS`, such as any_call,u", func(value string) (err error) {
		sampling.Branches, err = event.ParseBranchFilter(value)
		return err
	})
	set.FuncP("clockid", "k", "stamp records with `CLOCK`: monotonic (default), monotonic_raw, realtime, boottime or tai", func(value string) (err error) {
		config.Clock, err = parseClock(value)
		return err
	})
	set.FuncP("delay", "D", "start sampling after `MS` milliseconds", func(value string) (err error) {
		config.Delay, err = cli.ParseDuration(value, "ms")
		return err
	})
	set.Func("duration", "stop after `TIME`, such as 30s or 5m", func(value string) (err error) {
		if config.Duration, err = cli.ParseDuration(value, "s"); err == nil && config.Duration == 0 {
			return errors.New("that would record nothing")
		}
		return err
	})
	set.FuncP("mmap-pages", "m", "give each CPU a ring of `SIZE` pages, or bytes as in 4M (default: by the event rate)", func(value string) (err error) {
		config.RingSize, err = capture.ParseRingSize(value)
		return err
	})
}

func (f *flags) registerOutput(set *pflag.FlagSet) {
	options := &f.options
	set.StringVarP(&options.Output, "output", "o", "perf.data", "write to `FILE`, or with - to standard output")
	f.registerCompression(set)
	set.Func("max-size", "stop when the output reaches `SIZE`, such as 500M", func(value string) (err error) {
		options.MaxSize, err = capture.ParseSize(value)
		return err
	})
	set.Func("switch-output", "start a new file on SIGUSR2, or `WHEN` it reaches a size or an age: --switch-output=100M, =30s", func(value string) error {
		return parseSwitch(value, &options.Switch)
	})
	set.Lookup("switch-output").NoOptDefVal = "signal"
	set.IntVar(&options.Switch.MaxFiles, "switch-max-files", 0, "keep only the newest `N` files")
	set.BoolVar(&options.Overwrite, "overwrite", false, "keep only the latest samples, in memory; write them on SIGUSR2 and at the end")
	set.BoolP("no-buildid", "B", false, "do not read the file again for build IDs, as is never done")
	set.Bool("buildid-mmap", false, "have the kernel give each new mapping's build ID, as is always done")
	set.BoolP("no-buildid-cache", "N", false, "leave ~/.debug alone, as is always done")
}

// registerCompression adds -z[LEVEL]. pflag reads -z19 as -z -1 -9, so each
// digit is a hidden flag that continues the level.
func (f *flags) registerCompression(set *pflag.FlagSet) {
	level := &f.options.CompressionLevel
	set.IntVarP(level, "compression-level", "z", 0, "compress with zstd, at a `LEVEL` from 1 to 22 as in -z9")
	set.Lookup("compression-level").NoOptDefVal = "1"
	typed := 0
	for digit := range 10 {
		name := "compression-digit-" + strconv.Itoa(digit)
		set.BoolFuncP(name, strconv.Itoa(digit), "", func(string) error {
			if !set.Changed("compression-level") {
				return errors.New("a digit can only follow -z")
			}
			typed = min(typed*10+digit, 100)
			*level = typed
			return nil
		})
		set.Lookup(name).Hidden = true
	}
}

// specs parses the -e arguments, and gives each event its filter and cgroup.
func (f *flags) specs() ([]*event.Spec, error) {
	var specs []*event.Spec
	for _, argument := range f.events {
		parsed, err := event.Parse(argument.text)
		if err != nil {
			return nil, err
		}
		for _, spec := range parsed {
			spec.Index, spec.Filter = len(specs), strings.Join(argument.filters, ", ")
			if spec.Kind == event.Tracepoint && len(argument.filters) > 1 {
				spec.Filter = "(" + strings.Join(argument.filters, ") && (") + ")"
			}
			specs = append(specs, spec)
		}
	}
	if cgroups := f.options.Capture.Target.Cgroups; len(cgroups) > 1 {
		if len(cgroups) != len(specs) {
			return nil, cli.Usagef("-G names %d cgroups for %d events; give one for all, or one for each, as in -e cpu-clock,cpu-clock -G a,b", len(cgroups), len(specs))
		}
		for i, spec := range specs {
			spec.Cgroup = cgroups[i]
		}
	}
	return specs, nil
}

func (f *flags) check() error {
	options, sampling := &f.options, &f.options.Capture.Sampling
	switch {
	case sampling.Frequency != 0 && sampling.Period != 0:
		return errors.New("-F and -c both set the rate; give one")
	case f.allUser && f.allKernel:
		return errors.New("--all-user and --all-kernel exclude each other; give one")
	case options.CompressionLevel < 0 || options.CompressionLevel > 22:
		return errors.New("-z takes a level from 1 to 22")
	case options.Output == "":
		return errors.New("-o needs a file name")
	case options.Switch.MaxFiles < 0, options.Switch.MaxFiles > 0 && !options.Split():
		return errors.New("--switch-max-files takes a positive number, and needs --switch-output or --overwrite")
	case options.Overwrite && options.Switch.Size > 0:
		return errors.New("under --overwrite a file never grows to a size; switch on a signal or a time")
	case options.Split() && options.Output == "-":
		return errors.New("--switch-output and --overwrite write several files, so they cannot be used with -o -")
	}
	return options.Capture.Target.Check()
}

func positive(value string) (uint64, error) {
	n, err := strconv.ParseUint(value, 10, 63)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("expected a whole number from 1 to %d", int64(math.MaxInt64))
	}
	return n, nil
}

func parseClock(value string) (*int32, error) {
	id, ok := map[string]int32{
		"monotonic": unix.CLOCK_MONOTONIC, "mono": unix.CLOCK_MONOTONIC,
		"monotonic_raw": unix.CLOCK_MONOTONIC_RAW, "raw": unix.CLOCK_MONOTONIC_RAW,
		"realtime": unix.CLOCK_REALTIME, "real": unix.CLOCK_REALTIME,
		"boottime": unix.CLOCK_BOOTTIME, "boot": unix.CLOCK_BOOTTIME,
		"tai": unix.CLOCK_TAI,
	}[strings.TrimPrefix(strings.ToLower(value), "clock_")]
	if number, err := strconv.ParseUint(value, 10, 31); err == nil {
		id, ok = int32(number), true
	}
	if !ok {
		return nil, errors.New("expected monotonic, monotonic_raw, realtime, boottime or tai")
	}
	return &id, nil
}

// parseSwitch follows perf: sizes end in capitals, and times in small letters.
func parseSwitch(value string, policy *recorder.Switch) (err error) {
	days, isDays := strings.CutSuffix(value, "d")
	switch {
	case value == "signal":
		policy.OnSignal = true
	case strings.ContainsAny(value, "BKMGT"):
		policy.Size, err = capture.ParseSize(value)
	case isDays:
		policy.Age, err = time.ParseDuration(days + "h")
		policy.Age *= 24
	default:
		policy.Age, err = time.ParseDuration(value)
	}
	if err != nil || !policy.OnSignal && policy.Size == 0 && policy.Age <= 0 {
		return errors.New("expected signal, a size such as 100M, or a time such as 30s")
	}
	return nil
}
