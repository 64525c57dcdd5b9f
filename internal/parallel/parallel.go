// Package parallel spreads a loop over every core.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// For calls do for consecutive pieces of the range 0 to n, each at most step
// long, and returns when all are done. The pieces do not depend on the number
// of cores.
func For(n, step int, do func(from, to int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), (n+step-1)/step) {
		workers.Go(func() {
			for {
				from := int(next.Add(int64(step))) - step
				if from >= n {
					return
				}
				do(from, min(from+step, n))
			}
		})
	}
	workers.Wait()
}
