package format

import "math/bits"

// Sample is a decoded PERF_RECORD_SAMPLE. The event's SampleType says which
// fields are present; the others are zero.
//
// Decoding into the same Sample reuses its slices and so does not allocate.
// Raw, Stack and Aux alias the record's body.
type Sample struct {
	Origin
	Misc Misc
	IP   uint64
	Addr uint64
	// Period is the attr's period where the sample carries none.
	Period uint64
	Read   Reading
	// Callchain holds addresses, innermost first, and Context markers.
	Callchain []uint64
	// Raw is padded so that it and its 4-byte length fill whole words.
	Raw      []byte
	Branches BranchStack
	RegsUser Regs
	// Stack is the part of the user stack that the kernel could copy.
	Stack []byte
	// Weight holds the three packed weights under SampleWeightStruct.
	Weight       uint64
	DataSrc      uint64
	Transaction  uint64
	RegsIntr     Regs
	PhysAddr     uint64
	Cgroup       uint64
	DataPageSize uint64
	CodePageSize uint64
	Aux          []byte
}

// Markers in a callchain. Each Context says whose addresses follow; the first
// of them is where execution stood, and the rest are return addresses.
const (
	ContextHypervisor uint64 = 1<<64 - 32
	ContextKernel     uint64 = 1<<64 - 128
	ContextUser       uint64 = 1<<64 - 512
	// ContextUserDeferred is followed by the cookie of a [DeferredCallchain].
	ContextUserDeferred uint64 = 1<<64 - 640
	ContextGuest        uint64 = 1<<64 - 2048
	ContextGuestKernel  uint64 = 1<<64 - 2176
	ContextGuestUser    uint64 = 1<<64 - 2560
	// ContextMin is the lowest value that is a marker.
	ContextMin uint64 = 1<<64 - 4095

	// ChainTruncated ends a callchain that gperf could not follow to the
	// bottom. perf discards chains with unknown markers, so this is an address
	// that no machine maps, which perf shows as one unknown frame.
	ChainTruncated uint64 = 1<<63 - 1
)

// Reading holds the values of a counter, or of every member of its group.
type Reading struct {
	TimeEnabled, TimeRunning uint64
	Counters                 []Counter
}

// Counter is one event's part of a Reading.
type Counter struct{ Value, ID, Lost uint64 }

// BranchStack holds the most recent branches, newest first.
type BranchStack struct {
	HWIndex  uint64
	Entries  []Branch
	Counters []uint64
}

// Branch is one taken branch. Flags is the kernel's bit field, as stored.
type Branch struct{ From, To, Flags uint64 }

// Regs holds one value for each bit of the attr's register mask, lowest first.
// There are none if ABI is RegsNone.
type Regs struct {
	ABI    uint64
	Values []uint64
}

// The values of Regs.ABI.
const (
	RegsNone = iota
	Regs32
	Regs64
)

// DecodeSample decodes a RecordSample into s.
func (l *Layout) DecodeSample(r Record, s *Sample) error {
	event, err := l.eventOf(r)
	if err != nil {
		return err
	}
	s.reset()
	s.Event, s.PID, s.TID, s.Misc, s.Period = event, -1, -1, r.Misc, event.Period
	c := l.decoder(r.Body)
	c.sample(s)
	if c.short {
		return errShort(r)
	}
	return nil
}

// reset zeroes s in place, which spares the copy that assigning a filled literal
// makes, and keeps the memory of its lists.
func (s *Sample) reset() {
	counters, chain, branches, branchCounters := s.Read.Counters, s.Callchain, s.Branches.Entries, s.Branches.Counters
	user, interrupt := s.RegsUser.Values, s.RegsIntr.Values
	*s = Sample{}
	s.Read.Counters, s.Callchain, s.Branches.Entries, s.Branches.Counters = counters[:0], chain[:0], branches[:0], branchCounters[:0]
	s.RegsUser.Values, s.RegsIntr.Values = user[:0], interrupt[:0]
}

// AppendSample appends s to dst with the fields that s.Event samples. The
// result reports whether it fitted in MaxRecordSize; if not, nothing is
// appended.
func (l *Layout) AppendSample(dst []byte, s *Sample) ([]byte, bool) {
	c := l.encoder(dst)
	start := c.beginRecord(RecordSample, s.Misc)
	c.sample(s)
	fits := c.endRecord(start)
	return c.buf, fits
}

// SampleHead is the part of a sample that decides its place in a replay.
type SampleHead struct {
	Origin
	IP, Addr, Period uint64
	Read             Reading
	// Deferred is true if the callchain awaits a [DeferredCallchain] with
	// this Cookie.
	Deferred bool
	Cookie   uint64
}

