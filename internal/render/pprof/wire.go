package pprof

import "encoding/binary"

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
