package testenv

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// defaultLimit exists to end hangs, not to measure speed.
const defaultLimit = 5 * time.Minute

// Result is what a finished command left. Print it with %v in a failure.
type Result struct {
	Command        string
	Stdout, Stderr string
	Status         int // 128 plus the signal's number if one ended it
}

func (r Result) String() string {
	return fmt.Sprintf("%s\nstatus %d\nstdout:\n%s\nstderr:\n%s", r.Command, r.Status, abridge(r.Stdout), abridge(r.Stderr))
}

func abridge(text string) string {
	const keep = 4000
	if len(text) <= 2*keep {
		return text
	}
	return text[:keep] + "\n[...]\n" + text[len(text)-keep:]
}

// OK ends the test unless the command succeeded.
func (r Result) OK(t testing.TB) Result {
	t.Helper()
	if r.Status != 0 {
		t.Fatalf("command failed: %v", r)
	}
	return r
}

// Cmd says how to run a command. The zero value is ready to use.
type Cmd struct {
	Dir    string
	Env    []string // added to the test's own
	Stdin  io.Reader
	Limit  time.Duration // five minutes if zero
	Nobody bool          // give up root, if we have it; see PublicDir
}

// Run runs a command to its end, whatever its status.
func Run(t testing.TB, program string, args ...string) Result {
	t.Helper()
	return Cmd{}.Run(t, program, args...)
}

// Run runs a command to its end, whatever its status.
func (c Cmd) Run(t testing.TB, program string, args ...string) Result {
	t.Helper()
	return c.Start(t, program, args...).Wait()
}

// Process is a running command. It is killed, with its process group, at its
// time limit or when the test ends.
type Process struct {
	*os.Process
	t              testing.TB
	cmd            *exec.Cmd
	ctx            context.Context
	wait           func() error
	stdout, stderr syncBuffer
}

// Start starts a command.
func (c Cmd) Start(t testing.TB, program string, args ...string) *Process {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(c.Limit, defaultLimit))
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	p := &Process{t: t, cmd: cmd, ctx: ctx, wait: sync.OnceValue(cmd.Wait)}
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Dir, c.Stdin, &p.stdout, &p.stderr
	// A developer's debuginfod servers must not be asked about test binaries.
	cmd.Env = append(append(cmd.Environ(), "DEBUGINFOD_URLS="), c.Env...)
	cmd.WaitDelay = 10 * time.Second // an orphan may hold the pipes open
	confine(cmd, c.Nobody)
	must(t, cmd.Start())
	p.Process = cmd.Process
	t.Cleanup(func() {
		cancel()
		_ = p.wait()
	})
	return p
}

// Stdout returns what the process has printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has printed on standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Wait waits for the process and ends the test if it hit its time limit.
func (p *Process) Wait() Result {
	p.t.Helper()
	err := p.wait()
	if p.cmd.ProcessState == nil {
		p.t.Fatal(err)
	}
	result := Result{p.cmd.String(), p.Stdout(), p.Stderr(), p.cmd.ProcessState.ExitCode()}
	if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		result.Status = 128 + int(status.Signal())
	}
	if err != nil && p.ctx.Err() != nil {
		p.t.Fatalf("command timed out: %v", result)
	}
	return result
}

// Eventually polls until done returns true. Use it instead of sleeping.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > defaultLimit {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
