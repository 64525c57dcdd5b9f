package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
)

// shared is what outlives single tests. Main owns it.
var shared struct {
	dir      string
	builds   sync.Map // binary's path → func() error
	machines sync.Map // kernel name → *machine
}

// Main must be the TestMain of a package that uses Gperf, GoProgram or guests.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "gperf-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	if err := os.Chmod(dir, 0o755); err != nil {
		panic(err)
	}
	shared.dir = dir
	m.Run()
	for _, guest := range shared.machines.Range {
		guest.(*machine).stop()
	}
}

// Gperf returns the path of the gperf binary, built once.
func Gperf(t testing.TB) string {
	t.Helper()
	return GoProgram(t, "cmd/gperf")
}

// GoProgram builds, once and statically, the main package in a folder given
// relative to the repository's root. The binary is named after the folder.
func GoProgram(t testing.TB, pkg string) string {
	t.Helper()
	return goBuild(t, pkg, runtime.GOOS, runtime.GOARCH)
}

func goBuild(t testing.TB, pkg, goos, goarch string) string {
	t.Helper()
	if shared.dir == "" {
		t.Fatal("this package needs: func TestMain(m *testing.M) { testenv.Main(m) }")
	}
	binary := filepath.Join(shared.dir, goos+"-"+goarch, pkg, path.Base(pkg))
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "./"+pkg)
	cmd.Dir = Source(t)
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
	if os.Getenv("GPERF_TEST_RACE") == "1" && pkg == "cmd/gperf" { // set by "make race"
		cmd.Args, cmd.Env = slices.Insert(cmd.Args, 2, "-race"), append(cmd.Env, "CGO_ENABLED=1")
	}
	build, _ := shared.builds.LoadOrStore(binary, sync.OnceValue(func() error {
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("building %s: %w\n%s", pkg, err, out)
		}
		return nil
	}))
	must(t, build.(func() error)())
	return binary
}

// Compile writes source to a file called name in a new public folder and runs
// "compiler name flags... -o OUT" there. It returns OUT, the file's path
// without its ending. Pass -static for a program that goes into a guest.
func Compile(t testing.TB, compiler, name, source string, flags ...string) string {
	t.Helper()
	return compile(t, compiler, name, source, "", flags)
}

// CompileBPF compiles C source to a BPF object with BTF and returns the path
// of that file, prog.o. The source may include libbpf's headers.
func CompileBPF(t testing.TB, source string, flags ...string) string {
	t.Helper()
	if _, err := os.Stat("/usr/include/bpf/bpf_helpers.h"); err != nil {
		Missing(t, "libbpf's headers are not installed")
	}
	kernelArch, triple := "x86", "x86_64-linux-gnu"
	if runtime.GOARCH == "arm64" {
		kernelArch, triple = "arm64", "aarch64-linux-gnu"
	}
	base := []string{"-target", "bpf", "-O2", "-g", "-c", "-D__TARGET_ARCH_" + kernelArch, "-I/usr/include/" + triple}
	return compile(t, "clang", "prog.c", source, ".o", append(base, flags...))
}

// ARM64Libraries holds the loader and libc of programs from CompileARM64.
const ARM64Libraries = "/usr/aarch64-linux-gnu/lib"

// CompileARM64 is like Compile, for the ARM64 guest.
func CompileARM64(t testing.TB, name, source string, flags ...string) string {
	t.Helper()
	if _, err := os.Stat(ARM64Libraries + "/libc.a"); err != nil {
		Missing(t, "libc6-dev-arm64-cross is not installed")
	}
	return Compile(t, "aarch64-linux-gnu-gcc", name, source, flags...)
}

func compile(t testing.TB, compiler, name, source, ending string, flags []string) string {
	t.Helper()
	compiler = Tool(t, compiler)
	dir := PublicDir(t)
	must(t, os.WriteFile(filepath.Join(dir, name), []byte(source), 0o644))
	out := filepath.Join(dir, strings.TrimSuffix(name, filepath.Ext(name))+ending)
	args := append(append([]string{name}, flags...), "-o", out)
	Cmd{Dir: dir}.Run(t, compiler, args...).OK(t)
	return out
}
