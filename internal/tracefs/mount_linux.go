package tracefs

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const usualDir = "/sys/kernel/tracing"

// Open finds tracefs, and mounts it in its usual place if it is mounted
// nowhere. The error names what is missing, and wraps the errno.
func Open() (FS, error) {
	if isTracefs(usualDir) {
		return usualDir, nil
	}
	mounts, _ := os.ReadFile("/proc/self/mounts")
	for line := range strings.Lines(string(mounts)) {
		if fields := strings.Fields(line); len(fields) > 2 && fields[2] == "tracefs" && isTracefs(fields[1]) {
			return FS(fields[1]), nil
		}
	}
	err := unix.Mount("tracefs", usualDir, "tracefs", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
	switch {
	case err == nil, errors.Is(err, unix.EBUSY): // EBUSY: another process was quicker
		return usualDir, nil
	case errors.Is(err, unix.ENODEV), errors.Is(err, unix.ENOENT):
		return "", fmt.Errorf("mount tracefs on %s: %w; tracepoints and probes need /sys and a kernel built with CONFIG_FTRACE", usualDir, err)
	default:
		return "", fmt.Errorf("tracefs is not mounted, and mounting it needs CAP_SYS_ADMIN: %w; run as root, or 'sudo mount -t tracefs tracefs %s'", err, usualDir)
	}
}

func isTracefs(dir string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(dir, &stat) == nil && stat.Type == unix.TRACEFS_MAGIC
}
