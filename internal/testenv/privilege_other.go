//go:build !linux

package testenv

import (
	"os/exec"
	"testing"
)

// PerfEvents skips the test: perf events need Linux.
func PerfEvents(t testing.TB) { t.Skip("needs Linux") }

// Root skips the test: tracing needs Linux.
func Root(t testing.TB) { PerfEvents(t) }

// BPF skips the test: BPF needs Linux.
func BPF(t testing.TB) { PerfEvents(t) }

func confine(*exec.Cmd, bool) {}
