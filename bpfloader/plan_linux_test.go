package bpfloader

import (
	"os"
	"path/filepath"
	"testing"

	"gperf/internal/testenv"
	"gperf/probe"
)

// FuzzPlan takes a section's name all the way to the instructions that would be loaded.
func FuzzPlan(f *testing.F) {
	const source = "struct s { int a; char *b; struct s *c; unsigned d : 3; };\nint f(struct s *p, long n) {\n\treturn p->a + n;\n}\nint main(void) { return 0; }\n"
	program := testenv.Compile(f, "gcc", "program.c", source, "-O2", "-g")
	resolver := &probe.Resolver{Kallsyms: filepath.Join(f.TempDir(), "kallsyms"), Vmlinux: program}
	defer resolver.Close()
	if err := os.WriteFile(resolver.Kallsyms, []byte("ffff0100 T f\nffff0200 T main\n"), 0o600); err != nil {
		f.Fatal(err)
	}
	for _, seed := range []string{"exec=p;n=f p->c->b:string p->d n:x32", "exec=p;n=f%return $retval", "n=f:1 $vars", "n=f+0 +8(%di):u16 $arg2", "sched:sched_switch", "fentry/f"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		object, err := Open("../examples/large_reads.o")
		if err != nil {
			t.Fatal(err)
		}
		only := object.Programs[0]
		if only.Section, err = ParseSection(text, func(string) {}); err != nil || only.Kind == Unloaded {
			return
		}
		if only.Probe.Exec != "" { // made-up paths must open nothing
			only.Probe.Exec = program
		}
		plan, err := object.Plan(resolver)
		if wantOwnError(t, err); err != nil {
			return
		}
		for _, event := range plan.Events {
			for _, site := range event.Sites {
				if event.Format() == "" {
					t.Errorf("%v has no format", event)
				}
				probeEmitter(event, site, 0)
				eventWrapper{event: event, fetches: site.Fetches}.wrap(only.body())
			}
		}
	})
}
