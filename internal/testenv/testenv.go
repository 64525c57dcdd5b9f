// Package testenv gives tests what they need from the machine: tools,
// privileges, the gperf binary, compiled workloads and guest kernels.
//
// What is absent skips the test with its reason. With GPERF_TEST_STRICT=1,
// which .ci/run sets after installing everything, it fails the test instead.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Missing ends a test that needs something which a fully set-up machine has.
// For what such a machine may lack, like hardware counters, use t.Skip.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("GPERF_TEST_STRICT") == "1" {
		t.Fatalf("required by GPERF_TEST_STRICT: "+format, args...)
	}
	t.Skipf(format, args...)
}

// Tool returns the path of a program on PATH.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "%s is not installed", name)
	}
	return path
}

// Corpus returns the folder of recordings made by other tools.
func Corpus(t testing.TB) string {
	t.Helper()
	dir := os.Getenv("GPERF_CORPUS")
	if dir == "" {
		Missing(t, "GPERF_CORPUS does not name a folder of recordings")
	}
	if _, err := os.Stat(dir); err != nil {
		t.Fatalf("GPERF_CORPUS: %v", err)
	}
	return dir
}

// Source returns the absolute path of a file given relative to the
// repository's root.
func Source(t testing.TB, path ...string) string {
	t.Helper()
	if rootError != nil {
		t.Fatal(rootError)
	}
	return filepath.Join(root, filepath.Join(path...))
}

// The root is found before any test can change the working directory.
var root, rootError = findRoot()

func findRoot() (string, error) {
	dir, err := os.Getwd()
	for err == nil {
		_, err = os.Stat(filepath.Join(dir, "go.mod"))
		if err == nil || dir == filepath.Dir(dir) {
			break
		}
		dir, err = filepath.Dir(dir), nil
	}
	return dir, err
}

// PublicDir is like t.TempDir, but every user may enter and write the folder.
func PublicDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "gperf-test-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o777))
	return dir
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
