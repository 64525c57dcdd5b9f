package replay

import (
	"slices"

	"gperf/format"
	"gperf/internal/unwind"
)

// Callchain returns the sample's stack as an ordinary callchain, which perf
// reads. Its user part is unwound from the stack copy or taken from the LBR
// where the sample has those, and ends in format.ChainTruncated if it stops
// short. A repeated ContextUser comes before an address that is no return
// address, such as the one that a signal interrupted.
func (s *Stacker) Callchain(item *Item, sample *format.Sample) []uint64 {
	chain, _ := s.callchain(item, sample)
	return chain
}

func (s *Stacker) callchain(item *Item, sample *format.Sample) (chain []uint64, rebuilt bool) {
	hasCopy := sample.Event.Samples(format.SampleStackUser) && sample.RegsUser.ABI != format.RegsNone
	hasLBR := sample.Event.BranchType&format.BranchCallStack != 0 && len(sample.Branches.Entries) > 0
	if !hasCopy && !hasLBR {
		return sample.Callchain, false
	}
	kernel, user := sample.Callchain, []uint64(nil)
	if at := slices.Index(kernel, format.ContextUser); at >= 0 {
		kernel, user = kernel[:at], kernel[at+1:]
	} else if at := slices.Index(kernel, format.ContextUserDeferred); at >= 0 {
		kernel = kernel[:at]
	}
	s.chain = append(s.chain[:0], kernel...)
	if len(kernel) == 0 && sample.Misc.Mode() == format.ModeKernel {
		s.chain = append(s.chain, format.ContextKernel, sample.IP)
	}
	var complete bool
	if hasCopy {
		complete = s.appendUnwound(item, sample, user)
	} else {
		complete = s.appendLBR(sample, user)
	}
	if !complete {
		s.chain = append(s.chain, format.ChainTruncated)
	}
	return s.chain, true
}

func (s *Stacker) appendUnwound(item *Item, sample *format.Sample, framePointers []uint64) (complete bool) {
	if s.unwinder == nil {
		s.unwinder = unwind.New()
	}
	state := unwind.Sample{
		Arch: s.arch, RegisterMask: sample.Event.RegsUser, Registers: sample.RegsUser.Values,
		Stack: sample.Stack, Chain: framePointers,
	}
	if sample.RegsUser.ABI != format.Regs64 {
		state.Arch = unwind.Other
	}
	s.user = userSpace{space: item.view.user}
	s.unwound, complete = s.unwinder.Walk(s.unwound[:0], &state, &s.user)
	for _, frame := range s.unwound {
		if !frame.Return {
			s.chain = append(s.chain, format.ContextUser)
		}
		s.chain = append(s.chain, frame.Address)
	}
	if len(s.unwound) == 0 && sample.Misc.Mode() == format.ModeUser {
		s.chain = append(s.chain, format.ContextUser, sample.IP)
	}
	return complete || inExec(item, sample, s.unwound)
}

// inExec recognizes a sample taken after an exec has dropped the old image and
// its stack, while the user registers still point there. Nothing is missing.
func inExec(item *Item, sample *format.Sample, unwound []unwind.Frame) bool {
	return sample.Misc.Mode() == format.ModeKernel && len(sample.Stack) == 0 &&
		len(unwound) == 1 && item.view.user.find(unwound[0].Address) == nil
}

// deepestLBR is the most calls that any CPU's LBR holds.
const deepestLBR = 32

// appendLBR adds the calls that the CPU still holds. Each is the address of
// the call itself.
func (s *Stacker) appendLBR(sample *format.Sample, framePointers []uint64) (complete bool) {
	calls := sample.Branches.Entries
	innermost := calls[0].To
	if sample.Misc.Mode() == format.ModeUser {
		innermost = sample.IP
	} else if len(framePointers) > 0 {
		innermost = framePointers[0]
	}
	s.chain = append(s.chain, format.ContextUser, innermost)
	for _, call := range calls {
		if call.From != 0 {
			s.chain = append(s.chain, format.ContextUser, call.From)
		}
	}
	return len(calls) < deepestLBR
}

// userSpace shows a process's code to the unwinder.
type userSpace struct {
	space *space
	last  *mapping
}

func (u *userSpace) Code(addr uint64) (table *unwind.Table, fileOffset uint64, mapped bool) {
	m := u.last
	if m == nil || !m.contains(addr) {
		if m = u.space.find(addr); m == nil || !m.executable {
			return nil, 0, false
		}
		u.last = m
	}
	return m.binary.unwindTable(), addr + m.bias, true
}
