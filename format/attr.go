package format

import "math/bits"

// Attr is the kernel's perf_event_attr. Fields beyond a recording's attr size
// read as zero, and fields beyond ours are skipped.
type Attr struct {
	Type   EventType
	Config uint64
	// Period is the sampling frequency in Hz when Flags has FlagFreq.
	Period     uint64
	SampleType SampleType
	ReadFormat ReadFormat
	Flags      AttrFlags
	// Wakeup counts bytes when Flags has FlagWatermark, and samples otherwise.
	Wakeup         uint32
	BreakpointType uint32
	// Config1 is also a breakpoint's address, a kprobe's function or a
	// uprobe's path.
	Config1 uint64
	// Config2 is also a breakpoint's length or a probe's offset.
	Config2       uint64
	BranchType    BranchType
	RegsUser      uint64
	StackUser     uint32
	ClockID       int32
	RegsIntr      uint64
	AuxWatermark  uint32
	MaxStack      uint16
	AuxSampleSize uint32
	AuxAction     uint32
	SigData       uint64
	Config3       uint64
	Config4       uint64
}

// EventType selects the PMU. Values beyond these come from sysfs.
type EventType uint32

// The PMUs whose numbers are fixed.
const (
	TypeHardware EventType = iota
	TypeSoftware
	TypeTracepoint
	TypeCache
	TypeRaw
	TypeBreakpoint
)

// The configs of TypeSoftware that need special handling.
const (
	SoftwareCPUClock  = 0
	SoftwareTaskClock = 1
	SoftwareDummy     = 9
	SoftwareBPFOutput = 10
)

// SampleType selects the fields of a sample.
type SampleType uint64

// The PERF_SAMPLE_* bits.
const (
	SampleIP SampleType = 1 << iota
	SampleTID
	SampleTime
	SampleAddr
	SampleRead
	SampleCallchain
	SampleID
	SampleCPU
	SamplePeriod
	SampleStreamID
	SampleRaw
	SampleBranchStack
	SampleRegsUser
	SampleStackUser
	SampleWeight
	SampleDataSrc
	SampleIdentifier
	SampleTransaction
	SampleRegsIntr
	SamplePhysAddr
	SampleAux
	SampleCgroup
	SampleDataPageSize
	SampleCodePageSize
	SampleWeightStruct
)

// ReadFormat selects the fields of a counter reading.
type ReadFormat uint64

// The PERF_FORMAT_* bits.
const (
	ReadTimeEnabled ReadFormat = 1 << iota
	ReadTimeRunning
	ReadID
	ReadGroup
	ReadLost
)

// BranchType selects what a branch stack holds.
type BranchType uint64

// The PERF_SAMPLE_BRANCH_* bits.
const (
	BranchUser BranchType = 1 << iota
	BranchKernel
	BranchHV
	BranchAny
	BranchAnyCall
	BranchAnyReturn
	BranchIndirectCall
	BranchAbortTx
	BranchInTx
	BranchNoTx
	BranchConditional
	BranchCallStack
	BranchIndirectJump
	BranchCall
	BranchNoFlags
	BranchNoCycles
	BranchTypeSave
	BranchHWIndex
	BranchPrivSave
	BranchCounters
)

// AttrFlags is the attr's bit field, numbered as on a little-endian machine.
type AttrFlags uint64

// The attr's one-bit fields, and the two bits of precise_ip.
const (
	FlagDisabled AttrFlags = 1 << iota
	FlagInherit
	FlagPinned
	FlagExclusive
	FlagExcludeUser
	FlagExcludeKernel
	FlagExcludeHV
	FlagExcludeIdle
	FlagMmap
	FlagComm
	FlagFreq
	FlagInheritStat
	FlagEnableOnExec
	FlagTask
	FlagWatermark
	flagPreciseLow
	flagPreciseHigh
	FlagMmapData
	FlagSampleIDAll
	FlagExcludeHost
	FlagExcludeGuest
	FlagExcludeCallchainKernel
	FlagExcludeCallchainUser
	FlagMmap2
	FlagCommExec
	FlagUseClockID
	FlagContextSwitch
	FlagWriteBackward
	FlagNamespaces
	FlagKsymbol
	FlagBPFEvent
	FlagAuxOutput
	FlagCgroup
	FlagTextPoke
	FlagBuildID
	FlagInheritThread
	FlagRemoveOnExec
	FlagSigtrap
	FlagDeferCallchain
	FlagDeferOutput
)

