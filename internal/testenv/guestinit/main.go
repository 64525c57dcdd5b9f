//go:build linux

// Command guestinit is process 1 of a test guest. It sets the system up and
// serves guestwire requests on a virtio serial port. When it exits the kernel
// panics, which ends QEMU.
package main

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"gperf/internal/testenv/guestwire"
)

const setUp = `set -e
/bin/busybox --install -s /bin
mkdir -p /proc /sys /tmp /root /etc /run /mnt /usr/bin
chmod 755 /
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mkdir /dev/pts /dev/shm
ln -s /proc/self/fd /dev/fd
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /tmp
mount -t tracefs tracefs /sys/kernel/tracing
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t bpf bpf /sys/fs/bpf
printf 'root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/tmp:/bin/sh\n' >/etc/passwd
printf 'root:x:0:\nnogroup:x:65534:\n' >/etc/group
hostname guest
ip link set lo up
for module in /boot/*.ko; do [ ! -e $module ] || insmod $module; done
until [ -e /dev/vport*p1 ]; do usleep 10000; done
ln -s /dev/vport*p1 /dev/host
`

func main() {
	if os.Getpid() != 1 {
		log.Fatal("guestinit runs only as process 1 of a test guest")
	}
	log.Fatal(serve())
}

func serve() error {
	os.Clearenv()
	if err := errors.Join(os.Setenv("PATH", "/usr/bin:/bin"), os.Setenv("HOME", "/root")); err != nil {
		return err
	}
	shell := exec.Command("/bin/busybox", "sh", "-c", setUp)
	shell.Stdin, shell.Stdout, shell.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := shell.Run(); err != nil {
		return err
	}
	port, err := os.OpenFile("/dev/host", os.O_RDWR, 0)
	if err != nil {
		return err
	}
	guest := system{sysctls: readSysctls(), exits: make(chan exit, 1<<16)}
	if err := guest.reset(); err != nil {
		return err
	}
	guest.reapChildren()
	in, out := gob.NewDecoder(bufio.NewReaderSize(port, 1<<16)), gob.NewEncoder(port)
	for reply := (guestwire.Reply{}); ; {
		var request guestwire.Request
		if err := out.Encode(reply); err != nil {
			return err
		}
		if err := in.Decode(&request); err != nil {
			return err
		}
		if reply, err = guest.handle(request); err != nil {
			reply.Error = err.Error()
		}
	}
}

func (s *system) handle(request guestwire.Request) (reply guestwire.Reply, err error) {
	switch request.Op {
	case guestwire.Write:
		if err = os.MkdirAll(filepath.Dir(request.Path), 0o755); err == nil {
			_ = os.Remove(request.Path) // it may be running, or a link to busybox
			err = os.WriteFile(request.Path, request.Data, 0o755)
		}
	case guestwire.Read:
		reply.Stdout, err = os.ReadFile(request.Path)
	case guestwire.Run:
		return s.run(request.Data, request.Limit)
	case guestwire.Reset:
		err = s.reset()
	}
	return reply, err
}

// run collects output in files, not pipes, so that a script may leave
// processes in the background and so that init stays asleep while it runs.
func (s *system) run(script []byte, limit time.Duration) (reply guestwire.Reply, err error) {
	if err := os.WriteFile("/run/script", script, 0o644); err != nil {
		return reply, err
	}
	_, _ = os.Remove("/run/stdout"), os.Remove("/run/stderr")
	pid, err := syscall.ForkExec("/bin/sh",
		[]string{"sh", "-c", "exec sh /run/script </dev/null >>/run/stdout 2>>/run/stderr"},
		&syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setsid: true}})
	if err != nil {
		return reply, err
	}
	reply.Status, err = s.wait(pid, limit)
	reply.Stdout, _ = os.ReadFile("/run/stdout")
	reply.Stderr, _ = os.ReadFile("/run/stderr")
	return reply, err
}

func (s *system) wait(pid int, limit time.Duration) (int, error) {
	timeout := time.After(limit)
	for {
		select {
		case <-timeout:
			return -1, fmt.Errorf("still running after %v", limit)
		case child := <-s.exits:
			if child.pid != pid {
				continue
			}
			if child.status.Signaled() {
				return 128 + int(child.status.Signal()), nil
			}
			return child.status.ExitStatus(), nil
		}
	}
}
