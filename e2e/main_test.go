// Package e2e tests the gperf binary through its command line. It is one
// package so that gperf is built once and each guest kernel boots once.
package e2e

import (
	"testing"

	"gperf/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
