package symbol

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gperf/format"
	"gperf/internal/objfile"
	"gperf/internal/testenv"
)

// TestMain keeps the user's caches and servers out of every test.
func TestMain(m *testing.M) {
	empty, err := os.MkdirTemp("", "symbol")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(empty)
	_, _ = os.Unsetenv("DEBUGINFOD_URLS"), os.Setenv("PERF_BUILDID_DIR", empty)
	m.Run()
}

// shell runs a script in dir, once the tools that it needs are known to exist.
func shell(t testing.TB, dir, script string, tools ...string) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("compilers here do not make ELF files")
	}
	for _, tool := range tools {
		testenv.Tool(t, tool)
	}
	testenv.Cmd{Dir: dir}.Run(t, "sh", "-ec", script).OK(t)
}

// buildShapes runs a script beside a copy of the sample program.
func buildShapes(t testing.TB, script string, tools ...string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for _, name := range []string{"shapes.h", "one.cc", "two.cc"} {
		write(t, filepath.Join(dir, name), string(read(t, filepath.Join("testdata", name))))
	}
	shell(t, dir, script, tools...)
	return dir
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func newStore(t testing.TB, options Options) *Store {
	s := NewStore(options)
	t.Cleanup(s.Close)
	return s
}

func buildID(t testing.TB, path string) string {
	t.Helper()
	f, err := objfile.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	return string(f.BuildID())
}

// refTo describes a file as a recording with build IDs does.
func refTo(t testing.TB, path string) Ref { return Ref{Path: path, BuildID: buildID(t, path)} }

func withNames(section []byte) *format.Features {
	return &format.Features{Other: map[format.Feature][]byte{format.FeatureNames: section}}
}

// A site is a byte of code, found with the standard library's reader.
type site struct {
	function     string
	addr, offset uint64
}

// sitesOf lists every step-th byte of the functions in a file that want accepts.
func sitesOf(t testing.TB, path string, step uint64, want func(name string) bool) (sites []site) {
	t.Helper()
	f, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	symbols, err := f.Symbols()
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range symbols {
		if elf.ST_TYPE(s.Info) != elf.STT_FUNC || s.Section == elf.SHN_UNDEF || int(s.Section) >= len(f.Sections) || !want(s.Name) {
			continue
		}
		section := f.Sections[s.Section]
		for addr := s.Value; addr < s.Value+s.Size; addr += step {
			sites = append(sites, site{s.Name, addr, addr - section.Addr + section.Offset})
		}
	}
	if len(sites) == 0 {
		t.Fatalf("%s has none of the functions", path)
	}
	return sites
}

func siteOf(t testing.TB, path, function string) site {
	t.Helper()
	return sitesOf(t, path, 1, func(name string) bool { return name == function })[0]
}

func inShapes(name string) bool {
	return strings.HasPrefix(name, "_Z") || strings.HasPrefix(name, "main")
}

// llvmFrames asks llvm-symbolizer about sites.
func llvmFrames(t testing.TB, path string, sites []site) (all [][]Frame) {
	t.Helper()
	var input strings.Builder
	for _, s := range sites {
		fmt.Fprintf(&input, "%#x\n", s.addr)
	}
	tool := testenv.Tool(t, "llvm-symbolizer")
	output := testenv.Cmd{Stdin: strings.NewReader(input.String())}.Run(t, tool, "--output-style=JSON", "--no-demangle", "--obj="+path).OK(t).Stdout
	for line := range strings.Lines(output) {
		var answer struct {
			Symbol []struct {
				FunctionName, FileName string
				Line, StartLine        int
			}
		}
		if err := json.Unmarshal([]byte(line), &answer); err != nil {
			t.Fatal(err)
		}
		var frames []Frame
		for _, f := range answer.Symbol {
			frames = append(frames, Frame{SystemName: f.FunctionName, File: f.FileName, Line: f.Line, StartLine: f.StartLine})
		}
		all = append(all, frames)
	}
	if len(all) != len(sites) {
		t.Fatalf("%d answers for %d addresses", len(all), len(sites))
	}
	return all
}

func sameSource(got, want []Frame) bool {
	return slices.EqualFunc(got, want, func(a, b Frame) bool {
		return a.SystemName == b.SystemName && filepath.Clean(a.File) == filepath.Clean(b.File) && a.Line == b.Line && a.StartLine == b.StartLine
	})
}

// outerName returns "" for no name.
func outerName(s Symbol) string {
	if len(s.Frames) == 0 {
		return ""
	}
	return s.Frames[len(s.Frames)-1].Name
}

func expectName(t testing.TB, b *Binary, offset uint64, want string) {
	t.Helper()
	if got := outerName(b.Lookup(offset)); got != want {
		t.Errorf("%s+%#x is named %q, want %q (problem: %s)", b.Path(), offset, got, want, b.Problem())
	}
}

func expectProblem(t testing.TB, b *Binary, want string) {
	t.Helper()
	if got := b.Problem(); !strings.Contains(got, want) {
		t.Errorf("problem is %q, want it to mention %q", got, want)
	}
}
