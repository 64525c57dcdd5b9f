//go:build linux

package main

import (
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"gperf/internal/testenv/guestwire"
)

// system is the state that one test must not leave to the next.
type system struct {
	sysctls map[string][]byte
	exits   chan exit
}

type exit struct {
	pid    int
	status syscall.WaitStatus
}

func readSysctls() map[string][]byte {
	paths, _ := filepath.Glob("/proc/sys/kernel/perf_event_*")
	values := map[string][]byte{}
	for _, path := range append(paths, "/proc/sys/kernel/kptr_restrict", "/proc/sys/kernel/sched_schedstats") {
		if value, err := os.ReadFile(path); err == nil {
			values[path] = value
		}
	}
	return values
}

// reapChildren collects scripts and orphans as they exit.
func (s *system) reapChildren() {
	exited := make(chan os.Signal, 1)
	signal.Notify(exited, syscall.SIGCHLD)
	go func() {
		for range exited {
			for {
				var status syscall.WaitStatus
				pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
				if pid <= 0 {
					break
				}
				s.exits <- exit{pid, status}
			}
		}
	}()
}

func (s *system) reset() error {
	// Every user process descends from init, so no children means none at all.
	for {
		_ = syscall.Kill(-1, syscall.SIGKILL)
		if _, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); errors.Is(err, syscall.ECHILD) {
			break
		}
		time.Sleep(time.Millisecond)
	}
	for len(s.exits) > 0 {
		<-s.exits
	}
	for path, value := range s.sysctls {
		if now, _ := os.ReadFile(path); string(now) != string(value) {
			if err := os.WriteFile(path, value, 0); err != nil {
				return err
			}
		}
	}
	const dir = guestwire.WorkDir
	return errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o777), os.Chmod(dir, 0o777), os.Chdir(dir))
}
