package replay

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

// The naive model of time order is one stable sort of everything.
func TestSorterAgreesWithOneSort(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 1))
		var s sorter[timed[int]]
		var all, got []timed[int]
		emit := func(v *timed[int]) { got = append(got, *v) }
		rings := make([][]uint64, 1+random.IntN(5))
		now := uint64(1)
		for range random.IntN(12) {
			// Events go on arriving in every ring while the rings are drained.
			for drained := range rings {
				for range random.IntN(10) {
					ring := random.IntN(len(rings))
					now += uint64(random.IntN(3))
					rings[ring] = append(rings[ring], now)
				}
				for _, time := range rings[drained] {
					all = append(all, timed[int]{time, len(all)})
					s.push(time, all[len(all)-1])
				}
				rings[drained] = nil
			}
			due := s.settled
			s.finishRound(emit)
			if held := slices.IndexFunc(all, func(v timed[int]) bool { return v.time <= due && !slices.Contains(got, v) }); held >= 0 {
				t.Fatalf("seed %d: %v was held past its round", seed, all[held])
			}
		}
		s.releaseOlderHalf(emit)
		s.releaseAll(emit)
		slices.SortStableFunc(all, func(a, b timed[int]) int { return cmp.Compare(a.time, b.time) })
		if !slices.Equal(got, all) {
			t.Fatalf("seed %d: got %v, want %v", seed, got, all)
		}
	}
}

// The naive model of an address space is an array with a cell for each address.
func TestSpaceAgreesWithAnArray(t *testing.T) {
	const size = 96
	type version struct {
		space *space
		cells [size]uint64
	}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 2))
		versions := []version{{}}
		for step := range uint64(60) {
			// Starting from an earlier version is a fork.
			v := versions[max(0, len(versions)-1-random.IntN(3))]
			start := random.Uint64N(size)
			end := start + random.Uint64N(min(size-start+1, 40))
			bias := 1000 * (step + 1)
			if random.IntN(5) == 0 {
				v.space, bias = v.space.without(start, end), 0
			} else {
				v.space = v.space.with(mapping{start: start, end: end, bias: bias})
			}
			for addr := start; addr < end; addr++ {
				v.cells[addr] = bias
			}
			versions = append(versions, v)
		}
		for i, v := range versions {
			var found, listed [size]uint64
			for addr := range uint64(size) {
				if m := v.space.find(addr); m != nil {
					found[addr] = m.bias
				}
			}
			v.space.each(func(m *mapping) {
				for addr := m.start; addr < m.end; addr++ {
					listed[addr] += m.bias
				}
			})
			if found != v.cells || listed != v.cells {
				t.Fatalf("seed %d, version %d: found %v and listed %v, want %v", seed, i, found, listed, v.cells)
			}
		}
	}
}

func TestManyCutsKeepTheTreeShallow(t *testing.T) {
	s := leaf(mapping{start: 0, end: 1 << 20})
	for addr := uint64(1); addr < 10000; addr += 2 {
		s = s.with(mapping{start: addr, end: addr + 1})
	}
	var depth func(*space) int
	depth = func(s *space) int {
		if s == nil {
			return 0
		}
		return 1 + max(depth(s.left), depth(s.right))
	}
	if got := depth(s); got > 200 {
		t.Errorf("10000 mappings make a tree %d deep", got)
	}
}
