// Stepped makes Go frames, on the goroutine's stack and on the system's. The
// test single-steps it between the two signals.
package main

import (
	"runtime"
	"slices"
	"syscall"
	"time"
	_ "unsafe" // for linkname
)

// Only the first thread is stepped.
func init() { runtime.LockOSThread() }

//go:linkname forbidPreemption runtime.procPin
func forbidPreemption() int

var sink int

//go:noinline
func recurse(depth int) {
	var pad [4]int
	if pad[depth%4] = sink; depth > 0 {
		recurse(depth - 1)
	}
	sink += pad[sink%4]
}

func mark(pid int) {
	_, _, _ = syscall.RawSyscall(syscall.SYS_TGKILL, uintptr(pid), uintptr(pid), uintptr(syscall.SIGUSR2))
}

func main() {
	pid := syscall.Getpid()
	recurse(2000) // a stack that grew while it was stepped would move
	forbidPreemption()
	mark(pid)
	recurse(12)
	slices.SortFunc([]int{3, 1, 2}, func(a, b int) int { return a - b })
	runtime.Callers(0, make([]uintptr, 2)) // systemstack
	time.Now()                             // the vDSO
	mark(pid)
}
