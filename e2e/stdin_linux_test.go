package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"gperf/internal/testenv"
)

func TestPipedRecordingNeedsNoFlagAndIsNeverPassedOver(t *testing.T) {
	path := writePhases(t, "perf.data", []phase{{3, 0, 10, []string{"main"}}})
	shell := func(dir, script string) testenv.Result {
		return testenv.Cmd{Dir: dir}.Run(t, "sh", "-c", script, testenv.Gperf(t), path)
	}
	if got := shell(t.TempDir(), `cat "$1" | "$0" script -F tid`).OK(t).Stdout; strings.Count(got, "10") != 3 {
		t.Errorf("from a pipe: %q", got)
	}
	// gperf starts only once the data is in the pipe.
	const filled = `mkfifo ready; { %s; echo >ready; } | { read x <ready; rm ready; "$0" script -F tid && cat; }`
	if both := shell(filepath.Dir(path), strings.Replace(filled, "%s", `cat "$1"`, 1)); both.Status != 2 || !strings.Contains(both.Stderr, "'-i -'") {
		t.Errorf("with perf.data and a pipe: %v", both)
	}
	wantText(t, shell(filepath.Dir(path), strings.Replace(filled, "%s", "echo the rest of a script", 1)).OK(t).Stdout, "10 \nthe rest of a script\n")
}