// DecodeSampleHead decodes the start of a RecordSample into h, at a cost that
// does not grow with the stack.
func (l *Layout) DecodeSampleHead(r Record, h *SampleHead) error {
	event, err := l.eventOf(r)
	if err != nil {
		return err
	}
	counters := h.Read.Counters
	*h = SampleHead{}
	h.Event, h.PID, h.TID, h.Period, h.Read.Counters = event, -1, -1, event.Period, counters[:0]
	c := l.decoder(r.Body)
	c.sampleStart(&h.Origin, &h.IP, &h.Addr)
	c.sampleCounts(&event.Attr, &h.Period, &h.Read)
	if event.Samples(SampleCallchain) {
		if n := c.count64(0, 8); n >= 2 {
			var marker uint64
			c.pad(8 * (n - 2))
			c.u64(&marker)
			c.u64(&h.Cookie)
			h.Deferred = marker == ContextUserDeferred
		}
	}
	if c.short {
		return errShort(r)
	}
	return nil
}

func (c *codec) sampleCounts(a *Attr, period *uint64, read *Reading) {
	c.field(a, SamplePeriod, period)
	if a.Samples(SampleRead) {
		c.reading(read, a.ReadFormat)
	}
}

func (c *codec) sample(s *Sample) {
	a := &s.Event.Attr
	c.sampleStart(&s.Origin, &s.IP, &s.Addr)
	c.sampleCounts(a, &s.Period, &s.Read)
	if a.Samples(SampleCallchain) {
		c.words(&s.Callchain, c.count64(len(s.Callchain), 8))
	}
	if a.Samples(SampleRaw) {
		c.bytes(&s.Raw, c.count32(alignUp(4+len(s.Raw), 8)-4, 1))
	}
	if a.Samples(SampleBranchStack) {
		c.branchStack(&s.Branches, a.BranchType)
	}
	if a.Samples(SampleRegsUser) {
		c.regs(&s.RegsUser, a.RegsUser)
	}
	if a.Samples(SampleStackUser) {
		c.userStack(&s.Stack)
	}
	c.field(a, SampleWeight|SampleWeightStruct, &s.Weight)
	c.field(a, SampleDataSrc, &s.DataSrc)
	c.field(a, SampleTransaction, &s.Transaction)
	if a.Samples(SampleRegsIntr) {
		c.regs(&s.RegsIntr, a.RegsIntr)
	}
	c.field(a, SamplePhysAddr, &s.PhysAddr)
	c.field(a, SampleCgroup, &s.Cgroup)
	c.field(a, SampleDataPageSize, &s.DataPageSize)
	c.field(a, SampleCodePageSize, &s.CodePageSize)
	if a.Samples(SampleAux) {
		c.bytes(&s.Aux, c.count64(alignUp(len(s.Aux), 8), 1))
	}
}

func (c *codec) reading(r *Reading, layout ReadFormat) {
	optional := func(field ReadFormat, p *uint64) {
		if layout&field != 0 {
			c.u64(p)
		}
	}
	times := func() {
		optional(ReadTimeEnabled, &r.TimeEnabled)
		optional(ReadTimeRunning, &r.TimeRunning)
	}
	grouped := layout&ReadGroup != 0
	n := 1
	if grouped {
		n = c.count64(len(r.Counters), 8)
		times()
	}
	counters := resize(c, &r.Counters, n)
	for i := range n {
		var counter Counter
		if c.encoding && i < len(counters) {
			counter = counters[i]
		}
		c.u64(&counter.Value)
		if !grouped {
			times()
		}
		optional(ReadID, &counter.ID)
		optional(ReadLost, &counter.Lost)
		if !c.encoding {
			counters[i] = counter
		}
	}
}

func (c *codec) branchStack(b *BranchStack, kind BranchType) {
	n := c.count64(len(b.Entries), 24)
	if kind&BranchHWIndex != 0 {
		c.u64(&b.HWIndex)
	}
	entries := resize(c, &b.Entries, n)
	for i := range entries {
		c.u64(&entries[i].From)
		c.u64(&entries[i].To)
		c.u64(&entries[i].Flags)
	}
	if kind&BranchCounters != 0 {
		c.words(&b.Counters, n)
	}
}

func (c *codec) regs(r *Regs, mask uint64) {
	c.u64(&r.ABI)
	if r.ABI != RegsNone {
		c.words(&r.Values, bits.OnesCount64(mask))
	}
}

// userStack codes the room that the kernel set aside, then how much of it is
// filled.
func (c *codec) userStack(p *[]byte) {
	filled := uint64(len(*p))
	room := c.count64(alignUp(len(*p), 8), 1)
	if room == 0 {
		return
	}
	c.bytes(p, room)
	c.u64(&filled)
	if !c.encoding {
		*p = (*p)[:min(filled, uint64(len(*p)))]
	}
}
