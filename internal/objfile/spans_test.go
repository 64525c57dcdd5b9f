package objfile

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSpansAgreeWithAScan(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 50 {
		var spans []Span[int]
		for i := range random.IntN(60) {
			start := random.Uint64N(600)
			spans = append(spans, Span[int]{start, start + random.Uint64N(1<<random.IntN(9)), i})
		}
		index := NewSpans(slices.Clone(spans))
		for addr := range uint64(900) {
			var want *Span[int]
			for i, s := range spans {
				if s.Start <= addr && addr < s.End && (want == nil || s.Start >= want.Start) {
					want = &spans[i]
				}
			}
			if got := index.Find(addr); (got == nil) != (want == nil) || got != nil && *got != *want {
				t.Fatalf("%d: got %v, want %v", addr, got, want)
			}
		}
	}
}
