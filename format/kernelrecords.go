package format

import "bytes"

// MaxBuildIDSize is the most that a record holds of a build ID.
const MaxBuildIDSize = 20

// Mmap is an MMAP or MMAP2 record: a new mapping.
type Mmap struct {
	PID, TID            int32
	Start, Size, Offset uint64
	Path                string
	// Plain marks an MMAP record, which has none of the fields below.
	Plain bool
	// BuildID takes the place of the device and inode when it is not empty.
	BuildID           []byte
	Major, Minor      uint32
	Inode, Generation uint64
	Prot, Flags       uint32
}

func (m *Mmap) header() (RecordType, Misc) {
	return either(m.Plain, RecordMmap, RecordMmap2), either(!m.Plain && len(m.BuildID) > 0, MiscMmapBuildID, 0)
}

func (m *Mmap) code(c *codec, in bodyContext) {
	c.i32(&m.PID)
	c.i32(&m.TID)
	c.u64(&m.Start)
	c.u64(&m.Size)
	c.u64(&m.Offset)
	if in.kind == RecordMmap2 {
		m.codeIdentity(c, in.misc)
		c.u32(&m.Prot)
		c.u32(&m.Flags)
	}
	c.tailText(&m.Path)
}

func (m *Mmap) codeIdentity(c *codec, misc Misc) {
	if misc&MiscMmapBuildID == 0 || !c.encoding && !holdsBuildID(c.buf) {
		c.u32(&m.Major)
		c.u32(&m.Minor)
		c.u64(&m.Inode)
		c.u64(&m.Generation)
		return
	}
	id := m.BuildID[:min(len(m.BuildID), MaxBuildIDSize)]
	size := uint8(len(id))
	c.u8(&size)
	c.pad(3)
	c.bytes(&id, MaxBuildIDSize)
	if !c.encoding {
		m.BuildID = id[:size]
	}
}

// holdsBuildID reports whether fields are a size and a build ID with zeroes
// around it. The flag alone does not tell: while one recorder asks for build
// IDs, the kernel also sets it in the records of others, which have inodes.
func holdsBuildID(fields []byte) bool {
	if len(fields) < 4+MaxBuildIDSize {
		return false
	}
	size := int(fields[0])
	return size > 0 && size <= MaxBuildIDSize && string(fields[1:4]) == "\x00\x00\x00" &&
		len(bytes.TrimRight(fields[4:][:MaxBuildIDSize], "\x00")) <= size
}

// Lost counts the records, of any event, that a full ring refused. The kernel
// writes it once there is room again, so losses at the very end have none.
type Lost struct{ ID, Count uint64 }

func (*Lost) header() (RecordType, Misc) { return RecordLost, 0 }
func (l *Lost) code(c *codec, _ bodyContext) {
	c.u64(&l.ID)
	c.u64(&l.Count)
}

// LostSamples counts samples that one event lost. Those that a recorder writes
// at exit, with time 0, repeat what the Lost records said: never add the two.
type LostSamples struct{ Count uint64 }

func (*LostSamples) header() (RecordType, Misc)     { return RecordLostSamples, 0 }
func (l *LostSamples) code(c *codec, _ bodyContext) { c.u64(&l.Count) }

// Comm names a thread. With MiscCommExec it also marks an exec.
type Comm struct {
	PID, TID int32
	Name     string
}

func (*Comm) header() (RecordType, Misc) { return RecordComm, 0 }
func (m *Comm) code(c *codec, _ bodyContext) {
	c.i32(&m.PID)
	c.i32(&m.TID)
	c.tailText(&m.Name)
}

// Fork announces a new thread or process.
type Fork struct {
	PID, ParentPID int32
	TID, ParentTID int32
	Time           uint64
}

func (*Fork) header() (RecordType, Misc) { return RecordFork, 0 }
func (f *Fork) code(c *codec, _ bodyContext) {
	c.i32(&f.PID)
	c.i32(&f.ParentPID)
	c.i32(&f.TID)
	c.i32(&f.ParentTID)
	c.u64(&f.Time)
}

// Exit announces the end of a thread.
type Exit Fork

func (*Exit) header() (RecordType, Misc)      { return RecordExit, 0 }
func (e *Exit) code(c *codec, in bodyContext) { (*Fork)(e).code(c, in) }

// Throttle says that the kernel began, or Ended, holding back an event whose
// interrupts came too fast.
type Throttle struct {
	Time, ID, StreamID uint64
	Ended              bool
}

func (t *Throttle) header() (RecordType, Misc) {
	return either(t.Ended, RecordUnthrottle, RecordThrottle), 0
}

func (t *Throttle) code(c *codec, _ bodyContext) {
	c.u64(&t.Time)
	c.u64(&t.ID)
	c.u64(&t.StreamID)
}

// Read holds a task's counter values as it exits.
type Read struct {
	PID, TID int32
	Reading
}

func (*Read) header() (RecordType, Misc) { return RecordRead, 0 }
func (r *Read) code(c *codec, in bodyContext) {
	c.i32(&r.PID)
	c.i32(&r.TID)
	c.reading(&r.Reading, in.event.ReadFormat)
}

