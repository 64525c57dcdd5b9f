package replay

import (
	"cmp"
	"runtime"
	"slices"

	"gperf/format"
	"gperf/internal/unwind"
)

// Frame is one address of a stack, placed in its binary.
type Frame struct {
	// Address is as recorded: for a caller, the return address.
	Address uint64
	// Binary is nil if nothing is mapped at Address.
	Binary *Binary
	// Offset is what Binary.Lookup takes, or without a Binary the address.
	// For a caller it is one byte back, inside the call.
	Offset uint64
	// Return marks a caller.
	Return bool
	Mode   format.Misc
}

// Stacker finds the stacks of samples, for one worker. Its results are valid
// until its next call.
type Stacker struct {
	frames   []Frame
	chain    []uint64
	unwinder *unwind.Unwinder
	unwound  []unwind.Frame
	arch     unwind.Arch
	// user is the address space of the sample being unwound.
	user userSpace
}

// NewStacker returns a Stacker for the Player's samples.
func (p *Player) NewStacker() *Stacker {
	return &Stacker{arch: unwind.ParseArch(cmp.Or(p.features.Arch, runtime.GOARCH))}
}

// Leaf places the sample's own address.
func (s *Stacker) Leaf(item *Item, sample *format.Sample) Frame {
	frame := Frame{Address: sample.IP, Mode: sample.Misc.Mode()}
	frame.place(item.view.find(frame.Mode, sample.IP), sample.IP, sample.Time)
	return frame
}

func (v *view) find(mode format.Misc, addr uint64) *mapping {
	switch mode {
	case format.ModeUser:
		return v.user.find(addr)
	case format.ModeKernel:
		if m := v.kernel.rest.find(addr); m != nil {
			return m
		}
		if v.kernel.image.contains(addr) {
			return &v.kernel.image
		}
	}
	return nil
}

// place puts f at addr in m, which may be nil.
func (f *Frame) place(m *mapping, addr, time uint64) {
	switch {
	case m == nil:
		f.Binary, f.Offset = nil, addr
	case m.generated:
		f.Binary, f.Offset = m.binary, m.binary.JITOffset(addr, time)
	default:
		f.Binary, f.Offset = m.binary, addr+m.bias
	}
}

// defaultMaxStack is the kernel's limit where the attr gives none.
const defaultMaxStack = 127

// Frames returns the sample's callchain, innermost first, unwinding it if need
// be, and whether it stops short of the stack's bottom. A sample without a
// callchain has the one frame of its own address.
func (s *Stacker) Frames(item *Item, sample *format.Sample) (frames []Frame, truncated bool) {
	chain, rebuilt := s.callchain(item, sample)
	// Filling frames in place is several times faster than appending them.
	frames, n := slices.Grow(s.frames[:0], len(chain)+2)[:len(chain)], 0
	mode, back := sample.Misc.Mode(), uint64(0)
	// Neighbouring frames are mostly in one mapping.
	var last *mapping
	for _, addr := range chain {
		if addr >= format.ChainTruncated {
			if truncated = addr == format.ChainTruncated || addr == format.ContextUserDeferred; truncated {
				break
			}
			if addr >= format.ContextMin {
				mode, back, last = modeOf(addr), 0, nil
				continue
			}
		}
		at := addr - min(back, addr)
		if last == nil || last == &item.view.kernel.image || !last.contains(at) {
			last = item.view.find(mode, at)
		}
		in := last
		if in == nil && mode == format.ModeUser && back == 0 && n > 0 {
			// Within an exec, the kernel would still return to the old image.
			in = item.view.beforeExec.find(at)
		}
		frame := &frames[n]
		frame.Address, frame.Return, frame.Mode = addr, back != 0, mode
		frame.place(in, at, sample.Time)
		n, back = n+1, 1
	}
	frames = frames[:n]
	if !rebuilt && len(frames) == int(cmp.Or(sample.Event.MaxStack, defaultMaxStack)) {
		truncated = true
	}
	if len(frames) == 0 {
		frames = append(frames, s.Leaf(item, sample))
	}
	s.frames = frames
	return frames, truncated
}

// FramesFromLeaf is Frames, made to begin at the sample's own address. A
// callchain begins elsewhere if it leaves out the kernel, or if the CPU ran on
// between a precise sample and its interrupt.
func (s *Stacker) FramesFromLeaf(item *Item, sample *format.Sample) (frames []Frame, truncated bool) {
	frames, truncated = s.Frames(item, sample)
	if frames[0].Address == sample.IP && frames[0].Mode == sample.Misc.Mode() || !sample.Event.Samples(format.SampleIP) {
		return frames, truncated
	}
	leaf := s.Leaf(item, sample)
	if leaf.Mode == frames[0].Mode || leaf.Address == frames[0].Address {
		frames[0] = leaf
		return frames, truncated
	}
	return slices.Insert(frames, 0, leaf), truncated
}

func modeOf(marker uint64) format.Misc {
	switch marker {
	case format.ContextKernel:
		return format.ModeKernel
	case format.ContextUser:
		return format.ModeUser
	case format.ContextHypervisor:
		return format.ModeHypervisor
	case format.ContextGuestKernel:
		return format.ModeGuestKernel
	case format.ContextGuestUser:
		return format.ModeGuestUser
	}
	return format.ModeUnknown
}
