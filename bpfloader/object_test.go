package bpfloader

import (
	"errors"
	"io/fs"
	"os"
	"reflect"
	"strings"
	"testing"

	"gperf/probe"
)

func TestParseSection(t *testing.T) {
	kprobe := func(spec probe.Spec) Section { return Section{Kind: Probe, Probe: spec} }
	for text, want := range map[string]Section{
		"n=f+4":                    kprobe(probe.Spec{Name: "n", Function: "f", Offset: 4}),
		"perf_bpf_probe:n=f ":      kprobe(probe.Spec{Group: Group, Name: "n", Function: "f"}),
		"exec=/a b/c;n=a.c:3":      kprobe(probe.Spec{Name: "n", Exec: "/a b/c", File: "a.c", Line: 3}),
		"module=m; inlines=no;n=f": kprobe(probe.Spec{Name: "n", Function: "f", Module: "m", NoInlines: true}),
		"force=yes;tcp=f%return":   {Kind: Probe, Force: true, Probe: probe.Spec{Name: "tcp", Function: "f", Return: true}},
		"kretprobe/m:f":            kprobe(probe.Spec{Function: "f", Module: "m", Return: true, NoInlines: true}),
		"ksyscall/read":            kprobe(probe.Spec{Function: probe.SyscallFunction("read"), NoInlines: true}),
		"uprobe//a=b:ns::f+8":      kprobe(probe.Spec{Function: "ns::f", Exec: "/a=b", Offset: 8, NoInlines: true}),
		"usdt/libc.so.6:libc:jump": kprobe(probe.Spec{Function: "jump", Provider: "libc", Exec: "libc.so.6", NoInlines: true}),
		"syscalls:sys_enter_*":     {Kind: Tracepoint, Target: "syscalls:sys_enter_*"},
		"!a:b":                     {Kind: Tracepoint, Target: "a:b", Detached: true},
		"tp/a/b":                   {Kind: Tracepoint, Target: "a:b"},
		"kprobe":                   {Kind: Probe, Detached: true},
		"raw_tracepoint/b":         {Kind: RawTracepoint, Target: "b"},
		"tp_btf/b":                 {Kind: BTFTracepoint, Target: "b"},
		"fentry/m:f":               {Kind: FunctionEntry, Target: "f"},
		"fexit/f":                  {Kind: FunctionExit, Target: "f"},
		"perf_event":               {Kind: Sampler},
		"?xdp":                     {Kind: Unloaded},
	} {
		got, err := ParseSection(text, func(warning string) { t.Errorf("%s: %s", text, warning) })
		if got.Text, got.Probe.Text = "", ""; err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v; want %+v", text, got, err, want)
		}
	}
	for text, want := range map[string]error{
		"": ErrSection, "tp/a": ErrSection, "uprobe/f": ErrSection, "usdt/a:b": ErrSection, "fentry": ErrSection, "lsm/f": ErrSection,
		"exec=a;module=b;n=f": ErrSection, "n=f+x": probe.ErrSyntax, "n=f a:b": probe.ErrArgumentSyntax,
		"g:n=f": ErrGroup, "f": ErrNoName, "=f": ErrNoName, "f a=b": ErrNoName, "exec=a;f:1": ErrNoName, "a=b;n=f": ErrPrefixKey, "inlines=2;n=f": ErrBoolean,
	} {
		_, err := ParseSection(text, func(string) {})
		if failure, found := errors.AsType[*Error](err); !found || !errors.Is(err, want) || failure.Stage != StageParse || failure.Section != text {
			t.Errorf("%q: got %v, want %v", text, err, want)
		}
	}
}

func TestErrors(t *testing.T) {
	for code := ErrNotObject; code <= ErrManySamplers; code++ {
		if strings.HasPrefix(code.Error(), "BPF loader error") {
			t.Errorf("code %d has no message", int(code))
		}
	}
	if _, err := Open("absent.o"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	err := &Error{Stage: StageLoad, Object: "a.o", Section: "\x1b", Err: errors.New("the system's text")}
	if want := `a.o: section "\x1b": the system's text`; err.Error() != want {
		t.Errorf("got %q, want %q", err, want)
	}
}

func wantOwnError(t *testing.T, err error) {
	if err != nil && (!errors.As(err, new(*Error)) || strings.Contains(err.Error(), "\n")) {
		t.Errorf("%q is not an *Error of one line", err)
	}
}

func FuzzParse(f *testing.F) {
	for _, name := range []string{"opened_files", "large_allocations"} {
		data, err := os.ReadFile("../examples/" + name + ".o")
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
		f.Add(data[:len(data)-100])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		object, err := Parse("a.o", data)
		if wantOwnError(t, err); err == nil {
			for _, program := range object.Programs {
				eventWrapper{event: &Event{Program: program}}.wrap(program.body())
			}
		}
	})
}

func FuzzGrammars(f *testing.F) {
	for _, seed := range []string{"exec=a;n=f:1 a->b", "usdt/a:b:c", "map:.rodata.value[0,1...2]", "map:paths.event[all]", "var:prefix", "ip & 0x1, mem_op == load || cpu < 2"} {
		f.Add(seed, "1")
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		object, err := Open("../examples/opened_files.o")
		if err != nil {
			t.Fatal(err)
		}
		wantOwnError(t, object.Configure(text, value))
		_, err = ParseSection(text, func(string) {})
		wantOwnError(t, err)
		_, err = ParseFilter(text)
		wantOwnError(t, err)
	})
}
