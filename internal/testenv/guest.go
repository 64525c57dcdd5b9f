package testenv

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"gperf/internal/testenv/guestwire"
)

// Guest is one test's use of a Debian kernel under QEMU: two slow CPUs, 2 GB,
// kprobes and BTF, no hardware counters and no network but loopback.
//
// Scripts run as root in busybox's shell, in the world-writable folder /work,
// with gperf and Debian's perf on PATH and tracefs, bpffs and cgroup2 mounted.
// "su nobody -c '...'" drops privileges; perf_event_paranoid starts at 3.
//
// After a test its processes are killed, /work is emptied and perf's sysctls
// are restored; anything else the test undoes itself. After a failed test the
// next one gets a fresh boot.
type Guest struct {
	Kernel string        // "6.1", "6.12" or ARM64
	Limit  time.Duration // for each script; five minutes if zero

	t       testing.TB
	machine *machine
}

// ARM64 names, for OneGuest, Linux 6.12 on arm64. That guest has gperf and
// busybox but none of the host's programs, so no perf.
const ARM64 = "6.12-arm64"

// Guests runs test as a subtest on each kernel, side by side, and returns when
// both are done. The subtests must not call t.Parallel.
func Guests(t *testing.T, test func(t *testing.T, g *Guest)) {
	var running sync.WaitGroup
	for _, kernel := range []string{"6.1", "6.12"} {
		running.Go(func() {
			t.Run(kernel, func(t *testing.T) { test(t, OneGuest(t, kernel)) })
		})
	}
	running.Wait()
}

// OneGuest reserves the guest with that kernel until the test ends, booting it
// if need be.
func OneGuest(t testing.TB, kernel string) *Guest {
	t.Helper()
	if testing.Short() {
		t.Skip("guests are left out by -short")
	}
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		t.Skip("guests borrow their programs from a linux/amd64 host")
	}
	cache, _ := os.UserCacheDir()
	dir := filepath.Join(cache, "gperf-test", "kernels", kernel)
	if _, err := os.Stat(dir); err != nil {
		Missing(t, "no %s guest kernel: run scripts/fetch-kernels", kernel)
	}
	platform := amd64
	if kernel == ARM64 {
		platform = arm64
	}
	stored, _ := shared.machines.LoadOrStore(kernel, &machine{platform: platform, dir: dir})
	m := stored.(*machine)
	m.Lock()
	t.Cleanup(func() {
		defer m.Unlock()
		if t.Failed() {
			m.stop()
		} else if _, err := m.exchange(&guestwire.Request{Op: guestwire.Reset}); err != nil {
			m.stop()
		}
	})
	if m.qemu == nil {
		m.boot(t)
	}
	g := &Guest{Kernel: kernel, t: t, machine: m}
	g.installOnce(goBuild(t, "cmd/gperf", "linux", m.goarch), "/usr/bin/gperf")
	if kernel != ARM64 {
		g.Install("perf")
	}
	return g
}

// Write creates an executable file; a relative name is under /work.
func (g *Guest) Write(name string, data []byte) {
	g.t.Helper()
	_, err := g.machine.exchange(&guestwire.Request{Op: guestwire.Write, Path: name, Data: data})
	must(g.t, err)
}

// Put copies files of the host into /work, and installs the shared libraries
// of those that are programs.
func (g *Guest) Put(files ...string) {
	g.t.Helper()
	for _, file := range files {
		g.Write(filepath.Base(file), readFile(g.t, file))
		g.installLibraries(file)
	}
}

// Install puts a program from the host's PATH in the guest's /usr/bin.
// busybox's shell prefers its own applets: call a namesake by its full path.
func (g *Guest) Install(name string) {
	g.t.Helper()
	program := Tool(g.t, name)
	if g.installOnce(program, "/usr/bin/"+filepath.Base(name)) {
		g.installLibraries(program)
	}
}

func (g *Guest) installLibraries(program string) {
	g.t.Helper()
	for _, library := range libraries(g.t, program) {
		g.installOnce(library, library)
	}
}

func (g *Guest) installOnce(from, to string) bool {
	g.t.Helper()
	if g.machine.installed[to] {
		return false
	}
	g.Write(to, readFile(g.t, from))
	g.machine.installed[to] = true
	return true
}

// LoadModule loads a module of the kernel's package, such as "brd", "dummy" or
// "loop", after those it needs. Their files are /lib/modules/NAME.ko.
func (g *Guest) LoadModule(name string) {
	g.t.Helper()
	files := g.machine.moduleFiles(g.t, name)
	if len(files) == 0 {
		g.t.Fatalf("Linux %s has no module %s", g.Kernel, name)
	}
	for _, file := range files {
		to := "/lib/modules/" + filepath.Base(file)
		g.installOnce(file, to)
		loaded := strings.ReplaceAll(strings.TrimSuffix(path.Base(to), ".ko"), "-", "_")
		g.Run(fmt.Sprintf("[ -e /sys/module/%s ] || insmod %s", loaded, to)).OK(g.t)
	}
}

// Run runs a shell script to its end, whatever its status. What it starts in
// the background lives until the test ends.
func (g *Guest) Run(script string) Result {
	g.t.Helper()
	reply, err := g.machine.exchange(&guestwire.Request{Op: guestwire.Run, Data: []byte(script), Limit: cmp.Or(g.Limit, defaultLimit)})
	result := Result{script, string(reply.Stdout), string(reply.Stderr), reply.Status}
	if err != nil {
		g.t.Fatalf("%v\nin script: %v", err, result)
	}
	return result
}

// Read returns the contents of a file in the guest.
func (g *Guest) Read(name string) []byte {
	g.t.Helper()
	reply, err := g.machine.exchange(&guestwire.Request{Op: guestwire.Read, Path: name})
	must(g.t, err)
	return reply.Stdout
}

// Get copies a file out of the guest and returns the copy's path, which lasts
// until the test ends.
func (g *Guest) Get(name string) string {
	g.t.Helper()
	local := filepath.Join(g.t.TempDir(), path.Base(name))
	must(g.t, os.WriteFile(local, g.Read(name), 0o600))
	return local
}
