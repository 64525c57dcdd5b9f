package format

import "bytes"

// BuildID ties a file to its build ID. It is a record in a pipe, and an entry
// of Features.BuildIDs in a file.
type BuildID struct {
	// PID is -1 for the host, as against a guest machine.
	PID int32
	// Mode is ModeKernel for the kernel and its modules, else ModeUser.
	Mode Misc
	// ID may end in padding zeroes where a recorder did not store its size.
	ID   []byte
	Path string
}

func (b *BuildID) header() (RecordType, Misc) { return RecordBuildID, b.Mode | MiscBuildIDSize }
func (b *BuildID) code(c *codec, in bodyContext) {
	id := b.ID[:min(len(b.ID), MaxBuildIDSize)]
	size := uint8(len(id))
	c.i32(&b.PID)
	c.bytes(&id, MaxBuildIDSize)
	c.u8(&size)
	c.pad(3)
	if c.encoding {
		c.text(&b.Path, alignUp(len(b.Path)+1, 64))
		return
	}
	c.tailText(&b.Path)
	if in.misc&MiscBuildIDSize != 0 {
		id = id[:min(int(size), len(id))]
	}
	b.Mode, b.ID = in.misc.Mode(), bytes.Clone(id)
}

// IDIndex says on which CPU and thread each event ID was opened.
type IDIndex struct{ Entries []IDIndexEntry }

// IDIndexEntry places one event ID. CPU and TID are all ones for "any".
type IDIndexEntry struct{ ID, Ring, CPU, TID uint64 }

func (*IDIndex) header() (RecordType, Misc) { return RecordIDIndex, 0 }
func (x *IDIndex) code(c *codec, _ bodyContext) {
	for i := range resize(c, &x.Entries, c.count64(len(x.Entries), 32)) {
		entry := &x.Entries[i]
		c.u64(&entry.ID)
		c.u64(&entry.Ring)
		c.u64(&entry.CPU)
		c.u64(&entry.TID)
	}
}

// ThreadMap lists the threads that were recorded.
type ThreadMap struct{ Threads []MappedThread }

// MappedThread is one entry of a ThreadMap.
type MappedThread struct {
	TID  uint64
	Comm string
}

func (*ThreadMap) header() (RecordType, Misc) { return RecordThreadMap, 0 }
func (m *ThreadMap) code(c *codec, _ bodyContext) {
	for i := range resize(c, &m.Threads, c.count64(len(m.Threads), 24)) {
		c.u64(&m.Threads[i].TID)
		c.text(&m.Threads[i].Comm, 16)
	}
}

// EventUpdate changes a property of the event with that ID.
type EventUpdate struct {
	Kind, ID uint64
	Payload  []byte
}

// The values of EventUpdate.Kind.
const (
	UpdateUnit = iota
	UpdateScale
	UpdateName
	UpdateCPUs
)

func (*EventUpdate) header() (RecordType, Misc) { return RecordEventUpdate, 0 }
func (u *EventUpdate) code(c *codec, _ bodyContext) {
	c.u64(&u.Kind)
	c.u64(&u.ID)
	c.tailBytes(&u.Payload)
}

// TimeConv converts hardware cycles to the recording's clock.
type TimeConv struct{ Shift, Mult, Zero uint64 }

func (*TimeConv) header() (RecordType, Misc) { return RecordTimeConv, 0 }
func (t *TimeConv) code(c *codec, _ bodyContext) {
	c.u64(&t.Shift)
	c.u64(&t.Mult)
	c.u64(&t.Zero)
}
