package calltree

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gperf/internal/aggregate"
	"gperf/internal/symbol"
)

func randomProfile(random *rand.Rand) *aggregate.Profile {
	p := &aggregate.Profile{Mappings: []aggregate.Mapping{{Name: "app"}}, Threads: []aggregate.Thread{{Comm: "a"}, {Comm: "b"}}}
	names := 1 + random.IntN(60)
	for range 80 {
		var frames []symbol.Frame
		for range 1 + random.IntN(2) {
			frames = append(frames, symbol.Frame{Name: "f" + strconv.Itoa(random.IntN(names))})
		}
		p.Locations = append(p.Locations, aggregate.Location{Frames: frames})
	}
	for range random.IntN(500) {
		var stack []uint32
		for range 1 + random.IntN(5) {
			stack = append(stack, random.Uint32N(80))
		}
		s := aggregate.NewSample(0, random.Uint64N(9), stack...)
		s.Thread, s.Event = random.Uint32N(2), uint16(random.IntN(2))
		p.Samples = append(p.Samples, s)
	}
	return p
}

// The model sums every prefix of every stack in a map.
func TestTreesAgreeWithAModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 100 {
		profile, reversed := randomProfile(random), round%2 == 1
		want := map[string][2]uint64{}
		for sample := range (Source{profile, 1}).samples() {
			var names []string
			for _, location := range sample.Stack() {
				for _, frame := range profile.Locations[location].Frames {
					names = append(names, frame.Name)
				}
			}
			if !reversed {
				names = append(names, profile.Threads[sample.Thread].Comm)
				slices.Reverse(names)
			}
			for i := range names {
				prefix := strings.Join(names[:i+1], " ")
				sums := want[prefix]
				if sums[0] += sample.Period; i == len(names)-1 {
					sums[1] += sample.Period
				}
				want[prefix] = sums
			}
		}

		stacks := Build(func(f Frame) Frame { return Frame{Name: f.Name} }, Source{profile, 1})
		paths := stacks.Paths()
		for i := 0; reversed && i < len(paths); i++ {
			paths[i] = stacks.Path(i, 1, len(stacks.Stack(i)), stacks.Samples[i].Period).Reversed()
		}
		got := map[string][2]uint64{}
		var names, order []string
		stacks.Walk(Root(paths), func(node Node, depth int) bool {
			names = append(names[:depth], stacks.Frames[node.Frame].Name)
			order = append(order, strings.Join(names, " "))
			got[order[len(order)-1]] = [2]uint64{node.Total, node.Self}
			return true
		})
		if !maps.Equal(got, want) || len(order) != len(want) || !slices.IsSorted(order) {
			t.Fatalf("round %d: %d nodes differ from the model's %d, or are out of order", round, len(order), len(want))
		}
	}
}

func TestFramesHaveTheirKinds(t *testing.T) {
	named := func(names ...string) (frames []symbol.Frame) {
		for _, name := range names {
			frames = append(frames, symbol.Frame{Name: name})
		}
		return frames
	}
	profile := &aggregate.Profile{
		Threads:  []aggregate.Thread{{Comm: "node"}},
		Mappings: []aggregate.Mapping{{Kind: symbol.File, Name: "libc.so"}, {Kind: symbol.JIT}, {Kind: symbol.Module, Name: "[ext4]"}},
		Locations: []aggregate.Location{
			{Mapping: 2}, {Mapping: 0}, {Mapping: 1, Frames: named("js")}, {Mapping: 0, Frames: named("small", "main")}, {Mapping: aggregate.NoMapping},
		},
		Samples: []*aggregate.Sample{aggregate.NewSample(0, 0, 0, 1, 2, 3, 4)},
	}
	stacks := Build(func(f Frame) Frame { return Frame{Name: f.Name, Kind: f.Kind} }, Source{profile, 0})
	var got []Frame
	for _, frame := range stacks.Stack(0) {
		got = append(got, stacks.Frames[frame])
	}
	want := []Frame{
		{Name: "node", Kind: Command}, {Name: "[unknown]", Kind: Unknown}, {Name: "main", Kind: User}, {Name: "small", Kind: Inlined},
		{Name: "js", Kind: JIT}, {Name: "[libc.so]", Kind: User}, {Name: "[ext4]", Kind: Kernel},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestEventsPairDespiteModifiers(t *testing.T) {
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{"cpu-clock:ppp", "cpu-clock", true},
		{"cycles/period=1000/", "cycles:P", true},
		{"cpu/event=0x3c/", "cpu/event=0xc0/", false},
		{"sched:sched_switch", "sched:sched_wakeup", false},
	} {
		if sameMeasure(c.a, c.b) != c.same {
			t.Errorf("%s and %s: want %v", c.a, c.b, c.same)
		}
	}
}
