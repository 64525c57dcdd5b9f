package aggregate

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"sync"
	"testing"
)

// Many goroutines number the same places and add the same samples, through
// several growths of both tables.
func TestTablesAgreeWithAModel(t *testing.T) {
	const workers, batches, batchSize = 8, 40, 100
	type sum struct{ count, first uint64 }
	var places placeTable
	samples, want := newSampleTable(), map[string]sum{}
	var running sync.WaitGroup
	random := rand.New(rand.NewPCG(1, 2))
	for worker := range workers {
		stacks := make([][]place, batches*batchSize)
		for i := range stacks {
			var offsets []uint64
			for range 1 + random.IntN(2) {
				offsets = append(offsets, random.Uint64N(1<<random.IntN(14)))
				stacks[i] = append(stacks[i], place{offset: offsets[len(offsets)-1], binary: firstBinary})
			}
			serial := uint64(i*workers + worker)
			if known, ok := want[fmt.Sprint(offsets)]; ok {
				want[fmt.Sprint(offsets)] = sum{known.count + 1, min(known.first, serial)}
			} else {
				want[fmt.Sprint(offsets)] = sum{1, serial}
			}
		}
		running.Go(func() {
			a := adder{table: samples}
			var found []place
			for i, stack := range stacks {
				a.stage(len(stack), uint64(i*workers+worker)).Count = 1
				if found = append(found, stack...); (i+1)%batchSize == 0 {
					a.commit(places.number(nil, found))
					found = nil
				}
			}
		})
	}
	running.Wait()

	offsetOf := map[uint32]uint64{}
	for _, p := range places.drain() {
		offsetOf[p.id] = p.offset
	}
	got, previous := map[string]sum{}, -1
	for _, s := range samples.drain(workers*batches*batchSize, func(*Sample) {}) {
		var offsets []uint64
		for _, id := range s.Stack() {
			offsets = append(offsets, offsetOf[id])
		}
		first := want[fmt.Sprint(offsets)].first
		if int(first) <= previous {
			t.Fatalf("%v comes out of order, or twice", offsets)
		}
		got[fmt.Sprint(offsets)], previous = sum{s.Count, first}, int(first)
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %d sums, which differ from the model's %d", len(got), len(want))
	}
}
