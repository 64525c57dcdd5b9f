//go:build !linux

package tracefs

import (
	"errors"
	"fmt"
)

// Open fails: only Linux has tracefs.
func Open() (FS, error) {
	return "", fmt.Errorf("tracepoints and probes need Linux: %w", errors.ErrUnsupported)
}
