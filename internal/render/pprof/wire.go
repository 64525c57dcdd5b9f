package pprof

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// message is protocol buffer encoding under construction. Fields whose value
// is zero are left out, as in proto3.
type message []byte

func (m message) varint(v uint64) message { return binary.AppendUvarint(m, v) }

func (m message) number(field int, v uint64) message {
	if v == 0 {
		return m
	}
	return m.varint(uint64(field) << 3).varint(v)
}

// ids appends indexes as the varints of IDs, which count from 1. It does not
// branch on their lengths, which a CPU cannot predict.
func (m message) ids(indexes []uint32) message {
	at := len(m)
	m = slices.Grow(m, 5*len(indexes)+8)
	m = m[:cap(m)]
	for _, index := range indexes {
		id := uint64(index) + 1
		size := (bits.Len64(id) + 6) * 37 >> 8 // divided by 7
		groups := id&0x7f | id<<1&0x7f00 | id<<2&0x7f0000 | id<<3&0x7f000000 | id<<4&0x7f00000000
		binary.LittleEndian.PutUint64(m[at:], groups|0x80808080>>(uint(40-8*size)&63))
		at += size
	}
	return m[:at]
}

// bytes adds a string, a packed list or a nested message.
func (m message) bytes(field int, data []byte) message {
	return append(m.varint(uint64(field)<<3|2).varint(uint64(len(data))), data...)
}

// The field numbers of pprof's profile.proto.
const (
	profileSampleType    = 1
	profileSample        = 2
	profileMapping       = 3
	profileLocation      = 4
	profileFunction      = 5
	profileString        = 6
	profileTime          = 9
	profileDuration      = 10
	profilePeriodType    = 11
	profilePeriod        = 12
	profileComment       = 13
	profileDefaultSample = 14

	valueTypeName = 1
	valueTypeUnit = 2

	sampleLocations = 1
	sampleValues    = 2
	sampleLabel     = 3

	labelKey    = 1
	labelText   = 2
	labelNumber = 3
	labelUnit   = 4

	mappingID           = 1
	mappingStart        = 2
	mappingLimit        = 3
	mappingOffset       = 4
	mappingFile         = 5
	mappingBuildID      = 6
	mappingHasFunctions = 7
	mappingHasFiles     = 8
	mappingHasLines     = 9
	mappingHasInlines   = 10

	locationID      = 1
	locationMapping = 2
	locationAddress = 3
	locationLine    = 4

	lineFunction = 1
	lineNumber   = 2

	functionID         = 1
	functionName       = 2
	functionSystemName = 3
	functionFile       = 4
	functionStartLine  = 5
)