// Aux says that new data has landed in the AUX buffer.
type Aux struct{ Offset, Size, Flags uint64 }

func (*Aux) header() (RecordType, Misc) { return RecordAux, 0 }
func (a *Aux) code(c *codec, _ bodyContext) {
	c.u64(&a.Offset)
	c.u64(&a.Size)
	c.u64(&a.Flags)
}

// ItraceStart names the task for which instruction tracing began.
type ItraceStart struct{ PID, TID int32 }

func (*ItraceStart) header() (RecordType, Misc) { return RecordItraceStart, 0 }
func (s *ItraceStart) code(c *codec, _ bodyContext) {
	c.i32(&s.PID)
	c.i32(&s.TID)
}

// Switch is a context switch; MiscSwitchOut gives its direction. Only a
// CPUWide one names the task on the other side.
type Switch struct {
	CPUWide            bool
	OtherPID, OtherTID int32
}

func (s *Switch) header() (RecordType, Misc) {
	return either(s.CPUWide, RecordSwitchCPUWide, RecordSwitch), 0
}

func (s *Switch) code(c *codec, _ bodyContext) {
	if s.CPUWide {
		c.i32(&s.OtherPID)
		c.i32(&s.OtherTID)
	}
}

// Namespaces lists a task's namespaces, in the kernel's order.
type Namespaces struct {
	PID, TID int32
	Links    []NamespaceLink
}

// NamespaceLink identifies a namespace.
type NamespaceLink struct{ Device, Inode uint64 }

func (*Namespaces) header() (RecordType, Misc) { return RecordNamespaces, 0 }
func (n *Namespaces) code(c *codec, _ bodyContext) {
	c.i32(&n.PID)
	c.i32(&n.TID)
	for i := range resize(c, &n.Links, c.count64(len(n.Links), 16)) {
		c.u64(&n.Links[i].Device)
		c.u64(&n.Links[i].Inode)
	}
}

// Ksymbol announces or withdraws code that the kernel generated.
type Ksymbol struct {
	Addr        uint64
	Size        uint32
	Kind, Flags uint16
	Name        string
}

// The values of Ksymbol.Kind, and its one flag.
const (
	KsymbolBPF        = 1
	KsymbolOutOfLine  = 2
	KsymbolUnregister = 1
)

func (*Ksymbol) header() (RecordType, Misc) { return RecordKsymbol, 0 }
func (k *Ksymbol) code(c *codec, _ bodyContext) {
	c.u64(&k.Addr)
	c.u32(&k.Size)
	c.u16(&k.Kind)
	c.u16(&k.Flags)
	c.tailText(&k.Name)
}

// BPFEvent says that a BPF program was loaded or unloaded.
type BPFEvent struct {
	Kind, Flags uint16
	ID          uint32
	Tag         [8]byte
}

// The values of BPFEvent.Kind.
const (
	BPFLoad   = 1
	BPFUnload = 2
)

func (*BPFEvent) header() (RecordType, Misc) { return RecordBPFEvent, 0 }
func (e *BPFEvent) code(c *codec, _ bodyContext) {
	c.u16(&e.Kind)
	c.u16(&e.Flags)
	c.u32(&e.ID)
	c.array(e.Tag[:])
}

// Cgroup gives the path behind a sample's cgroup ID.
type Cgroup struct {
	ID   uint64
	Path string
}

func (*Cgroup) header() (RecordType, Misc) { return RecordCgroup, 0 }
func (g *Cgroup) code(c *codec, _ bodyContext) {
	c.u64(&g.ID)
	c.tailText(&g.Path)
}

// TextPoke records that the kernel rewrote its own code.
type TextPoke struct {
	Addr     uint64
	Old, New []byte
}

func (*TextPoke) header() (RecordType, Misc) { return RecordTextPoke, 0 }
func (p *TextPoke) code(c *codec, _ bodyContext) {
	oldSize, newSize := uint16(len(p.Old)), uint16(len(p.New))
	c.u64(&p.Addr)
	c.u16(&oldSize)
	c.u16(&newSize)
	c.bytes(&p.Old, int(oldSize))
	c.bytes(&p.New, int(newSize))
}

// AuxOutputHWID gives the hardware's ID for an event in the AUX stream.
type AuxOutputHWID struct{ HWID uint64 }

func (*AuxOutputHWID) header() (RecordType, Misc)     { return RecordAuxOutputHWID, 0 }
func (a *AuxOutputHWID) code(c *codec, _ bodyContext) { c.u64(&a.HWID) }

// DeferredCallchain is the user part of the thread's earlier callchains that
// end with ContextUserDeferred and this Cookie.
type DeferredCallchain struct {
	Cookie    uint64
	Callchain []uint64
}

func (*DeferredCallchain) header() (RecordType, Misc) { return RecordCallchainDeferred, 0 }
func (d *DeferredCallchain) code(c *codec, _ bodyContext) {
	c.u64(&d.Cookie)
	c.words(&d.Callchain, c.count64(len(d.Callchain), 8))
}
