//go:build amd64 || arm64

package unwind

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"gperf/internal/testenv"
)

// A build is one way to compile testdata/stepped.c, with the share of its
// instructions at which the whole stack must be found.
type build struct {
	name, compiler, flags string
	whole                 float64
}

var builds = []build{
	{"gcc", "gcc", "-O2 -Wl,-z,lazy", 1},
	// GCC misdescribes the frame pointer as it leaves a realigned frame.
	{"frame pointers", "gcc", "-O0 -no-pie -Wl,-z,lazy -fcf-protection -Wl,-z,ibtplt", 0.99},
	{"static without header", "gcc", "-O2 -static -Wl,--no-eh-frame-hdr", 1},
	{"debug_frame", "gcc", "-O2 -g -gz -fno-asynchronous-unwind-tables", 1},
	{"lld", "clang", "-O2 -fuse-ld=lld -Wl,-z,lazy", 1},
	{"mold", "clang", "-O2 -fuse-ld=mold -Wl,-z,lazy", 1},
	{"no tables", "gcc", "-O0 -fno-asynchronous-unwind-tables -DALIGNMENT=16", 1},
}

// The oracle is a shadow stack that follows every call, return and signal of a
// single-stepped program, so prologues, epilogues, PLT stubs, lazy binding, the
// vDSO and signal frames are all checked at each of their instructions.
func TestEveryInstruction(t *testing.T) {
	source := steppedSource(t)
	for _, b := range builds {
		t.Run(b.name, func(t *testing.T) {
			if runtime.GOARCH != "amd64" {
				t.Skip("the flags are for x86-64")
			}
			if _, linker, ok := strings.Cut(b.flags, "-fuse-ld="); ok {
				testenv.Tool(t, "ld."+strings.Fields(linker)[0])
			}
			stepThrough(t, testenv.Compile(t, b.compiler, "stepped.c", source, strings.Fields(b.flags)...), b.whole)
		})
	}
	t.Run("stripped Go", func(t *testing.T) {
		stepThrough(t, goTool(t, runtime.GOARCH, "build", "./testdata/stepped"), 0.99)
	})
}

// The test binary, built for arm64, steps the programs in a guest.
func TestEveryInstructionOnARM64(t *testing.T) {
	if program := os.Getenv("STEP_THROUGH"); program != "" {
		// Go saves the frame pointer below the stack pointer, outside the copy,
		// so a function that systemstack called directly is cut short.
		stepThrough(t, program, map[bool]float64{false: 1, true: 0.8}[filepath.Base(program) == "go"])
		return
	}
	g := testenv.OneGuest(t, testenv.ARM64)
	source := steppedSource(t)
	programs := map[string]string{
		"signed":      testenv.CompileARM64(t, "stepped.c", source, "-O2", "-DBRIEF", "-mbranch-protection=standard", "-Wl,-z,lazy"),
		"debug_frame": testenv.CompileARM64(t, "stepped.c", source, "-O2", "-DBRIEF", "-g", "-static", "-fomit-frame-pointer", "-fno-unwind-tables", "-fno-asynchronous-unwind-tables"),
		"go":          goTool(t, "arm64", "build", "./testdata/stepped"),
	}
	for _, library := range []string{"ld-linux-aarch64.so.1", "libc.so.6"} {
		g.Write("/lib/"+library, readFile(t, filepath.Join(testenv.ARM64Libraries, library)))
	}
	g.Write("unwind.test", readFile(t, goTool(t, "arm64", "test", "-c")))
	for name, program := range programs {
		g.Write(name, readFile(t, program))
		result := g.Run("STEP_THROUGH=/work/" + name + " ./unwind.test -test.v -test.run=OnARM64")
		if t.Log(name, result.Stdout); result.Status != 0 || !strings.Contains(result.Stdout, "--- PASS") {
			t.Errorf("%s: %v", name, result)
		}
	}
}

func TestMain(m *testing.M) { testenv.Main(m) }

func steppedSource(t *testing.T) string { return string(readFile(t, "testdata/stepped.c")) }

func readFile(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

// goTool returns the stripped binary that "go build" or "go test -c" makes.
func goTool(t *testing.T, goarch, verb, argument string) string {
	binary := filepath.Join(t.TempDir(), "binary")
	tool := testenv.Cmd{Env: []string{"CGO_ENABLED=0", "GOARCH=" + goarch}}
	tool.Run(t, "go", verb, "-buildvcs=false", "-ldflags=-s -w", "-o", binary, argument).OK(t)
	return binary
}

type call struct{ returnAddress, sp uint64 }

func stepThrough(t *testing.T, program string, wantWhole float64) {
	p, u := startTracee(t, program), New()
	now := p.state()
	// What was called before stepping began is checked by returning from it.
	frames, complete := u.Walk(nil, &now.Sample, p)
	if !complete || len(frames) < 4 {
		t.Fatalf("the first stack is not whole:%s", p.describe(addresses(frames)))
	}
	var shadow []call
	for _, frame := range slices.Backward(frames[1:]) {
		shadow = append(shadow, call{returnAddress: frame.Address})
	}

	var steps, whole, extended int
	// The vDSO, which the programs call last, retries if the clock ticks. On a
	// slow machine that is always.
	for pending, inVDSO := unix.Signal(0), 0; inVDSO < 200; {
		if p.mapping(now.pc).name == "[vdso]" {
			inVDSO++
		}
		before, stop := now, p.step(pending)
		if stop == unix.SIGUSR2 {
			break
		}
		now = p.state()
		switch top := shadow[len(shadow)-1]; {
		case pending != 0:
			shadow = append(shadow, call{before.pc, before.sp}, call{now.returnAddress, now.sp})
		case stop != unix.SIGTRAP:
		case p.called(before, now) && p.inMorestack(now.pc):
			// A last request to give way is refused by jumps that no shadow can follow.
			for resume := now.returnAddress; now.pc != resume; now = p.state() {
				p.step(0)
			}
		case p.called(before, now):
			shadow = append(shadow, call{now.returnAddress, before.sp})
		case now.pc == top.returnAddress && now.sp >= top.sp:
			shadow = shadow[:len(shadow)-1]
		}
		if pending = 0; stop == unix.SIGUSR1 {
			pending = stop
		}

		want := []uint64{now.pc}
		for _, c := range slices.Backward(shadow) {
			want = append(want, c.returnAddress)
		}
		// A stack may be cut short, but never wrong.
		walk := func(sample Sample) int {
			frames, complete = u.Walk(frames[:0], &sample, p)
			got := addresses(frames)
			if len(got) > len(want) || !slices.Equal(got, want[:len(got)]) || complete != (len(got) == len(want)) {
				t.Fatalf("with %d bytes, got (complete: %v):%s\nwant:%s", len(sample.Stack), complete, p.describe(got), p.describe(want))
			}
			return len(got)
		}
		if steps++; walk(now.Sample) == len(want) {
			whole++
		} else if wantWhole == 1 {
			t.Fatalf("cut short after %d frames of:%s", len(frames), p.describe(want))
		}
		short := now.Sample
		short.Stack = short.Stack[:min(len(short.Stack), 8*(steps%40))]
		withChain := walk(short)
		if short.Chain = nil; withChain > walk(short) {
			extended++
		}
	}
	t.Logf("%d instructions, %d with whole stacks, %d short copies extended by frame pointers", steps, whole, extended)
	if steps < 500 || float64(whole) < wantWhole*float64(steps) || extended == 0 {
		t.Error("too few")
	}
}
