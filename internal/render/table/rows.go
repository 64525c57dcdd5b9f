package table

import (
	"cmp"
	"slices"
	"strings"

	"gperf/internal/aggregate"
	"gperf/internal/intern"
	"gperf/internal/render/calltree"
	"gperf/internal/text"
)

// row is one line of the table: a task, which is what the keys say about whole
// samples, and a place, which is what they say about frames.
type row struct {
	task, place int32
	self, total uint64 // periods; total is self without Children
	count       uint64 // of own samples
	depth       int32  // at which the place first appeared in a stack
	last        int32  // the last sample counted, so that recursion counts once
	stacks      int32  // how many are behind total
	// samples lists those behind total, if the row gets a call tree.
	samples []int32
}

// tally holds one event's rows.
type tally struct {
	options       Options
	event         aggregate.Event
	whole         uint64 // the period that is 100%
	stacks        *calltree.Stacks
	tasks, places intern.Table[cells]
	placeOf       []int32                          // by frame
	sums          []struct{ count, period uint64 } // by sample; see mergeEqualStacks
	rows          []row
}

func newTally(profile *aggregate.Profile, event int, names taskNames, options Options) *tally {
	t := &tally{options: options, event: profile.Events[event]}
	if t.whole = t.event.Period; !options.Relative {
		t.whole += t.event.Hidden
	}
	t.stacks = calltree.Build(tableFrame(options.NeedsLines()), calltree.Source{Profile: profile, Event: event})
	for _, frame := range t.stacks.Frames {
		var c cells
		for _, key := range options.Sort {
			if key.ofFrame() {
				c[key] = frameCell(key, frame)
			}
		}
		t.placeOf = append(t.placeOf, int32(t.places.Number(c)))
	}
	t.sums = make([]struct{ count, period uint64 }, len(t.stacks.Samples))
	// Rows are summed one task at a time, so a frame finds its row in an array.
	rowOf := slices.Repeat([]int32{-1}, len(t.places.Values))
	for task, samples := range t.samplesByTask(profile, names) {
		t.addTask(int32(task), samples, rowOf)
	}
	selected := t.selectedPlaces(profile)
	t.rows = slices.DeleteFunc(t.rows, func(r row) bool {
		return t.percent(r.total) < options.PercentLimit || r.count == 0 && !selected[r.place]
	})
	slices.SortFunc(t.rows, t.compare)
	return t
}

// selectedPlaces marks the places in the binaries and functions that were asked
// for. As in perf, their callers elsewhere get no rows.
func (t *tally) selectedPlaces(profile *aggregate.Profile) []bool {
	filter, binaries := &t.options.Selection, map[string]bool{}
	for _, m := range append(slices.Clip(profile.Mappings), aggregate.Mapping{Name: "[unknown]"}) {
		if filter.KeepsBinary(m.Name, m.Path) {
			binaries[text.Safe(m.Name)] = true
		}
	}
	selected := make([]bool, len(t.places.Values))
	for i, frame := range t.stacks.Frames {
		if binaries[frame.Binary] && filter.KeepsFunction(strings.TrimSuffix(frame.Name, inlinedMark)) {
			selected[t.placeOf[i]] = true
		}
	}
	return selected
}

func (t *tally) samplesByTask(profile *aggregate.Profile, names taskNames) [][]int32 {
	var samples [][]int32
	taskOf := map[[2]uint32]int32{}
	for i, sample := range t.stacks.Samples {
		origin := [2]uint32{sample.Thread, uint32(sample.CPU)}
		task, ok := taskOf[origin]
		if !ok {
			var c cells
			for _, key := range t.options.Sort {
				if !key.ofFrame() {
					c[key] = names.cell(key, profile.Threads[sample.Thread], sample.CPU)
				}
			}
			task = int32(t.tasks.Number(c))
			if taskOf[origin] = task; int(task) == len(samples) {
				samples = append(samples, nil)
			}
		}
		samples[task] = append(samples[task], int32(i))
	}
	return samples
}

// own returns the position in a stack of the frame whose Self it counts towards.
// As in perf, that is the function around any inlined ones, but the innermost line.
func (t *tally) own(stack []uint32) int {
	at := len(stack) - 1
	for t.stacks.Frames[stack[at]].Kind == calltree.Inlined && !t.options.NeedsLines() {
		at--
	}
	return at
}

// counted returns the frames of a sample whose rows it counts towards.
func (t *tally) counted(sample int32) []uint32 {
	stack := t.stacks.Stack(int(sample))
	if t.options.Children {
		return stack[1:]
	}
	return stack[t.own(stack):][:1]
}

func (t *tally) addTask(task int32, samples, rowOf []int32) {
	first := int32(len(t.rows))
	samples = t.mergeEqualStacks(samples)
	for _, i := range samples {
		sum, counted := t.sums[i], t.counted(i)
		for depth, frame := range counted {
			place := t.placeOf[frame]
			if rowOf[place] < first {
				rowOf[place] = int32(len(t.rows))
				t.rows = append(t.rows, row{task: task, place: place, depth: int32(depth), last: -1})
			}
			if r := &t.rows[rowOf[place]]; r.last != i {
				r.total, r.stacks, r.last = r.total+sum.period, r.stacks+1, i
			}
		}
		r := &t.rows[rowOf[t.placeOf[counted[t.own(counted)]]]]
		r.self, r.count = r.self+sum.period, r.count+sum.count
	}

	for i := range t.rows[first:] {
		if r := &t.rows[int(first)+i]; t.hasTree(r) {
			r.samples = make([]int32, 0, r.stacks)
		}
	}
	for _, i := range samples {
		for _, frame := range t.counted(i) {
			r := &t.rows[rowOf[t.placeOf[frame]]]
			if r.samples != nil && (len(r.samples) == 0 || r.samples[len(r.samples)-1] != i) {
				r.samples = append(r.samples, i)
			}
		}
	}
}

// mergeEqualStacks keeps the first of the samples that differ only in their
// threads and addresses, and gives it their sums. Every row's tree is then
// that much less work.
func (t *tally) mergeEqualStacks(samples []int32) []int32 {
	firstByHash, kept := map[uint64]int32{}, samples[:0]
	for _, i := range samples {
		stack, hash := t.stacks.Stack(int(i))[1:], uint64(0)
		for _, frame := range stack {
			hash = (hash + uint64(frame) + 1) * 0x9e3779b97f4a7c15
		}
		first, seen := firstByHash[hash]
		if !seen || !slices.Equal(stack, t.stacks.Stack(int(first))[1:]) {
			first, firstByHash[hash], kept = i, i, append(kept, i)
		}
		t.sums[first].count += t.stacks.Samples[i].Count
		t.sums[first].period += t.stacks.Samples[i].Period
	}
	return kept
}

func (t *tally) hasTree(r *row) bool {
	graph, percent := t.options.Graph, t.percent(r.total)
	return !graph.none && percent >= t.options.PercentLimit && (graph.fractal || percent >= graph.threshold)
}

func (t *tally) percent(period uint64) float64 { return calltree.Percent(period, t.whole) }

func (t *tally) cell(r *row, key sortKey) string {
	if key.ofFrame() {
		return t.places.Values[r.place][key]
	}
	return t.tasks.Values[r.task][key]
}

// compare puts the heaviest rows first, and a caller before a callee that has
// the same total.
func (t *tally) compare(a, b row) int {
	order := cmp.Or(cmp.Compare(b.total, a.total), cmp.Compare(a.depth, b.depth))
	for _, key := range t.options.Sort {
		if order == 0 {
			order = strings.Compare(t.cell(&a, key), t.cell(&b, key))
		}
	}
	return order
}
