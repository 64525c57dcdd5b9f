package format

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// simpleperf's additions that bear on events.
const (
	recordSimpleperfEventIDs RecordType = 32774
	featureSimpleperfMeta    Feature    = 129
)

// absorb takes in what a recorder's own record says about the recording, and
// steps over any payload that follows it. Once inHeader is false, callers hold
// the Layout and the Features, so what they may be reading is left alone.
func (r *Reader) absorb(record Record, inHeader bool) (Record, error) {
	c := r.layout.decoder(record.Body)
	switch record.Type {
	case RecordAttr:
		r.absorbAttr(&c, inHeader)
	case recordSimpleperfEventIDs:
		r.absorbSimpleperfIDs(&c)
	case RecordFeature:
		var id uint64
		if c.u64(&id); inHeader && id <= math.MaxUint8 && (len(c.buf) > 0 || Feature(id) == FeatureBranchStack) {
			r.absorbFeature(Feature(id), bytes.Clone(c.buf))
		}
	case RecordBuildID:
		var entry BuildID
		if entry.code(&c, bodyContext{misc: record.Misc}); inHeader && !c.short {
			r.Features.BuildIDs = append(r.Features.BuildIDs, entry)
		}
	case RecordEventUpdate:
		var update EventUpdate
		update.code(&c, bodyContext{})
		if event := r.layout.EventByID(update.ID); inHeader && event != nil && update.Kind == UpdateName {
			c.buf = update.Payload
			c.tailText(&event.Name)
		}
	case RecordTracingData, RecordAuxtrace:
		return r.absorbPayload(record, inHeader)
	}
	switch {
	case c.short:
		return Record{}, r.current.locate(errShort(record))
	case len(r.layout.Events) > MaxEvents:
		return Record{}, r.current.locate(fmt.Errorf("%w: over %d events are described", ErrCorrupt, MaxEvents))
	case r.forked > maxForked:
		return Record{}, r.current.locate(fmt.Errorf("%w: events are added too often among the records", ErrCorrupt))
	}
	return record, nil
}

func (r *Reader) absorbFeature(id Feature, data []byte) {
	const maxFaults = 32 // a pipe can repeat a section without end
	if !r.Features.decode(id, data, r.layout.BigEndian) && len(r.Faults) < maxFaults {
		r.Faults = append(r.Faults, faultf(r.Offset(), ErrCorrupt, "header section %d is malformed", id))
	}
}

func (r *Reader) absorbPayload(record Record, inHeader bool) (Record, error) {
	// Reading on may move the bytes that the body points into.
	record.Body = bytes.Clone(record.Body)
	c := r.layout.decoder(record.Body)
	var size uint64
	if record.Type == RecordAuxtrace {
		c.u64(&size)
	} else {
		size = uint64(c.size32(0))
	}
	keep := record.Type == RecordTracingData && inHeader
	if c.short || size > either[uint64](keep, MaxSectionSize, math.MaxInt64/2) {
		return Record{}, r.current.locate(fmt.Errorf("%w: a %v record claims %d bytes", ErrCorrupt, record.Type, size))
	}
	var payload bytes.Buffer
	source := either(r.current.inflating, &r.current.inner, &r.current.outer)
	if err := source.copyPayload(either[io.Writer](keep, &payload, io.Discard), int64(size)); err != nil {
		return Record{}, r.current.locate(err)
	}
	if keep {
		r.absorbFeature(FeatureTracingData, payload.Bytes())
	}
	return record, nil
}

// maxForked bounds the copying of layouts, which is quadratic in the number of
// records that add events or IDs.
const maxForked = 1 << 25

// forkLayout replaces the Layout with a copy that can be changed.
func (r *Reader) forkLayout() {
	r.forked += len(r.layout.Events) + len(r.layout.byID)
	r.layout = &Layout{slices.Clip(r.layout.Events), r.layout.BigEndian, maps.Clone(r.layout.byID)}
}

func (r *Reader) absorbAttr(c *codec, inHeader bool) {
	peek := *c
	peek.pad(4)
	size := max(peek.size32(0), smallestAttrSize)
	event := new(Event)
	c.attr(&event.Attr, size)
	c.words(&event.IDs, len(c.buf)/8)
	if c.short {
		return
	}
	if !inHeader {
		event.Name = nameFromAttr(&event.Attr)
		r.forkLayout()
	}
	r.layout.add(event)
}

func (r *Reader) absorbSimpleperfIDs(c *codec) {
	r.forkLayout()
	for range c.count64(0, 16) {
		var index, id uint64
		c.u64(&index)
		c.u64(&id)
		if index < uint64(len(r.layout.Events)) {
			r.layout.byID[id] = r.layout.Events[index]
		}
	}
}

// nameEvents gives each event the best name that the recording has for it.
func (r *Reader) nameEvents() {
	for i, described := range r.Features.described {
		var event *Event
		if len(described.IDs) > 0 {
			event = r.layout.EventByID(described.IDs[0])
		} else if i < len(r.layout.Events) {
			event = r.layout.Events[i]
		}
		if event != nil && event.Name == "" {
			event.Name = described.Name
		}
	}
	r.Features.described = nil
	tracepoints := simpleperfTracepoints(r.Features.Other[featureSimpleperfMeta])
	for id, tracepoint := range r.Features.TracingData.Tracepoints() {
		tracepoints[id] = tracepoint.System + ":" + tracepoint.Name
	}
	for _, event := range r.layout.Events {
		if event.Name == "" && event.Type == TypeTracepoint {
			event.Name = tracepoints[event.Config]
		}
		if event.Name == "" {
			event.Name = nameFromAttr(&event.Attr)
		}
	}
}

// simpleperfTracepoints reads names from simpleperf's NUL-separated keys and
// values, where one value has a line "name,type,config" for each event.
func simpleperfTracepoints(meta []byte) map[uint64]string {
	names := map[uint64]string{}
	_, value, _ := strings.Cut(string(meta), "event_type_info\x00")
	value, _, _ = strings.Cut(value, "\x00")
	for line := range strings.SplitSeq(value, "\n") {
		name, config, _ := strings.Cut(line, ",2,")
		if id, err := strconv.ParseUint(config, 10, 64); err == nil {
			names[id] = name
		}
	}
	return names
}
