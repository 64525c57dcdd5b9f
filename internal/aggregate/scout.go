package aggregate

import (
	"sync"
	"sync/atomic"

	"gperf/internal/replay"
	"gperf/internal/symbol"
)

// A scout looks up the first addresses of a recording while the replay goes on.
// It keeps no names; it only has their tables read by the time they are needed.
type scout struct {
	frames  chan replay.Frame
	offered atomic.Int32
}

// scoutFrames reaches the binaries that matter, and repeats little work.
const scoutFrames = 4096

// startScout returns a scout, and the function that waits for it to end.
func startScout() (s *scout, finish func()) {
	s = &scout{frames: make(chan replay.Frame, scoutFrames)}
	var done sync.WaitGroup
	done.Go(func() {
		for frame := range s.frames {
			frame.Binary.Lookup(frame.Offset)
		}
	})
	return s, func() {
		close(s.frames)
		done.Wait()
	}
}

// offer takes a sample's innermost frame. A nil scout takes none.
func (s *scout) offer(frame *replay.Frame) {
	// Generated code may be described by a file that is mapped later.
	if s != nil && s.offered.Load() < scoutFrames && frame.Binary != nil && frame.Binary.Ref.Kind != symbol.JIT && s.offered.Add(1) <= scoutFrames {
		s.frames <- *frame
	}
}
