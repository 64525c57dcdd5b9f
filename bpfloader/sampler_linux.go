package bpfloader

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"gperf/format"
	"gperf/probe"
)

// PrepareSampled readies the attr of an event that the plan's Sampler will
// filter. On a precise event the kernel gives stack helpers the sample's own
// callchain, and so refuses them unless all of it is sampled. If fixed is set,
// the user has ruled that out, and a conflict is ErrCallchain.
func (p *Plan) PrepareSampled(attr *format.Attr, fixed bool) error {
	const excludes = format.FlagExcludeCallchainKernel | format.FlagExcludeCallchainUser
	switch {
	case attr.Precise() == 0, !calls(p.Sampler.spec.Instructions, asm.FnGetStack, asm.FnGetStackid):
	case attr.SampleType&format.SampleCallchain != 0 && attr.Flags&excludes == 0:
	case fixed:
		return p.fail(StageAttach, p.Sampler, errors.Join(ErrCallchain, unix.EPROTO), "")
	default:
		attr.SampleType |= format.SampleCallchain
		attr.Flags &^= excludes
	}
	return nil
}

// SampleFilter decides which samples of an event are written.
type SampleFilter struct {
	owner   *Loaded
	program *ebpf.Program
}

// LoadFilter loads a filter by itself. The caller closes it.
func LoadFilter(filter *Filter, types *btf.Cache) (*SampleFilter, error) {
	if err := CheckPrivilege(); err != nil {
		return nil, err
	}
	if types == nil {
		types = btf.NewCache()
	}
	alone := &Loaded{Plan: &Plan{Object: &Object{Name: "--filter"}}, options: Options{Types: types}}
	c := &code{}
	drop := c.label()
	c.enter(nil, drop)
	if err := c.filter(filter, types, drop); err != nil {
		return nil, alone.fail(StageLoad, nil, err, "")
	}
	c.exit(1)
	c.mark(drop)
	c.exit(0)
	program, err := alone.load(nil, &ebpf.ProgramSpec{Name: "gperf_filter", Type: ebpf.PerfEvent, Instructions: c.function("gperf_filter"), License: emitterLicense})
	if err != nil {
		return nil, err
	}
	return &SampleFilter{alone, program}, nil
}

// LoadSampler loads the object's Sampler. Since an event takes one program,
// it also applies filter, unless that is nil, and is called only if that holds.
func (l *Loaded) LoadSampler(filter *Filter) (*SampleFilter, error) {
	c := &code{}
	drop := c.label()
	c.enter(l.options.Gate, drop)
	if filter != nil {
		if err := c.filter(filter, l.options.Types, drop); err != nil {
			return nil, l.fail(StageLoad, nil, err, "")
		}
	}
	c.call(l.Sampler)
	c.add(asm.JEq.Imm(asm.R0, 0, drop))
	c.exit(1)
	c.mark(drop)
	c.exit(0)
	program, err := l.loadProgram(l.Sampler, c.calling(l.Sampler, l.body(l.Sampler)))
	if err != nil {
		return nil, err
	}
	return &SampleFilter{l, program}, nil
}

// Attach filters a sampling perf event, and those that later inherit from it,
// for as long as it is open.
func (f *SampleFilter) Attach(fd int) error {
	if err := unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_SET_BPF, f.program.FD()); err != nil {
		return f.owner.fail(StageAttach, f.owner.Sampler, err, "")
	}
	return nil
}

// Close releases the program. Events that have it keep it.
func (f *SampleFilter) Close() error { return f.program.Close() }

// filter jumps to drop unless the sample passes.
func (c *code) filter(filter *Filter, types *btf.Cache, drop string) error {
	for _, group := range filter.groups {
		holds := c.label()
		for _, each := range group {
			if err := c.sampleValue(each, types); err != nil {
				return fmt.Errorf("%s: %w", each.name, err)
			}
			if each.term.width != 0 {
				c.extract(each.term.shift, each.term.width, false)
			}
			c.add(asm.LoadImm(asm.R1, int64(each.value), asm.DWord), each.jump.Reg(asm.R0, asm.R1, holds))
		}
		c.add(asm.Ja.Label(drop))
		c.mark(holds)
	}
	return nil
}

// sampleValue leaves in R0 the word that holds a term.
func (c *code) sampleValue(each comparison, types *btf.Cache) error {
	// The context is the registers, then the period and the address.
	word := func(offset int) { c.add(asm.LoadMem(asm.R0, contextRegister, int16(offset), asm.DWord)) }
	switch each.name {
	case "ip":
		pc, _ := probe.ProgramCounter()
		word(probe.RegisterOffset(pc))
	case "period":
		word(probe.RegistersSize())
	case "addr":
		word(probe.RegistersSize() + 8)
	case "cpu":
		c.add(asm.FnGetSmpProcessorId.Call())
	case "time":
		c.add(asm.FnKtimeGetNs.Call())
	case "pid", "tid":
		c.currentTask()
	case "uid", "gid":
		c.add(asm.FnGetCurrentUidGid.Call())
	default:
		return c.sampleMember(each.term.member, types)
	}
	return nil
}

// sampleMember reads the kernel's struct perf_sample_data, to which the second
// word of the real context points.
func (c *code) sampleMember(name string, types *btf.Cache) error {
	kernel, err := types.Kernel()
	if err != nil {
		return err
	}
	var sample *btf.Struct
	if err := kernel.TypeByName("perf_sample_data", &sample); err != nil {
		return err
	}
	// Linux 6.3 added dyn_size when it began to fill in samples before programs run.
	member, found := findMember(sample, name)
	if _, prepared := findMember(sample, "dyn_size"); !found || !prepared && name != "weight" && name != "data_src" && name != "txn" {
		return errors.New("this kernel works it out only after filters have run; Linux 6.3 or later is needed")
	}
	c.add(asm.Mov.Reg(asm.R0, contextRegister))
	for _, offset := range []int32{8, int32(member.Offset.Bytes())} {
		c.stackAddress(asm.R1, scratchWord)
		c.add(asm.Mov.Imm(asm.R2, 8), asm.Mov.Reg(asm.R3, asm.R0), asm.Add.Imm(asm.R3, offset), asm.FnProbeReadKernel.Call(),
			asm.LoadMem(asm.R0, asm.RFP, scratchWord, asm.DWord))
	}
	return nil
}
