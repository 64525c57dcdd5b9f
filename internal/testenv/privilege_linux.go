package testenv

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/features"
	"golang.org/x/sys/unix"
)

// PerfEvents requires that this user may sample its own processes.
func PerfEvents(t testing.TB) {
	t.Helper()
	attr := unix.PerfEventAttr{
		Type:   unix.PERF_TYPE_SOFTWARE,
		Config: unix.PERF_COUNT_SW_CPU_CLOCK,
		Size:   uint32(unsafe.Sizeof(unix.PerfEventAttr{})),
		Bits:   unix.PerfBitDisabled | unix.PerfBitExcludeKernel,
	}
	fd, err := unix.PerfEventOpen(&attr, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if err != nil {
		Missing(t, "perf_event_open: %v", err)
	}
	must(t, unix.Close(fd))
}

// Root requires real root, not that of a confined container, on a kernel with
// perf events and tracepoints.
func Root(t testing.TB) {
	t.Helper()
	var caps [2]unix.CapUserData
	must(t, unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &caps[0]))
	if os.Geteuid() != 0 || caps[0].Effective&(1<<unix.CAP_SYS_ADMIN) == 0 {
		Missing(t, "needs root with CAP_SYS_ADMIN")
	}
	PerfEvents(t)
	if _, err := os.Stat("/sys/bus/event_source/devices/tracepoint"); err != nil {
		Missing(t, "needs a kernel with tracepoints: %v", err)
	}
}

// BPF requires Root, tracing programs and the kernel's BTF.
func BPF(t testing.TB) {
	t.Helper()
	Root(t)
	if err := features.HaveProgramType(ebpf.TracePoint); err != nil {
		Missing(t, "cannot load BPF programs: %v", err)
	}
	if _, err := os.Stat("/sys/kernel/btf/vmlinux"); err != nil {
		Missing(t, "needs a kernel with BTF: %v", err)
	}
}

const nobody = 65534

// confine gives cmd its own process group, so that a time limit ends its
// children too.
func confine(cmd *exec.Cmd, unprivileged bool) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if unprivileged && os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	cmd.Cancel = func() error { return unix.Kill(-cmd.Process.Pid, unix.SIGKILL) }
}
