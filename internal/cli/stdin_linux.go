package cli

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// peekStdin returns up to n bytes from the pipe on standard input, if any come
// in time, and leaves them there for whoever they are meant for.
func peekStdin(n int, patience time.Duration) []byte {
	for {
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(unix.Stdin), Events: unix.POLLIN}}, int(patience.Milliseconds()))
		if !errors.Is(err, unix.EINTR) {
			break
		}
	}
	var ends [2]int
	if unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return nil
	}
	defer func() { _, _ = unix.Close(ends[0]), unix.Close(ends[1]) }()
	_, _ = unix.Tee(unix.Stdin, ends[1], n, unix.SPLICE_F_NONBLOCK) // a failure leaves nothing to read
	start := make([]byte, n)
	n, _ = unix.Read(ends[0], start)
	return start[:max(n, 0)]
}
