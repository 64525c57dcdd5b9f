// Package bpfcc compiles C to BPF objects with clang, against headers that
// are built into gperf.
package bpfcc

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
)

//go:generate ../../examples/build.sh

//go:embed include
var headers embed.FS

// Compiler says how to run clang.
type Compiler struct {
	// Path is the clang to run; empty means the one on PATH.
	Path string
	// Flags follow gperf's own, and so override them.
	Flags []string
	// CPUs and KernelVersion become __NR_CPUS__ and LINUX_VERSION_CODE.
	CPUs          int
	KernelVersion uint32
}

// Compile returns the object made from a C file, and clang's warnings.
func (c Compiler) Compile(source string) (object []byte, warnings string, err error) {
	if _, err := os.Stat(source); err != nil {
		return nil, "", err
	}
	name := c.Path
	if name == "" {
		name = "clang"
	}
	clang, err := exec.LookPath(name)
	if err != nil {
		return nil, "", fmt.Errorf("compile %s: %w; install clang, name one with --clang-path, or give a compiled .o file", source, err)
	}
	dir, err := os.MkdirTemp("", "gperf-headers-")
	if err != nil {
		return nil, "", fmt.Errorf("compile %s: %w; set TMPDIR to a writable folder", source, err)
	}
	defer os.RemoveAll(dir)
	if err := os.CopyFS(dir, headers); err != nil {
		return nil, "", fmt.Errorf("compile %s: %w", source, err)
	}

	var stdout, stderr bytes.Buffer
	cmd := exec.Command(clang, c.arguments(filepath.Join(dir, "include"), source)...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err = cmd.Run()
	messages := strings.TrimSpace(stderr.String())
	if errors.As(err, new(*exec.ExitError)) {
		return nil, "", fmt.Errorf("compile %s: clang failed (%w); --clang-opt passes it more flags\n%s", source, err, messages)
	}
	if err != nil {
		return nil, "", fmt.Errorf("compile %s: %w", source, err)
	}
	return stdout.Bytes(), messages, nil
}

func (c Compiler) arguments(include, source string) []string {
	target, multiarch := "x86", "x86_64-linux-gnu"
	if runtime.GOARCH == "arm64" {
		target, multiarch = "arm64", "aarch64-linux-gnu"
	}
	args := []string{
		"-target", "bpf", "-O2", "-g", "-fno-stack-protector",
		"-D__TARGET_ARCH_" + target,
		"-D__NR_CPUS__=" + strconv.Itoa(c.CPUs),
		"-DLINUX_VERSION_CODE=" + strconv.FormatUint(uint64(c.KernelVersion), 10),
	}
	args = append(args, c.Flags...)
	if strings.HasPrefix(source, "-") {
		source = "./" + source
	}
	// The user's -I folders come first. Programs that use the system's
	// <linux/bpf.h> need its asm/ folder, which clang omits for this target.
	return append(args, "-I", include, "-idirafter", "/usr/include/"+multiarch, "-c", source, "-o", "-")
}
