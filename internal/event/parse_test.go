package event

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func summarize(specs []*Spec) string {
	kinds := []string{"named", "tracepoint", "pmu", "mem", "object", "source", "output", "kprobe", "uprobe"}
	var lines []string
	for _, spec := range specs {
		line := fmt.Sprintf("%s(%s|%s)", kinds[spec.Kind], spec.Name, spec.Point)
		for _, term := range spec.Terms {
			line += "<" + joinTerms([]Term{term}) + ">"
		}
		if spec.Modifiers != "" {
			line += ":" + spec.Modifiers
		}
		if spec.Group != nil {
			line += "@" + spec.Group.Name
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, " ")
}

func TestParse(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"my dir, é/prog.o", "a.o/b.o", "odd:name", "elf"} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for argument, want := range map[string]string{
		"cycles:upp, cs":                              "named(cycles|):upp named(cs|)",
		"r1a8:k":                                      "named(r1a8|):k",
		"tsc:u":                                       "named(tsc|):u",
		"sched:sched_*,*:x[ab]:k":                     "tracepoint(sched|sched_*) tracepoint(*|x[ab]):k",
		"sched:sched_switch/period=2/":                "tracepoint(sched|sched_switch)<period=2>",
		"cpu/event=0x3c,inv,name='a,b'/u":             "pmu(cpu|)<event=0x3c><inv><name=a,b>:u",
		"cpu-clock/freq=10/:u":                        "named(cpu-clock|)<freq=10>:u",
		"g{cycles:p,cs}:u,faults":                     "named(cycles|):pu@g named(cs|):u@g named(faults|)",
		"mem:0x1000/8:w:u,mem:16:k":                   "mem(0x1000/8|w):u mem(16|):k",
		"mem:0x1000/period=2/":                        "mem(0x1000|)<period=2>",
		"absent.o,dir/absent.c":                       "object(absent.o|) source(dir/absent.c|)",
		"cs,my dir, é/prog.o,cs":                      "named(cs|) object(my dir, é/prog.o|) named(cs|)",
		"a.o/b.o/call-graph=fp/":                      "object(a.o/b.o|)<call-graph=fp>",
		"./elf/var:n=1/,/no/such":                     "object(./elf|)<var:n=1> object(/no/such|)",
		"{cs,absent.o}":                               "named(cs|)@ object(absent.o|)@",
		"cpu/name=x.o/":                               "pmu(cpu|)<name=x.o>",
		"p.o/map:M.value[0,3...5]=7,map:o.event=e/":   "object(p.o|)<map:M.value[0,3...5]=7><map:o.event=e>",
		`p.o/var:a="/x,y/",var:b=/etc/,var:c=/u//,cs`: "object(p.o|)<var:a=/x,y/><var:b=/etc/><var:c=/u/> named(cs|)",
		"bpf-output/no-inherit,name=x/":               "output(bpf-output|)<no-inherit><name=x>",
		"kprobe:f+4 a->b,kretprobe:g/period=2/":       "kprobe(|f+4 a->b) kprobe(|g%return)<period=2>",
		"kprobe:file.c:12":                            "kprobe(|file.c:12)",
		"uprobe:/lib/x.so:a::f<b,c>,cs":               "uprobe(/lib/x.so|a::f<b,c>) named(cs|)",
		"kretprobe:f $retval":                         "kprobe(|f%return $retval)",
		"uretprobe:odd:name:main":                     "uprobe(odd:name|main%return)",
	} {
		specs, err := Parse(argument)
		if got := summarize(specs); err != nil || got != want {
			t.Errorf("%s:\n got %s (%v)\nwant %s", argument, got, err, want)
		}
	}
}

// wantCaret checks the message, and that the caret is where marked has a ^.
func wantCaret(t *testing.T, err error, marked, message string) {
	t.Helper()
	syntax, ok := errors.AsType[*SyntaxError](err)
	if !ok || syntax.Offset != strings.Index(marked, "^") || !strings.Contains(err.Error(), message) {
		t.Errorf("%s: want %q, got %v", marked, message, err)
	}
}

func TestSyntaxErrors(t *testing.T) {
	for marked, message := range map[string]string{
		"^":                "expected an event",
		"cycles,^":         "expected an event",
		"cycles:u^z":       "unknown modifier 'z'",
		"cycles ^cs":       "expected a comma",
		"{cycles,cs^":      "expected }",
		"{cs,^{cs}}":       "do not nest",
		"cpu/event=1^":     "expected / to close",
		"cpu/^,event=1/":   "expected a term",
		"cpu/name=^'x/":    "never closed",
		"sched:^":          "expected a tracepoint",
		"kprobe:^":         "expected a function",
		"uprobe:^/bin/cat": "expected PATH:FUNCTION",
	} {
		_, err := Parse(strings.Replace(marked, "^", "", 1))
		wantCaret(t, err, marked, message)
	}
}

func TestCaretCountsLetters(t *testing.T) {
	_, err := Parse("é.o:z")
	if want := "\n  -e é.o:z\n         ^"; err == nil || !strings.HasSuffix(err.Error(), want) {
		t.Errorf("got %v, want the ending %s", err, want)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"{cycles:u,cpu_core/event=1,umask=2/}:S", "mem:0x10/8:rw", "p.o/map:M.value[0,1]=2,var:a='b'/", "uprobe:a:b,s*:x"} {
		f.Add(seed)
	}
	machine := hybrid(f)
	f.Fuzz(func(t *testing.T, argument string) {
		specs, err := Parse(argument)
		if err == nil && len(specs) == 0 {
			t.Fatal("neither events nor an error")
		}
		if err == nil {
			_, err = machine.Resolve(specs)
		}
		if err != nil && err.Error() == "" {
			t.Fatal("an empty message")
		}
	})
}
