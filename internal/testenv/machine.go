package testenv

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"gperf/internal/testenv/guestwire"
)

// platform is how to emulate one architecture.
type platform struct {
	goarch, emulator, console string
	args                      []string
}

var (
	amd64 = platform{"amd64", "qemu-system-x86_64", "ttyS0", []string{"-cpu", "max"}}
	// QEMU's own signing algorithm is many times quicker than the architected one.
	arm64 = platform{"arm64", "qemu-system-aarch64", "ttyAMA0", []string{"-machine", "virt", "-cpu", "max,pauth-impdef=on,sve=off"}}
)

// machine is one kernel under QEMU. Its lock is held for a whole test.
type machine struct {
	sync.Mutex
	platform
	dir string // what scripts/fetch-kernels unpacked

	qemu      *exec.Cmd // nil until booted
	requests  *gob.Encoder
	replies   *gob.Decoder
	consoleAt string
	installed map[string]bool
}

func (m *machine) boot(t testing.TB) {
	t.Helper()
	qemu := Tool(t, m.emulator)
	image := m.initramfs(t)
	scratch, err := os.MkdirTemp(shared.dir, "guest-")
	must(t, err)
	initrd := filepath.Join(scratch, "initrd")
	must(t, os.WriteFile(initrd, image, 0o644))
	m.consoleAt, m.installed = filepath.Join(scratch, "console"), map[string]bool{}

	// The kernel's own watchdogs would take a loaded host for a fault.
	cmdline := "console=" + m.console + " quiet panic=-1 mitigations=off no_timer_check tsc=reliable nosoftlockup" +
		" rcupdate.rcu_cpu_stall_suppress=1 rcupdate.rcu_expedited=1 cryptomgr.notests init_on_alloc=0"
	cmd := exec.Command(qemu, append([]string{
		// With a thread for each CPU, QEMU 7.2 now and then runs stale code while
		// the kernel patches itself, as it does for every probe, and that panics.
		"-accel", "tcg,thread=single",
		"-smp", "2", "-m", "2G", "-nodefaults", "-display", "none", "-no-reboot",
		"-kernel", filepath.Join(m.dir, "vmlinuz"), "-initrd", initrd, "-append", cmdline,
		"-serial", "file:" + m.consoleAt, "-chardev", "stdio,id=host,signal=off",
		"-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=host,nr=1",
	}, m.args...)...)
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	m.qemu, m.requests, m.replies = cmd, gob.NewEncoder(in), gob.NewDecoder(out)
	_, err = m.exchange(nil)
	must(t, err)
}

// initramfs holds only what it takes to open the port. The rest goes through it.
func (m *machine) initramfs(t testing.TB) []byte {
	t.Helper()
	var archive bytes.Buffer
	add := func(name string, mode int, data []byte) {
		// The "newc" cpio format.
		fmt.Fprintf(&archive, "070701%08x%08x%016x%08x%08x%08x%032x%08x%08x%s\x00", 0, mode, 0, 1, 0, len(data), 0, len(name)+1, 0, name)
		archive.Write(make([]byte, -archive.Len()&3))
		archive.Write(data)
		archive.Write(make([]byte, -archive.Len()&3))
	}
	const folder, program = 0o040755, 0o100755
	add("bin", folder, nil)
	add("boot", folder, nil)
	add("bin/busybox", program, readFile(t, filepath.Join(m.dir, "busybox")))
	add("init", program, readFile(t, goBuild(t, "internal/testenv/guestinit", "linux", m.goarch)))
	for i, path := range m.moduleFiles(t, "virtio_pci", "virtio_console") {
		add(fmt.Sprintf("boot/%02d.ko", i), program, readFile(t, path))
	}
	add("TRAILER!!!", 0, nil)
	return archive.Bytes()
}

// exchange sends a request, if there is one, and awaits the reply. A guest
// that does not answer is stopped.
func (m *machine) exchange(request *guestwire.Request) (reply guestwire.Reply, err error) {
	if m.qemu == nil {
		return reply, errors.New("the guest has stopped")
	}
	limit, process := defaultLimit, m.qemu.Process
	if request != nil && request.Limit > 0 {
		limit = request.Limit + time.Minute
	}
	defer time.AfterFunc(limit, func() { _ = process.Kill() }).Stop()
	if request != nil {
		err = m.requests.Encode(request)
	}
	if err == nil {
		err = m.replies.Decode(&reply)
	}
	if err != nil {
		m.stop()
		console, _ := os.ReadFile(m.consoleAt)
		return reply, fmt.Errorf("the guest hung or crashed: %w\nconsole:\n%s", err, abridge(string(console)))
	}
	if reply.Error != "" {
		return reply, errors.New("guest: " + reply.Error)
	}
	return reply, nil
}

func (m *machine) stop() {
	if m.qemu != nil {
		_ = m.qemu.Process.Kill()
		_ = m.qemu.Wait()
		m.qemu = nil
	}
}
