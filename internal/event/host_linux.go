package event

import (
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"gperf/format"
	"gperf/internal/tracefs"
)

// Host returns the machine that gperf runs on.
func Host() *Machine {
	return &Machine{
		PMUs:    os.DirFS("/sys/bus/event_source/devices"),
		Tracefs: sync.OnceValues(tracefs.Open),
		Try: func(attr format.Attr, cpu int) error {
			attr.Flags |= format.FlagDisabled | format.FlagExcludeKernel | format.FlagExcludeHV
			fd, err := Open(&attr, 0, cpu, -1, 0)
			if err != nil {
				return err
			}
			return unix.Close(fd)
		},
	}
}

// Open is perf_event_open. The descriptor closes on exec, and the error is the
// bare errno.
func Open(attr *format.Attr, pid, cpu, group, flags int) (int, error) {
	encoded := attr.Bytes()
	fd, _, errno := unix.Syscall6(unix.SYS_PERF_EVENT_OPEN, uintptr(unsafe.Pointer(&encoded[0])),
		uintptr(pid), uintptr(cpu), uintptr(group), uintptr(flags|unix.PERF_FLAG_FD_CLOEXEC), 0)
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}
