package bpfloader

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// CheckPrivilege reports whether this process may load tracing programs, on
// a kernel that has BPF, and names the capabilities that it lacks.
func CheckPrivilege() error {
	// Asking for a map with no attributes fails everywhere, but tells how.
	_, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_MAP_CREATE, 0, 0)
	if errno == unix.ENOSYS {
		return &Error{Stage: StageLoad, Err: errno}
	}
	var sets [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	has := func(capability int) bool { return sets[capability/32].Effective>>(capability%32)&1 != 0 }
	var lacking []string
	for name, capability := range map[string]int{"CAP_BPF": unix.CAP_BPF, "CAP_PERFMON": unix.CAP_PERFMON} {
		if !has(capability) && !has(unix.CAP_SYS_ADMIN) {
			lacking = append(lacking, name)
		}
	}
	slices.Sort(lacking)
	switch {
	case len(lacking) > 0:
		return &Error{Stage: StageLoad, Err: unix.EPERM, Detail: "this process lacks " + strings.Join(lacking, " and ")}
	case errno == unix.EPERM:
		return &Error{Stage: StageLoad, Err: errno, Detail: "a container's seccomp profile, user namespace or security module forbids bpf(2)"}
	}
	return nil
}
