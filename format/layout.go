package format

import (
	"encoding/binary"
	"fmt"
	"math/bits"
)

// Event is one attr of a recording.
type Event struct {
	Attr
	Name string
	// IDs are the kernel's IDs for the event, one for each descriptor.
	IDs []uint64
	// Index is the event's place in its Layout. NewLayout sets it.
	Index int
}

// Origin says where and when a kernel record arose. Samples begin with it and
// other records end with it. The event's SampleType says which fields exist.
type Origin struct {
	Event    *Event
	PID, TID int32
	Time     uint64
	ID       uint64
	StreamID uint64
	CPU      uint32
}

// Layout decodes and encodes the records of one set of events. It is safe for
// concurrent use as long as nobody changes its events.
type Layout struct {
	Events    []*Event
	BigEndian bool
	byID      map[uint64]*Event
}

// NewLayout returns the layout of events in this machine's byte order.
//
// Where there are several events, their records are told apart by ID. They
// must then agree on its position, as they do with SampleIdentifier.
func NewLayout(events []*Event) *Layout {
	l := &Layout{BigEndian: hostIsBigEndian(), byID: map[uint64]*Event{}}
	for _, event := range events {
		l.add(event)
	}
	return l
}

func (l *Layout) add(event *Event) {
	event.Index = len(l.Events)
	l.Events = append(l.Events, event)
	for _, id := range event.IDs {
		l.byID[id] = event
	}
}

// EventByID returns the event with that ID, or nil. ID 0, which synthesized
// records carry, means the first event.
func (l *Layout) EventByID(id uint64) *Event {
	if len(l.Events) == 1 || id == 0 && len(l.Events) > 0 {
		return l.Events[0]
	}
	return l.byID[id]
}

const trailerFields = SampleTID | SampleTime | SampleID | SampleStreamID | SampleCPU | SampleIdentifier

func wordsIn(fields SampleType) int { return bits.OnesCount64(uint64(fields)) }

// eventOf finds the event that wrote a kernel record.
func (l *Layout) eventOf(r Record) (*Event, error) {
	if len(l.Events) == 0 {
		return nil, fmt.Errorf("%w: a %v record comes before any event is described", ErrCorrupt, r.Type)
	}
	first := l.Events[0]
	isSample := r.Type == RecordSample
	if len(l.Events) == 1 || !first.Samples(SampleID|SampleIdentifier) || !isSample && !first.Has(FlagSampleIDAll) {
		return first, nil
	}
	var at int
	switch identifier := first.Samples(SampleIdentifier); {
	case isSample && identifier:
	case isSample:
		at = 8 * wordsIn(first.SampleType&(SampleIP|SampleTID|SampleTime|SampleAddr))
	case identifier:
		at = len(r.Body) - 8
	default:
		at = len(r.Body) - 8 - 8*wordsIn(first.SampleType&(SampleStreamID|SampleCPU))
	}
	if at < 0 || at+8 > len(r.Body) {
		return nil, errShort(r)
	}
	c := l.decoder(nil)
	id := c.swap64(binary.LittleEndian.Uint64(r.Body[at:]))
	if event := l.EventByID(id); event != nil {
		return event, nil
	}
	if isSample {
		return nil, fmt.Errorf("%w: a sample has the event ID %d, which the recording does not describe", ErrCorrupt, id)
	}
	// Recorders write side-band records from events that they do not list.
	return first, nil
}

func errShort(r Record) error {
	return fmt.Errorf("%w: a %v record of %d bytes is too short for its fields", ErrCorrupt, r.Type, HeaderSize+len(r.Body))
}

func (l *Layout) decoder(body []byte) codec { return codec{buf: body, bigEndian: l.BigEndian} }
func (l *Layout) encoder(dst []byte) codec {
	return codec{buf: dst, encoding: true, bigEndian: l.BigEndian}
}

// DecodeOrigin fills o from any kernel record without decoding the rest, which
// is all that time ordering needs. Absent fields are zero, except that PID and
// TID are -1.
func (l *Layout) DecodeOrigin(r Record, o *Origin) error {
	_, err := l.splitOrigin(r, o)
	return err
}

