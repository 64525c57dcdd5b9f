//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A measurement is one run of a command. Times are in seconds.
type measurement struct {
	wall     float64
	cpu      float64 // without a timed workload's
	peak     float64 // resident bytes; with a timed workload, the recorder's own
	workload float64 // the wall time of a timed workload, or zero
	written  float64 // bytes of perf.data
	lost     string  // the command's own words on loss
	stopped  bool    // at the time limit
}

// An absentError names a program that is not installed.
type absentError string

func (e absentError) Error() string { return string(e) + " is absent" }

// compare runs a row's commands in turn and prints the row.
func (b *bench) compare(r row) error {
	var c comparison
	for run := range cmp.Or(r.runs, b.runs) {
		sides := []struct {
			command string
			results *[]measurement
		}{{r.ours, &c.ours}, {r.peer, &c.peer}, {r.bare, &c.bare}}
		// A command leaves the machine warmer or dirtier for the next one.
		if run%2 == 1 {
			slices.Reverse(sides)
		}
		for _, side := range sides {
			if side.command == "" {
				continue
			}
			isPeer := side.results == &c.peer
			m, reused := b.slowResults[side.command]
			if !reused {
				var err error
				if m, err = b.run(side.command, b.limit); isPeer && err != nil {
					c.peerError, r.peer = err, ""
					log.Printf("%s: %v", r.name, err)
					continue
				} else if err != nil {
					return err
				}
			}
			if m.stopped || isPeer && m.wall > b.slow.Seconds() {
				b.slowResults[side.command], c.peerOnce = m, isPeer
			}
			*side.results = append(*side.results, m)
		}
	}
	c.print(r)
	return nil
}

// run runs a shell command in an empty folder.
func (b *bench) run(command string, limit time.Duration) (m measurement, err error) {
	dir, err := os.MkdirTemp(b.scratch, "")
	if err != nil {
		return m, err
	}
	defer os.RemoveAll(dir)
	stderr, err := os.Create(filepath.Join(dir, "stderr"))
	if err != nil {
		return m, err
	}
	defer stderr.Close()

	script := strings.ReplaceAll(b.expand(command), "timed ", "bench timed ")
	timed := strings.Contains(command, "timed ")
	wrapsWorkload := timed && !strings.Contains(command, "exec ")
	if wrapsWorkload {
		script = "exec " + script // so that the recorder is the process that we watch
	}
	ctx, cancel := context.WithTimeout(b.ctx, limit)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-ec", script)
	cmd.Dir, cmd.Stderr = dir, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return m, err
	}
	ownPeak := make(chan float64, 1)
	if timed {
		go func() { ownPeak <- watchPeak(ctx, cmd.Process.Pid) }()
	}
	err = cmd.Wait()
	m.wall, m.stopped = time.Since(start).Seconds(), errors.Is(ctx.Err(), context.DeadlineExceeded)
	_ = cmd.Cancel() // stragglers must not slow the next run
	cancel()

	messages, _ := os.ReadFile(stderr.Name())
	if absent := regexp.MustCompile(`(\S+): not found`).FindSubmatch(messages); err != nil && absent != nil {
		return m, absentError(absent[1])
	}
	if err != nil && !m.stopped {
		return m, fmt.Errorf("%s: %w\n%s", script, err, messages[max(len(messages)-2000, 0):])
	}
	m.cpu, m.peak = cpuSeconds(cmd.ProcessState), float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss<<10)
	m.lost = string(regexp.MustCompile(`([\d,]+ plain, )?[\d,]+ lost|(?i:lost) \d+ \w+`).Find(messages))
	if info, err := os.Stat(filepath.Join(dir, "perf.data")); err == nil {
		m.written = float64(info.Size())
	}
	if timed {
		var cpu float64
		times, _ := os.ReadFile(filepath.Join(dir, timesFile))
		_, _ = fmt.Sscan(string(times), &m.workload, &cpu)
		if m.peak = <-ownPeak; wrapsWorkload && m.cpu >= cpu {
			// Less means that the tracer never waited for the workload, whose
			// time is then not in its own.
			m.cpu -= cpu
		}
	}
	if b.verbose {
		log.Printf("%s\n\t%+v", script, m)
	}
	return m, nil
}

func cpuSeconds(state *os.ProcessState) float64 {
	return (state.UserTime() + state.SystemTime()).Seconds()
}

// watchPeak follows one process's peak memory. The figure that wait reports
// would include its children's.
func watchPeak(ctx context.Context, pid int) (peak float64) {
	field := regexp.MustCompile(`VmHWM:\s*(\d+)`)
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if match := field.FindSubmatch(status); match != nil {
			kilobytes, _ := strconv.ParseFloat(string(match[1]), 64)
			peak = max(peak, kilobytes*1024)
		}
	}
	return peak
}