// Has reports whether any of flags is set.
func (a *Attr) Has(flags AttrFlags) bool { return a.Flags&flags != 0 }

// Samples reports whether the event's samples carry any of fields.
func (a *Attr) Samples(fields SampleType) bool { return a.SampleType&fields != 0 }

// Precise returns precise_ip, from 0 to 3.
func (a *Attr) Precise() int { return int(a.Flags / flagPreciseLow & 3) }

// SetPrecise sets precise_ip.
func (a *Attr) SetPrecise(level int) {
	a.Flags = a.Flags&^(flagPreciseLow|flagPreciseHigh) | AttrFlags(level&3)*flagPreciseLow
}

// IsClock reports whether the event's period counts nanoseconds of CPU time.
func (a *Attr) IsClock() bool {
	return a.Type == TypeSoftware && (a.Config == SoftwareCPUClock || a.Config == SoftwareTaskClock)
}

const (
	smallestAttrSize = 64
	// usualAttrSize is the largest that perf 6.1 accepts.
	usualAttrSize   = 128
	largestAttrSize = 144
)

// size is the encoded size that the attr needs. perf refuses attrs larger than
// its own, so the newest fields are left out unless they are used.
func (a *Attr) size() int {
	switch {
	case a.Config4 != 0:
		return largestAttrSize
	case a.Config3 != 0:
		return usualAttrSize + 8
	}
	return usualAttrSize
}

// Bytes returns the attr as perf_event_open takes it on this machine.
func (a *Attr) Bytes() []byte {
	c := codec{encoding: true, bigEndian: hostIsBigEndian()}
	c.attr(a, a.size())
	return c.buf
}

// attr codes an attr that takes size bytes on the wire.
func (c *codec) attr(a *Attr, size int) {
	whole := codec{encoding: c.encoding, bigEndian: c.bigEndian}
	if !c.encoding {
		whole.buf = make([]byte, largestAttrSize)
		copy(whole.buf, c.take(size))
	}
	whole.attrFields(a, uint32(size))
	if c.encoding {
		whole.buf = whole.buf[:min(size, len(whole.buf))]
		c.bytes(&whole.buf, size)
	}
}

func (c *codec) attrFields(a *Attr, size uint32) {
	c.u32((*uint32)(&a.Type))
	c.u32(&size)
	c.u64(&a.Config)
	c.u64(&a.Period)
	c.u64((*uint64)(&a.SampleType))
	c.u64((*uint64)(&a.ReadFormat))
	c.attrFlags(&a.Flags)
	c.u32(&a.Wakeup)
	c.u32(&a.BreakpointType)
	c.u64(&a.Config1)
	c.u64(&a.Config2)
	c.u64((*uint64)(&a.BranchType))
	c.u64(&a.RegsUser)
	c.u32(&a.StackUser)
	c.i32(&a.ClockID)
	c.u64(&a.RegsIntr)
	c.u32(&a.AuxWatermark)
	c.u16(&a.MaxStack)
	c.pad(2)
	c.u32(&a.AuxSampleSize)
	c.u32(&a.AuxAction)
	c.u64(&a.SigData)
	c.u64(&a.Config3)
	c.u64(&a.Config4)
}

// attrFlags codes the bit field. Big-endian compilers allocate bit fields from
// the top bit down, but keep the order of the bits within precise_ip.
func (c *codec) attrFlags(p *AttrFlags) {
	if !c.bigEndian {
		c.u64((*uint64)(p))
		return
	}
	wire := bits.Reverse64(uint64(swapPreciseBits(*p)))
	c.u64(&wire)
	if !c.encoding {
		*p = swapPreciseBits(AttrFlags(bits.Reverse64(wire)))
	}
}

func swapPreciseBits(f AttrFlags) AttrFlags {
	return f&^(flagPreciseLow|flagPreciseHigh) | f&flagPreciseLow<<1 | f&flagPreciseHigh>>1
}
