package capture

import (
	"io"
	"sync"

	"gperf/format"
)

// blockSize is the point at which a block of records is handed on.
const blockSize = 1 << 20

// queue carries blocks of records from the goroutines that drain to the one
// that reads. It absorbs the reader's pauses up to a limit; past that the rings
// fill, and the kernel counts what is lost.
type queue struct {
	mu      sync.Mutex
	changed sync.Cond
	limit   int
	full    [][]byte
	spare   [][]byte
	// lent is the block that the reader has now.
	lent []byte

	closed, abandoned bool
}

func newQueue(blocks int) *queue {
	q := &queue{limit: blocks}
	q.changed.L = &q.mu
	return q
}

// put queues a block and returns an empty one to fill.
func (q *queue) put(block []byte) []byte {
	if len(block) == 0 {
		return block
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.changed.Broadcast()
	// Small blocks merge, so that the limit is one on bytes.
	if n := len(q.full); n > 0 && len(q.full[n-1])+len(block) <= blockSize {
		q.full[n-1] = append(q.full[n-1], block...)
		return block[:0]
	}
	for len(q.full) >= q.limit && !q.abandoned {
		q.changed.Wait()
	}
	if q.abandoned {
		return block[:0]
	}
	q.full = append(q.full, block)
	if n := len(q.spare); n > 0 {
		block, q.spare = q.spare[n-1], q.spare[:n-1]
		return block
	}
	return make([]byte, 0, blockSize+format.MaxRecordSize)
}

// take waits for the next block, and reclaims the previous one.
func (q *queue) take() ([]byte, error) {
	const maxSpare = 16
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.lent != nil && len(q.spare) < maxSpare {
		q.spare = append(q.spare, q.lent[:0])
	}
	for q.lent = nil; len(q.full) == 0; q.changed.Wait() {
		if q.closed {
			return nil, io.EOF
		}
	}
	q.lent, q.full[0], q.full = q.full[0], nil, q.full[1:]
	q.changed.Broadcast()
	return q.lent, nil
}

// close says that nothing more will be put.
func (q *queue) close() { q.set(&q.closed) }

// abandon says that nothing more will be taken.
func (q *queue) abandon() { q.set(&q.abandoned) }

func (q *queue) set(flag *bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	*flag = true
	q.changed.Broadcast()
}
