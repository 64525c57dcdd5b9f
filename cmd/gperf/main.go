// Command gperf is a Linux profiler and tracer.
package main

import (
	"os"

	"gperf/cmd/root"
	"gperf/internal/cli"
)

func main() {
	os.Exit(cli.Execute(root.Command(), os.Args[1:]))
}
