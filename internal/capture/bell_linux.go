package capture

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// A bell rings when any of some descriptors becomes readable.
//
// It waits in Go's poller. Each time that a goroutine waits in a system call,
// the runtime's monitor wakes some sixty times to look at it, which costs a
// busy machine more than all the unwinding does.
type bell <-chan struct{}

// newBell watches fds until the session stops.
func (s *Session) newBell(fds []int) (bell, error) {
	rung := make(chan struct{}, 1)
	ring := func(uintptr) (done bool) {
		select {
		case rung <- struct{}{}:
		default:
		}
		return false
	}
	for _, fd := range fds {
		own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return nil, fmt.Errorf("cannot wait for a ring: %w; raise 'ulimit -n'", err)
		}
		// These fail only for a closed descriptor, which is how the reading ends.
		_ = unix.SetNonblock(own, true)
		file := os.NewFile(uintptr(own), "ring")
		raw, _ := file.SyscallConn()
		s.background.Go(func() { _ = raw.Read(ring) })
		s.background.Go(func() {
			<-s.ctx.Done()
			_ = file.Close()
		})
	}
	return rung, nil
}