// splitOrigin is DecodeOrigin, and also returns the body without its trailer.
func (l *Layout) splitOrigin(r Record, o *Origin) ([]byte, error) {
	event, err := l.eventOf(r)
	if err != nil {
		return nil, err
	}
	*o = Origin{Event: event, PID: -1, TID: -1}
	c := l.decoder(r.Body)
	body := r.Body
	if r.Type == RecordSample {
		var ip, addr uint64
		c.sampleStart(o, &ip, &addr)
	} else if event.Has(FlagSampleIDAll) {
		body = c.take(len(body) - 8*wordsIn(event.SampleType&trailerFields))
		c.trailer(o, &event.Attr)
	}
	if c.short {
		return nil, errShort(r)
	}
	return body, nil
}

// field codes a one-word field if the attr samples it.
func (c *codec) field(a *Attr, field SampleType, p *uint64) {
	if a.Samples(field) {
		c.u64(p)
	}
}

func (c *codec) taskAndTime(o *Origin, a *Attr) {
	if a.Samples(SampleTID) {
		c.i32(&o.PID)
		c.i32(&o.TID)
	}
	c.field(a, SampleTime, &o.Time)
}

func (c *codec) idsAndCPU(o *Origin, a *Attr) {
	c.field(a, SampleID, &o.ID)
	c.field(a, SampleStreamID, &o.StreamID)
	if a.Samples(SampleCPU) {
		c.u32(&o.CPU)
		c.pad(4)
	}
}

func (c *codec) sampleStart(o *Origin, ip, addr *uint64) {
	a := &o.Event.Attr
	c.field(a, SampleIdentifier, &o.ID)
	c.field(a, SampleIP, ip)
	c.taskAndTime(o, a)
	c.field(a, SampleAddr, addr)
	c.idsAndCPU(o, a)
}

func (c *codec) trailer(o *Origin, a *Attr) {
	c.taskAndTime(o, a)
	c.idsAndCPU(o, a)
	c.field(a, SampleIdentifier, &o.ID)
}

// Decode decodes any record but a sample. The Body is nil for a type that has
// no Body in this package, and its byte slices alias r.Body.
func (l *Layout) Decode(r Record) (Body, Origin, error) {
	var origin Origin
	fields := r.Body
	if r.Type.FromKernel() {
		var err error
		if fields, err = l.splitOrigin(r, &origin); err != nil {
			return nil, origin, err
		}
	}
	body := newBody(r.Type)
	if body == nil {
		return nil, origin, nil
	}
	c := l.decoder(fields)
	body.code(&c, bodyContext{r.Type, r.Misc, origin.Event})
	if c.short {
		return nil, origin, errShort(r)
	}
	return body, origin, nil
}

// Append appends body to dst as a record. A kernel record ends with origin, as
// origin.Event lays it out; the zero Origin suits a synthesized record.
//
// A body that would exceed MaxRecordSize is not appended.
func (l *Layout) Append(dst []byte, body Body, misc Misc, origin Origin) []byte {
	kind, flags := body.header()
	misc |= flags
	if origin.Event == nil && len(l.Events) > 0 {
		origin.Event = l.Events[0]
	}
	c := l.encoder(dst)
	start := c.beginRecord(kind, misc)
	body.code(&c, bodyContext{kind, misc, origin.Event})
	c.pad(-(len(c.buf) - start) & 7)
	if kind.FromKernel() && origin.Event.Has(FlagSampleIDAll) {
		c.trailer(&origin, &origin.Event.Attr)
	}
	c.endRecord(start)
	return c.buf
}

// AppendRecord appends an undecoded record to dst. Markers such as
// RecordFinishedRound need only their Type.
func (l *Layout) AppendRecord(dst []byte, r Record) []byte {
	c := l.encoder(dst)
	start := c.beginRecord(r.Type, r.Misc)
	c.array(r.Body)
	c.endRecord(start)
	return c.buf
}
