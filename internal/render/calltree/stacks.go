// Package calltree turns a profile's stacks of addresses into stacks of named
// frames, and walks them as trees. The table, the folded stacks, the flame
// graphs and the comparison all read it, so they cannot disagree.
package calltree

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"gperf/internal/aggregate"
	"gperf/internal/intern"
	"gperf/internal/parallel"
	"gperf/internal/symbol"
	"gperf/internal/text"
)

// Kind says what sort of code a frame is.
type Kind uint8

// The kinds. A Command is the thread's name, at the root of its stacks, and
// Unknown is an address outside every mapping or the mark of a truncated stack.
const (
	User Kind = iota
	Kernel
	JIT
	Inlined
	Command
	Unknown
)

// Frame is a function, or whatever else a view draws as one. Its strings are
// safe to print.
type Frame struct {
	// Name is the binary's, in brackets, if the address is Unnamed.
	Name     string
	Binary   string
	File     string
	Line     int
	Address  uint64 // only if Unnamed; in a file it is the offset
	Kind     Kind
	InKernel bool
	Unnamed  bool
}

// ByFunction makes one frame of all the addresses in a function.
func ByFunction(f Frame) Frame { return Frame{Name: f.Name, Binary: f.Binary, Kind: f.Kind} }

// WithoutInlines reduces an address's frames to the function that holds the
// others, at the innermost line.
func WithoutInlines(frames []symbol.Frame) []symbol.Frame {
	if len(frames) < 2 {
		return frames
	}
	outer := frames[len(frames)-1]
	outer.File, outer.Line = frames[0].File, frames[0].Line
	return []symbol.Frame{outer}
}

// AllEvents is the Event of a Source that takes every sample.
const AllEvents = -1

// Source is the samples of one event in a profile.
type Source struct {
	Profile *aggregate.Profile
	Event   int
}

func (s Source) samples() iter.Seq[*aggregate.Sample] {
	return func(yield func(*aggregate.Sample) bool) {
		for _, sample := range s.Profile.Samples {
			if (s.Event == AllEvents || s.Event == int(sample.Event)) && !yield(sample) {
				return
			}
		}
	}
}

// Stacks holds samples with their stacks of frames.
type Stacks struct {
	// Frames is in order of name.
	Frames []Frame
	// Samples are those of each source in turn, in their profile's order.
	Samples []*aggregate.Sample

	frames []uint32 // every stack, one after another
	starts []int    // of each stack in frames, and the end of the last
}

// Stack returns a sample's frames from the root to the leaf. The first is its
// Command, and at least one more follows.
func (s *Stacks) Stack(sample int) []uint32 { return s.frames[s.starts[sample]:s.starts[sample+1]] }

// Build gathers the stacks of sources. identity drops from a frame what the
// view does not show; frames that are then equal become one.
func Build(identity func(Frame) Frame, sources ...Source) *Stacks {
	names := &namer{identity: identity}
	var named []*namedSource
	for _, source := range sources {
		named = append(named, names.name(source))
	}
	s := &Stacks{Frames: names.sort(named)}
	firsts := []int{0}
	for _, source := range named {
		s.Samples = slices.AppendSeq(slices.Grow(s.Samples, len(source.Profile.Samples)), source.samples())
		firsts = append(firsts, len(s.Samples))
	}
	each := func(do func(i int, source *namedSource)) {
		for n, source := range named {
			parallel.For(firsts[n+1]-firsts[n], 4096, func(from, to int) {
				for i := from; i < to; i++ {
					do(firsts[n]+i, source)
				}
			})
		}
	}
	s.starts = make([]int, len(s.Samples)+1)
	each(func(i int, source *namedSource) { s.starts[i+1] = source.depth(s.Samples[i]) })
	for i := range s.Samples {
		s.starts[i+1] += s.starts[i]
	}
	s.frames = make([]uint32, s.starts[len(s.Samples)])
	each(func(i int, source *namedSource) { source.fill(s.Stack(i), s.Samples[i]) })
	return s
}

