package cli

import (
	"runtime"
	"runtime/debug"
)

// TuneHeap fits Go's collector to reading recordings. That fills tables which
// live to the end and hold few pointers, so early collections free nothing and
// later ones are cheap.
func TuneHeap() {
	const (
		firstCollection = 80 << 20
		laterGrowth     = 30 // percent
	)
	debug.SetGCPercent(-1)
	runtime.AddCleanup(new(*int), func(limit int64) {
		debug.SetMemoryLimit(limit)
		debug.SetGCPercent(laterGrowth)
	}, debug.SetMemoryLimit(firstCollection))
}
