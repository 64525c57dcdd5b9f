package event

import (
	"cmp"
	"runtime"

	"gperf/format"
)

// DefaultFrequency is just off a round number, so that sampling does not fall
// into step with a program's own timers.
const DefaultFrequency = 999

// Sampling holds the flags that apply to every event. An event's own terms
// take precedence. The zero value samples at the default rate without stacks.
type Sampling struct {
	Frequency, Period uint64 // -F and -c
	CallGraph         CallGraph
	Data              bool // -d: the addresses of data
	CPU               bool // --sample-cpu
	Raw               bool // -R
	Branches          format.BranchType
	NoInherit         bool
}

// Apply sets the event's rate and adds the fields that its samples need.
func (s *Sampling) Apply(e *Event) {
	s.applyRate(e)
	e.Flags |= format.FlagSampleIDAll
	e.SampleType |= format.SampleIdentifier | format.SampleIP | format.SampleTID | format.SampleTime
	if s.Raw || e.Type == format.TypeTracepoint || e.Type == format.TypeSoftware && e.Config == format.SoftwareBPFOutput {
		e.SampleType |= format.SampleRaw | format.SampleCPU
	}
	if s.CPU {
		e.SampleType |= format.SampleCPU
	}
	if s.Data {
		e.SampleType |= format.SampleAddr | format.SampleDataSrc
	}
	// Before Linux 6.12, samples that read counters cannot be inherited.
	if *cmp.Or(e.inherit, new(!s.NoInherit && !e.Samples(format.SampleRead))) {
		e.Flags |= format.FlagInherit
	}
	if !e.Traced() {
		e.BranchType = cmp.Or(e.BranchType, s.Branches)
	}
	s.applyCallGraph(e)
	if e.BranchType != 0 {
		e.SampleType |= format.SampleBranchStack
	}
}

func (s *Sampling) applyRate(e *Event) {
	bpfOutput := e.Type == format.TypeSoftware && e.Config == format.SoftwareBPFOutput
	switch {
	case e.Period != 0:
	case bpfOutput, e.Traced() && s.Period == 0 && s.Frequency == 0:
		e.Period = 1
	case s.Period != 0:
		e.Period = s.Period
	default:
		e.Period, e.Flags = cmp.Or(s.Frequency, DefaultFrequency), e.Flags|format.FlagFreq
	}
	// Asked for the period, software events and tracepoints ignore a fixed one
	// and sample every hit. At period 1 that is what keeps a tracepoint that
	// counts nanoseconds, such as sched_stat_runtime, to one sample a hit.
	if e.Has(format.FlagFreq) || e.Type == format.TypeTracepoint && e.Period == 1 {
		e.SampleType |= format.SamplePeriod
	}
}

func (s *Sampling) applyCallGraph(e *Event) {
	graph := &e.CallGraph
	graph.Mode = cmp.Or(graph.Mode, s.CallGraph.Mode, StacksNone)
	graph.StackSize = cmp.Or(graph.StackSize, s.CallGraph.StackSize)
	if graph.Mode == StacksAuto {
		if graph.Mode = StacksUnwind; e.Traced() {
			graph.Mode = StacksFP
		}
	}
	switch graph.Mode {
	case StacksNone:
		return
	case StacksLBR:
		e.BranchType = format.BranchUser | format.BranchCallStack | format.BranchNoCycles | format.BranchNoFlags
	case StacksDWARF:
		e.copyStack(cmp.Or(graph.StackSize, 8192))
		e.Flags |= format.FlagExcludeCallchainUser
	case StacksUnwind:
		// The kernel stops at the end of the stack, so asking for the most
		// costs only room in the ring.
		e.copyStack(cmp.Or(graph.StackSize, MaxStackSize))
	}
	e.SampleType |= format.SampleCallchain
	e.MaxStack = cmp.Or(e.MaxStack, graph.Depth, s.CallGraph.Depth)
}

func (e *Event) copyStack(size uint32) {
	e.SampleType |= format.SampleRegsUser | format.SampleStackUser
	e.StackUser = size
	e.RegsUser = 0xff0fff // x86-64: all but the data segment registers
	if runtime.GOARCH == "arm64" {
		e.RegsUser = 1<<33 - 1
	}
}

func instructionBreakpointLength() uint64 {
	if runtime.GOARCH == "arm64" {
		return 4
	}
	return 8
}
