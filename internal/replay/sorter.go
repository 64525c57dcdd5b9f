package replay

import (
	"container/heap"
	"math"
)

// sorter puts values in time order; equal times keep their order of arrival.
//
// A recording is a series of stretches that were each copied from one ring and
// so already ascend. The sorter keeps those runs as they are and merges them.
type sorter[T any] struct {
	runs runHeap[T]
	// open is the run that is still growing. It is not in the heap.
	open   *run[T]
	spare  []*run[T]
	opened uint64
	// latest is the greatest time so far, and settled was that at the last round.
	latest, settled uint64
}

type timed[T any] struct {
	time  uint64
	value T
}

type run[T any] struct {
	entries []timed[T]
	next    int
	number  uint64
}

// maxRun keeps runs alike in size, so that any spare one suits any stretch.
const maxRun = 2048

func (s *sorter[T]) push(time uint64, value T) {
	if s.open != nil && (time < s.open.entries[len(s.open.entries)-1].time || len(s.open.entries) == maxRun) {
		s.closeRun()
	}
	if s.open == nil {
		if n := len(s.spare); n > 0 {
			s.open, s.spare = s.spare[n-1], s.spare[:n-1]
		} else {
			s.open = new(run[T])
		}
		s.opened++
		*s.open = run[T]{entries: s.open.entries[:0], number: s.opened}
	}
	s.open.entries = append(s.open.entries, timed[T]{time, value})
	s.latest = max(s.latest, time)
}

func (s *sorter[T]) closeRun() {
	if s.open != nil {
		heap.Push(&s.runs, s.open)
		s.open = nil
	}
}

// finishRound releases what can no longer be overtaken. Every ring has been
// drained since the previous round, so nothing older than the greatest time
// seen by then is still to come.
func (s *sorter[T]) finishRound(emit func(*T)) {
	s.release(s.settled, emit)
	s.settled = s.latest
}

// releaseOlderHalf makes room in a recording whose rounds are too long.
func (s *sorter[T]) releaseOlderHalf(emit func(*T)) {
	if s.closeRun(); len(s.runs) == 0 {
		return
	}
	oldest, newest := s.runs[0].time(), uint64(0)
	for _, r := range s.runs {
		newest = max(newest, r.entries[len(r.entries)-1].time)
	}
	s.release(oldest+(newest-oldest)/2, emit)
}

func (s *sorter[T]) releaseAll(emit func(*T)) { s.release(math.MaxUint64, emit) }

func (s *sorter[T]) release(limit uint64, emit func(*T)) {
	s.closeRun()
	for len(s.runs) > 0 && s.runs[0].time() <= limit {
		first := s.runs[0]
		emit(&first.entries[first.next].value)
		if first.next++; first.next < len(first.entries) {
			heap.Fix(&s.runs, 0)
		} else {
			s.spare = append(s.spare, heap.Pop(&s.runs).(*run[T]))
		}
	}
}

func (r *run[T]) time() uint64 { return r.entries[r.next].time }

type runHeap[T any] []*run[T]

func (h runHeap[T]) Len() int      { return len(h) }
func (h runHeap[T]) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *runHeap[T]) Push(r any)   { *h = append(*h, r.(*run[T])) }

func (h runHeap[T]) Less(i, j int) bool {
	a, b := h[i].time(), h[j].time()
	return a < b || a == b && h[i].number < h[j].number
}

func (h *runHeap[T]) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
