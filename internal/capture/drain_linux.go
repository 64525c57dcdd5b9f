package capture

import (
	"encoding/binary"
	"time"

	"golang.org/x/sys/unix"

	"gperf/format"
)

// drainer empties some of the rings.
type drainer struct {
	*Session
	rings  []*ring
	ownPID int32
	block  []byte
	sample format.Sample
	// renamed holds the result of withFirstIDs.
	renamed []byte
}

func (d *drainer) drainSide() {
	for _, r := range d.sideRings {
		d.drain(r, d.takeSideRecord)
	}
}

func (d *drainer) drainSamples() {
	for _, r := range d.rings {
		d.drain(r, d.takeRecord)
	}
}

func (d *drainer) drain(r *ring, take func(r *ring, record format.Record, encoded []byte)) {
	r.begin()
	for encoded := r.next(); encoded != nil; encoded = r.next() {
		if r.renewed {
			encoded = d.withFirstIDs(encoded)
		}
		record, _, _ := format.Split(encoded)
		take(r, record, encoded)
		if len(d.block) >= blockSize {
			r.release()
			d.block = d.queue.put(d.block)
		}
	}
	r.release()
}

func (d *drainer) takeSideRecord(r *ring, record format.Record, encoded []byte) {
	switch record.Type {
	case format.RecordMmap2:
		// The flag is left over from another recorder that asked for build IDs.
		record.Misc &^= format.MiscMmapBuildID
		fallthrough
	case format.RecordBPFEvent, format.RecordLost:
		switch body, origin, _ := d.Layout.Decode(record); body := body.(type) {
		case *format.Mmap:
			if body.Prot&unix.PROT_EXEC != 0 {
				age := time.Duration(d.Now() - origin.Time)
				d.config.Mapped(body, time.Now().Add(-age))
			}
			d.block = d.Layout.Append(d.block, body, record.Misc, origin)
			return
		case *format.BPFEvent:
			if body.Kind == format.BPFLoad {
				d.programs.add(body.ID)
			}
		case *format.Lost:
			// Readers would count these as samples.
			r.reportedLost += body.Count
			return
		}
	}
	d.block = append(d.block, encoded...)
}

func (d *drainer) takeRecord(r *ring, record format.Record, encoded []byte) {
	switch record.Type {
	case format.RecordSample:
		d.takeSample(r, record, encoded)
		return
	case format.RecordThrottle:
		r.throttles++
	case format.RecordLost:
		id, count := binary.NativeEndian.Uint64(record.Body), binary.NativeEndian.Uint64(record.Body[8:])
		r.reportedLost += count
		if writer := d.byID[id]; writer != nil {
			writer.reportedLost += count
		}
		if r.ownLoss {
			return
		}
		d.lost.Add(count)
	}
	d.block = append(d.block, encoded...)
}

func (d *drainer) takeSample(r *ring, record format.Record, encoded []byte) {
	if id := SampleID(record); r.last == nil || r.last.ID != id {
		if r.last = d.byID[id]; r.last == nil {
			return
		}
	}
	e := r.last.event
	if e.skipOwn && samplePID(record) == d.ownPID || d.overlapping && r.isRepeat(e, record) {
		return
	}
	// The kernel sets aside the whole size for a stack, however little of it
	// there is. Encoding the sample anew copies only what was filled.
	if e.StackUser > 0 && d.Layout.DecodeSample(record, &d.sample) == nil {
		d.block, _ = d.Layout.AppendSample(d.block, &d.sample)
		return
	}
	d.block = append(d.block, encoded...)
}
