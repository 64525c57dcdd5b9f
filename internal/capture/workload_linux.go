package capture

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Go cannot run code between fork and exec, yet events and BPF programs need
// the workload's pid before its first instruction. So the workload starts as
// a copy of this program under the name below, which waits on a socket and
// then execs the command.
const pausedName = "gperf: waiting to run"

// Only during init is a goroutine sure to be on the process's first thread,
// which is the one that carries the events through exec.
func init() { //nolint:gochecknoinits // see above
	if len(os.Args) > 3 && os.Args[0] == pausedName {
		socket, _ := strconv.Atoi(os.Args[1])
		os.Exit(execWhenReleased(os.NewFile(uintptr(socket), "socket"), os.Args[2], os.Args[3:]))
	}
}

func execWhenReleased(socket *os.File, path string, args []string) (status int) {
	syscall.CloseOnExec(int(socket.Fd()))
	_, _ = socket.Write([]byte{0})
	if _, err := socket.Read([]byte{0}); err != nil {
		return 1 // the recorder gave up, or died
	}
	err := syscall.Exec(path, args, os.Environ())
	if errors.Is(err, syscall.ENOEXEC) && isScript(path) {
		err = syscall.Exec("/bin/sh", append([]string{"sh", path}, args[1:]...), os.Environ())
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	_ = binary.Write(socket, binary.NativeEndian, uint32(errno))
	return 127
}

// isScript tells a script without a #! line, which shells run, from a binary
// for another machine.
func isScript(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var magic [4]byte
	_, _ = file.Read(magic[:])
	return string(magic[:]) != "\x7fELF"
}

// workload is the command that a session runs.
type workload struct {
	name     string
	process  *os.Process
	socket   *os.File
	released bool
	// exited is closed once status is set.
	exited chan struct{}
	status int
}

// startWorkload returns once the workload's process exists and is asleep.
func startWorkload(args []string, stdout *os.File) (*workload, error) {
	path, err := exec.LookPath(args[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // the user's own PATH may hold "."
		return nil, fmt.Errorf("cannot run %q: %w", args[0], errors.Unwrap(err))
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	w := &workload{name: args[0], socket: os.NewFile(uintptr(pair[0]), "socket"), exited: make(chan struct{})}
	// The socket keeps its number: handing it over as descriptor 3 would
	// replace one that the command inherits, such as make's job server.
	if _, err = unix.FcntlInt(uintptr(pair[1]), unix.F_SETFD, 0); err == nil {
		w.process, err = os.StartProcess("/proc/self/exe", append([]string{pausedName, strconv.Itoa(pair[1]), path}, args...),
			&os.ProcAttr{Files: []*os.File{os.Stdin, stdout, os.Stderr}})
	}
	unix.Close(pair[1])
	if err != nil {
		w.socket.Close()
		return nil, fmt.Errorf("cannot start %q: %w", args[0], err)
	}
	go w.wait()
	if _, err := w.socket.Read([]byte{0}); err != nil {
		w.abandon()
		return nil, fmt.Errorf("the process for %q ended before it could run", args[0])
	}
	return w, nil
}

func (w *workload) wait() {
	defer close(w.exited)
	state, err := w.process.Wait()
	if err != nil {
		w.status = 1
		return
	}
	w.status = state.ExitCode()
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		w.status = 128 + int(status.Signal())
	}
}

// release lets the command run, and returns once its exec has succeeded.
func (w *workload) release() error {
	defer w.socket.Close()
	if _, err := w.socket.Write([]byte{0}); err != nil {
		return fmt.Errorf("the process for %q ended before it could run", w.name)
	}
	var errno uint32
	if err := binary.Read(w.socket, binary.NativeEndian, &errno); !errors.Is(err, io.EOF) {
		if syscall.Errno(errno) == syscall.ENOENT {
			return fmt.Errorf("cannot run %q: its interpreter or dynamic loader does not exist", w.name)
		}
		return fmt.Errorf("cannot run %q: %w", w.name, syscall.Errno(errno))
	}
	w.released = true
	return nil
}

// abandon ends a workload whose command never ran.
func (w *workload) abandon() {
	w.socket.Close()
	<-w.exited
}

func (w *workload) running() bool {
	select {
	case <-w.exited:
		return false
	default:
		return true
	}
}
