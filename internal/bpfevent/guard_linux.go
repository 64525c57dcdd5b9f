package bpfevent

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"gperf/probe"
)

// A guard is a copy of this program, under the name below, that deletes a
// group of lasting probes if gperf dies without doing so.
const guardName = "probe guard"

func init() { //nolint:gochecknoinits // the copy must not run the program's main
	if len(os.Args) == 2 && os.Args[0] == guardName {
		signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
		// So that killing gperf by its name spares the guard.
		_ = os.WriteFile("/proc/self/comm", []byte(guardName), 0)
		_, _ = io.Copy(io.Discard, os.Stdin) // until gperf's end of the pipe closes
		if deleteGroup(os.Args[1]) != nil {
			os.Exit(1)
		}
		os.Exit(0)
	}
}

// groupFormat holds gperf's pid, and a random part since other pid namespaces
// have the same pids.
const groupFormat = "gperf_%d_%x"

func newGroup() string { return fmt.Sprintf(groupFormat, os.Getpid(), rand.Uint32()) }

// deleteAbandoned deletes the probes of runs that died together with their
// guards. The kernel refuses to delete one that is in use.
func deleteAbandoned() {
	events, _ := probe.List()
	for _, event := range events {
		var pid, random int
		if _, err := fmt.Sscanf(event.Group, groupFormat, &pid, &random); err == nil && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			_ = probe.Delete(event)
		}
	}
}

type guard struct {
	group   string
	process *exec.Cmd
}

func startGuard(group string) (*guard, error) {
	process := &exec.Cmd{Path: "/proc/self/exe", Args: []string{guardName, group}, Dir: "/", SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	_, err := process.StdinPipe() // the Cmd keeps it open until Wait
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the process that removes probes after a crash: %w", err)
	}
	return &guard{group, process}, nil
}

// close deletes the probes, whose events must have been closed.
func (g *guard) close() error {
	err := deleteGroup(g.group)
	_ = g.process.Process.Kill()
	_ = g.process.Wait()
	return err
}

func deleteGroup(group string) error {
	events, err := probe.List()
	// The kernel may still be closing the events of a gperf that was killed.
	deadline := time.Now().Add(time.Minute)
	for _, event := range events {
		if event.Group != group {
			continue
		}
		failure := probe.Delete(event)
		for ; errors.Is(failure, syscall.EBUSY) && time.Now().Before(deadline); failure = probe.Delete(event) {
			time.Sleep(5 * time.Millisecond)
		}
		err = errors.Join(err, failure)
	}
	if errors.Is(err, os.ErrPermission) && events == nil {
		return nil // then none was created either
	}
	return err
}