// namedSource holds the frame numbers of a source's threads and locations.
type namedSource struct {
	Source
	commands []uint32
	frames   []uint32 // each location's, outermost first
	starts   []uint32 // of each location in frames, and the end of the last
}

func (n *namedSource) depth(sample *aggregate.Sample) int {
	depth := 1
	for _, location := range sample.Stack() {
		depth += int(n.starts[location+1] - n.starts[location])
	}
	return depth
}

func (n *namedSource) fill(stack []uint32, sample *aggregate.Sample) {
	stack = append(stack[:0], n.commands[sample.Thread])
	for _, location := range slices.Backward(sample.Stack()) {
		for i := n.starts[location]; i < n.starts[location+1]; i++ {
			stack = append(stack, n.frames[i])
		}
	}
}

// namer numbers distinct frames.
type namer struct {
	identity func(Frame) Frame
	frames   intern.Table[Frame]
}

func (n *namer) number(f Frame) uint32 { return n.frames.Number(n.identity(f)) }

// name numbers the frames of the locations that the source's samples use.
func (n *namer) name(source Source) *namedSource {
	profile, named := source.Profile, &namedSource{Source: source, starts: []uint32{0}}
	for _, thread := range profile.Threads {
		named.commands = append(named.commands, n.number(Frame{Name: cmp.Or(thread.Comm, unknown), Kind: Command}))
	}
	used := make([]bool, len(profile.Locations))
	for sample := range source.samples() {
		for _, location := range sample.Stack() {
			used[location] = true
		}
	}
	for i := range profile.Locations {
		if used[i] {
			for frame := range framesAt(profile, &profile.Locations[i]) {
				named.frames = append(named.frames, n.number(frame))
			}
		}
		named.starts = append(named.starts, uint32(len(named.frames)))
	}
	return named
}

const unknown = "[unknown]"

// framesAt yields a location's frames, outermost first.
func framesAt(profile *aggregate.Profile, location *aggregate.Location) iter.Seq[Frame] {
	return func(yield func(Frame) bool) {
		f, address := Frame{Kind: Unknown, InKernel: location.Address >= 1<<63}, location.Address
		if location.Mapping != aggregate.NoMapping {
			mapping := &profile.Mappings[location.Mapping]
			f = Frame{Binary: mapping.Name}
			switch mapping.Kind {
			case symbol.Kernel, symbol.Module, symbol.BPF:
				f.Kind, f.InKernel = Kernel, true
			case symbol.JIT:
				f.Kind = JIT
			default:
				address += mapping.Offset - mapping.Start
			}
		}
		if len(location.Frames) == 0 {
			if f.Name, f.Address, f.Unnamed = cmp.Or(f.Binary, unknown), address, true; !strings.HasPrefix(f.Name, "[") {
				f.Name = "[" + f.Name + "]"
			}
			yield(f)
		}
		for _, function := range slices.Backward(location.Frames) {
			if f.Name, f.File, f.Line = cmp.Or(function.Name, unknown), function.File, function.Line; !yield(f) {
				return
			}
			f.Kind = Inlined
		}
	}
}

// sort renumbers the frames in order of name, and returns them safe to print.
func (n *namer) sort(sources []*namedSource) []Frame {
	frames := n.frames.Values
	order := make([]uint32, len(frames))
	for i := range order {
		f := &frames[i]
		order[i], f.Name, f.Binary, f.File = uint32(i), text.Safe(f.Name), text.Safe(f.Binary), text.Safe(f.File)
	}
	slices.SortFunc(order, func(a, b uint32) int {
		return cmp.Or(strings.Compare(frames[a].Name, frames[b].Name), cmp.Compare(a, b))
	})
	sorted, renumber := make([]Frame, len(order)), make([]uint32, len(order))
	for to, from := range order {
		sorted[to], renumber[from] = frames[from], uint32(to)
	}
	for _, source := range sources {
		for _, numbers := range [][]uint32{source.commands, source.frames} {
			for i, number := range numbers {
				numbers[i] = renumber[number]
			}
		}
	}
	return sorted
}
