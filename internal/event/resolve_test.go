package event

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"gperf/format"
	"gperf/internal/tracefs"
)

func tree(files map[string]string) fstest.MapFS {
	fs := fstest.MapFS{}
	for name, text := range files {
		fs[name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	return fs
}

// hybrid makes up a machine with two kinds of core and two memory controllers.
func hybrid(t testing.TB) *Machine {
	dir := t.TempDir()
	err := os.CopyFS(dir, tree(map[string]string{
		"events/sched/sched_switch/format": "name: sched_switch\nID: 7",
		"events/sched/sched_waking/format": "name: sched_waking\nID: 8",
		"events/probe/up/format":           "name: up\nID: 9",
	}))
	if err != nil {
		t.Fatal(err)
	}
	return &Machine{
		PMUs: tree(map[string]string{
			"cpu_core/type": "4", "cpu_core/cpus": "0-1",
			"cpu_core/format/event": "config:0-7,32-35", "cpu_core/format/umask": "config:8-15", "cpu_core/format/ldlat": "config1:0-15",
			"cpu_core/events/mem-loads": "event=0xcd,umask=0x1,ldlat=3", "cpu_core/events/mem-loads.unit": "x",
			"cpu_atom/type": "10", "cpu_atom/cpus": "2,3", "cpu_atom/format/event": "config:0-7",
			"uncore_imc_0/type": "20", "uncore_imc_0/cpumask": "0", "uncore_imc_1/type": "21", "uncore_imc_1/cpumask": "0",
		}),
		Tracefs: func() (tracefs.FS, error) { return tracefs.FS(dir), nil },
		Try:     func(format.Attr, int) error { return nil },
	}
}

func resolve(m *Machine, argument string) ([]*Event, error) {
	specs, err := Parse(argument)
	if err != nil {
		return nil, err
	}
	return m.Resolve(specs)
}

func identify(events []*Event) string {
	var lines []string
	for _, e := range events {
		lines = append(lines, fmt.Sprintf("%s %d:%#x:%#x %v", e.Name, e.Type, e.Config, e.Config1, e.CPUs))
	}
	return strings.Join(lines, "; ")
}

func TestResolveOnHybridMachine(t *testing.T) {
	m := hybrid(t)
	for argument, want := range map[string]string{
		"faults":                        "faults 1:0x2:0x0 []",
		"instructions:u":                "cpu_core/instructions/u 0:0x400000001:0x0 [0 1]; cpu_atom/instructions/u 0:0xa00000001:0x0 [2 3]",
		"cpu_atom/LLC-store-misses/":    "cpu_atom/LLC-store-misses/ 3:0xa00010102:0x0 [2 3]",
		"r1a8":                          "cpu_core/r1a8/ 4:0x1a8:0x0 [0 1]; cpu_atom/r1a8/ 10:0x1a8:0x0 [2 3]",
		"cpu_core/event=0x1c0,umask=2/": "cpu_core/event=0x1c0,umask=2/ 4:0x1000002c0:0x0 [0 1]",
		"mem-loads":                     "mem-loads 4:0x1cd:0x3 [0 1]",
		"cpu_core/ldlat=30,mem-loads/":  "cpu_core/ldlat=30,mem-loads/ 4:0x1cd:0x1e [0 1]",
		"imc/config=5/":                 "uncore_imc_0/config=5/ 20:0x5:0x0 [0]; uncore_imc_1/config=5/ 21:0x5:0x0 [0]",
		"sched:*":                       "sched:sched_switch 2:0x7:0x0 []; sched:sched_waking 2:0x8:0x0 []",
		"probe:up":                      "probe:up 2:0x9:0x0 []",
		"mem:0x1000/8:w":                "mem:0x1000/8:w 5:0x0:0x1000 []",
		"cs/name=x/,prog.o":             "x 1:0x3:0x0 []",
		"{cycles,cs}": "cpu_core/cycles/ 0:0x400000000:0x0 [0 1]; cs 1:0x3:0x0 [0 1]; " +
			"cpu_atom/cycles/ 0:0xa00000000:0x0 [2 3]; cs 1:0x3:0x0 [2 3]",
	} {
		events, err := resolve(m, argument)
		if got := identify(events); err != nil || got != want {
			t.Errorf("%s:\n got %s (%v)\nwant %s", argument, got, err, want)
		}
	}
}

func TestDefaultEvent(t *testing.T) {
	m := hybrid(t)
	if got := identify(m.Default()); !strings.Contains(got, "cpu_core/cycles/") || !strings.Contains(got, "cpu_atom/cycles/") {
		t.Errorf("with counters: %s", got)
	}
	m.Try = func(format.Attr, int) error { return errors.ErrUnsupported }
	if got := identify(m.Default()); got != "cpu-clock 1:0x0:0x0 []" {
		t.Errorf("without counters: %s", got)
	}
	offers, _ := m.Offers()
	if slices.Contains(offers, Offer{"cycles", "hardware"}) || !slices.Contains(offers, Offer{"cpu_core/mem-loads/", "pmu"}) {
		t.Errorf("without counters, the machine offers %v", offers)
	}
}

func TestResolveErrors(t *testing.T) {
	m := hybrid(t)
	for marked, message := range map[string]string{
		"cs,^cylces":             "did you mean cycles",
		"^sched:sched_swich":     "did you mean sched:sched_switch",
		"^sched_switch":          "did you mean sched:sched_switch",
		"^zzz:*":                 "gperf list",
		"^cpu_cor/event=1/":      "did you mean cpu_core",
		"cpu_core/^umsk=1/":      "did you mean umask",
		"cpu_core/^umask=0x100/": "the largest value is 0xff",
		"cs/^period=x/":          "needs a number",
		"cs/^call-graph=frames/": "is not one of auto",
		"cs/^map:m.value=1/":     "unknown term",
		"^mem:0x1000:wx":         "either data",
		"^mem:main":              "expected mem:ADDRESS",
	} {
		_, err := resolve(m, strings.Replace(marked, "^", "", 1))
		wantCaret(t, err, marked, message)
	}
}

func TestSampling(t *testing.T) {
	auto := Sampling{CallGraph: CallGraph{Mode: StacksAuto}}
	for _, test := range []struct {
		argument  string
		sampling  Sampling
		want, not string
	}{
		{"cpu-clock", auto, "sample_freq: 999, CALLCHAIN, sample_stack_user: 65528, inherit: 1", "exclude_callchain_user"},
		{"sched:sched_switch", auto, "sample_period: 1, CALLCHAIN|CPU|PERIOD|RAW", "STACK_USER"},
		{"sched:sched_switch/call-graph=unwind/", auto, "STACK_USER", "freq"},
		{"cs/call-graph=dwarf,stack-size=100/", auto, "sample_stack_user: 104, exclude_callchain_user", "RAW"},
		{"cs/call-graph=no,no-inherit/", auto, "IP|TID|TIME", "CALLCHAIN, inherit"},
		{"faults", Sampling{Period: 10}, "sample_period: 10", "PERIOD"},
		{"faults/freq=5/ku", Sampling{Period: 10, Data: true}, "sample_freq: 5, ADDR, exclude_hv", "exclude_user, exclude_kernel"},
		{"cpu_core/cycles/pp", Sampling{Branches: format.BranchAny}, "precise_ip: 2, BRANCH_STACK, branch_sample_type: 0x8", "CALLCHAIN"},
		{"cpu_core/cycles/", Sampling{CallGraph: CallGraph{Mode: StacksLBR}}, "CALLCHAIN, branch_sample_type: 0xc801", "STACK_USER"},
	} {
		events, err := resolve(hybrid(t), test.argument)
		if err != nil {
			t.Fatal(err)
		}
		test.sampling.Apply(events[0])
		got := Describe(&events[0].Attr)
		for part := range strings.SplitSeq(test.want, ", ") {
			if !strings.Contains(got, part) {
				t.Errorf("%s lacks %s: %s", test.argument, part, got)
			}
		}
		for part := range strings.SplitSeq(test.not, ", ") {
			if strings.Contains(got, part) {
				t.Errorf("%s has %s: %s", test.argument, part, got)
			}
		}
	}
}
