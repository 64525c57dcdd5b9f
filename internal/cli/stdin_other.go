//go:build !linux

package cli

import "time"

// peekStdin finds nothing: only Linux can look into a pipe without emptying it.
// Here a piped recording needs "-i -".
func peekStdin(int, time.Duration) []byte { return nil }
