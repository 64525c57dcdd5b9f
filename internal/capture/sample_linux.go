package capture

import (
	"encoding/binary"
	"math/bits"

	"gperf/format"
)

// Every sample of a session starts with the same words, so these can be read
// without decoding it.
const (
	idOffset   = 0
	ipOffset   = 8
	pidOffset  = 16
	tidOffset  = 20
	timeOffset = 24
)

// SampleID returns the ID of the event that took one of a session's samples.
func SampleID(sample format.Record) uint64 { return binary.NativeEndian.Uint64(sample.Body[idOffset:]) }

// SampleTime returns the time of one of a session's samples.
func SampleTime(sample format.Record) uint64 {
	return binary.NativeEndian.Uint64(sample.Body[timeOffset:])
}

func samplePID(sample format.Record) int32 {
	return int32(binary.NativeEndian.Uint32(sample.Body[pidOffset:]))
}

func sampleTID(sample format.Record) int32 {
	return int32(binary.NativeEndian.Uint32(sample.Body[tidOffset:]))
}

// SamplePlace returns the bytes that say where in the code a sample of e was
// taken: its address and process, and its callchain.
func SamplePlace(sample format.Record, e *format.Event) (where, callchain []byte) {
	const words = format.SampleIdentifier | format.SampleIP | format.SampleTID | format.SampleTime |
		format.SampleAddr | format.SampleID | format.SampleStreamID | format.SampleCPU | format.SamplePeriod
	where, callchain = sample.Body[ipOffset:tidOffset], sample.Body[8*bits.OnesCount64(uint64(e.SampleType&words)):]
	switch {
	case !e.Samples(format.SampleCallchain):
		return where, nil
	case e.Samples(format.SampleRead):
		return where, callchain // with the readings that precede it, and the rest
	}
	return where, callchain[:8+8*binary.NativeEndian.Uint64(callchain)]
}
