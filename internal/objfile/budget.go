package objfile

import "sync/atomic"

// A Budget keeps the cost of reading a file in proportion to its size, where
// many small entries could each refer to the same large one. It is safe for
// concurrent use, and starts empty.
type Budget struct{ left atomic.Int64 }

// maxAmount keeps sums from overflowing.
const maxAmount = 1 << 44

// Grant adds to the budget.
func (b *Budget) Grant(amount uint64) { b.left.Add(int64(min(amount, maxAmount))) }

// Spend takes an amount and reports whether it was there. After an overdraft
// even nothing cannot be spent, so work of unknown size can ask first and pay
// afterwards.
func (b *Budget) Spend(amount uint64) bool {
	return b.left.Load() >= 0 && b.left.Add(-int64(min(amount, maxAmount))) >= 0
}
