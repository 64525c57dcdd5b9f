package objfile

import "slices"

// A Span gives a value to the addresses from Start up to, but excluding, End.
type Span[T any] struct {
	Start, End uint64
	Value      T
}

// Spans finds the span that holds an address. The zero value is empty.
type Spans[T any] struct {
	spans []Span[T]
	// outer[i] is the nearest earlier span that ends after span i, or -1.
	outer []int32
}

// NewSpans indexes spans, and takes over the slice. Where several hold an
// address, the one that starts last wins, then the one that was listed last.
func NewSpans[T any](spans []Span[T]) Spans[T] {
	SortByAddress(spans, func(s *Span[T]) uint64 { return s.Start })
	outer := make([]int32, len(spans))
	for i := range spans {
		j := int32(i - 1)
		for j >= 0 && spans[j].End <= spans[i].End {
			j = outer[j]
		}
		outer[i] = j
	}
	return Spans[T]{spans, outer}
}

// Find returns the span that holds addr, or nil.
func (s *Spans[T]) Find(addr uint64) *Span[T] {
	low, high := 0, len(s.spans)
	for low < high {
		if middle := int(uint(low+high) / 2); s.spans[middle].Start <= addr {
			low = middle + 1
		} else {
			high = middle
		}
	}
	for i := low - 1; i >= 0; i = int(s.outer[i]) {
		if addr < s.spans[i].End {
			return &s.spans[i]
		}
	}
	return nil
}

// SortByAddress sorts items stably. Tables of a million symbols are common,
// and a radix sort orders them several times faster than comparisons do.
func SortByAddress[T any](items []T, address func(*T) uint64) {
	type key struct {
		addr  uint64
		index int
	}
	sorted := true
	for i := 1; i < len(items) && sorted; i++ {
		sorted = address(&items[i-1]) <= address(&items[i])
	}
	if sorted {
		return
	}
	keys, varying := make([]key, len(items)), uint64(0)
	for i := range items {
		keys[i] = key{address(&items[i]), i}
		varying |= keys[i].addr ^ keys[0].addr
	}
	spare := make([]key, len(keys))
	for shift := 0; shift < 64; shift += 8 {
		if uint8(varying>>shift) == 0 {
			continue
		}
		var next [257]int
		for _, k := range keys {
			next[int(uint8(k.addr>>shift))+1]++
		}
		for digit := range 256 {
			next[digit+1] += next[digit]
		}
		for _, k := range keys {
			digit := uint8(k.addr >> shift)
			spare[next[digit]] = k
			next[digit]++
		}
		keys, spare = spare, keys
	}
	original := slices.Clone(items)
	for i, k := range keys {
		items[i] = original[k.index]
	}
}
