package format

import (
	"encoding/binary"
	"strconv"
)

// Record is one undecoded record.
type Record struct {
	Type RecordType
	Misc Misc
	// Body is everything after the 8-byte header, in the recording's byte order.
	Body []byte
}

const (
	// HeaderSize is the size of a record's header.
	HeaderSize = 8
	// MaxRecordSize is the largest record that a header can describe.
	MaxRecordSize = 1<<16 - 1
)

// RecordType says what a record holds.
type RecordType uint32

// The records that the kernel writes.
const (
	RecordMmap RecordType = iota + 1
	RecordLost
	RecordComm
	RecordExit
	RecordThrottle
	RecordUnthrottle
	RecordFork
	RecordRead
	RecordSample
	RecordMmap2
	RecordAux
	RecordItraceStart
	RecordLostSamples
	RecordSwitch
	RecordSwitchCPUWide
	RecordNamespaces
	RecordKsymbol
	RecordBPFEvent
	RecordCgroup
	RecordTextPoke
	RecordAuxOutputHWID
	RecordCallchainDeferred
)

// The records that recorders write.
const (
	RecordAttr RecordType = iota + 64
	RecordEventType
	RecordTracingData
	RecordBuildID
	RecordFinishedRound
	RecordIDIndex
	RecordAuxtraceInfo
	RecordAuxtrace
	RecordAuxtraceError
	RecordThreadMap
	RecordCPUMap
	RecordStatConfig
	RecordStat
	RecordStatRound
	RecordEventUpdate
	RecordTimeConv
	RecordFeature
	RecordCompressed
	RecordFinishedInit
	RecordCompressed2
	RecordBPFMetadata
	RecordSchedstatCPU
	RecordSchedstatDomain
)

// FromKernel reports whether records of this type have an [Origin] and take
// part in time ordering.
func (t RecordType) FromKernel() bool { return t < RecordAttr }

// String returns the name that perf report --stats uses.
func (t RecordType) String() string {
	name := nth(uint64(t-RecordMmap), "MMAP", "LOST", "COMM", "EXIT", "THROTTLE", "UNTHROTTLE", "FORK", "READ", "SAMPLE",
		"MMAP2", "AUX", "ITRACE_START", "LOST_SAMPLES", "SWITCH", "SWITCH_CPU_WIDE", "NAMESPACES", "KSYMBOL", "BPF_EVENT",
		"CGROUP", "TEXT_POKE", "AUX_OUTPUT_HW_ID", "CALLCHAIN_DEFERRED") +
		nth(uint64(t-RecordAttr), "ATTR", "EVENT_TYPE", "TRACING_DATA", "BUILD_ID", "FINISHED_ROUND", "ID_INDEX",
			"AUXTRACE_INFO", "AUXTRACE", "AUXTRACE_ERROR", "THREAD_MAP", "CPU_MAP", "STAT_CONFIG", "STAT", "STAT_ROUND",
			"EVENT_UPDATE", "TIME_CONV", "FEATURE", "COMPRESSED", "FINISHED_INIT", "COMPRESSED2", "BPF_METADATA",
			"SCHEDSTAT_CPU", "SCHEDSTAT_DOMAIN")
	if name == "" {
		return "TYPE_" + strconv.FormatUint(uint64(t), 10)
	}
	return name
}

// Misc holds a record's CPU mode and flags.
type Misc uint16

// The CPU modes, as [Misc.Mode] returns them.
const (
	ModeUnknown Misc = iota
	ModeKernel
	ModeUser
	ModeHypervisor
	ModeGuestKernel
	ModeGuestUser
)

// The flags. Their meaning depends on the record's type.
const (
	MiscProcMapTimeout  Misc = 1 << 12
	MiscMmapData        Misc = 1 << 13
	MiscCommExec        Misc = 1 << 13
	MiscForkSynthesized Misc = 1 << 13 // the child's mappings follow; it inherits none
	MiscSwitchOut       Misc = 1 << 13
	MiscExactIP         Misc = 1 << 14
	MiscSwitchPreempt   Misc = 1 << 14
	MiscMmapBuildID     Misc = 1 << 14
	MiscBuildIDSize     Misc = 1 << 15
	MiscLostToBPFFilter Misc = 1 << 15
)

// Mode returns the CPU mode.
func (m Misc) Mode() Misc { return m & 7 }

// Split cuts the first record from data, which is in this machine's byte
// order as a ring buffer is. ok is false if data starts with no whole record.
func Split(data []byte) (r Record, rest []byte, ok bool) {
	if len(data) < HeaderSize {
		return Record{}, data, false
	}
	r, size := parseHeader(data, hostIsBigEndian())
	if size < HeaderSize || size > len(data) {
		return Record{}, data, false
	}
	r.Body = data[HeaderSize:size:size]
	return r, data[size:], true
}

func parseHeader(data []byte, bigEndian bool) (r Record, size int) {
	c := codec{bigEndian: bigEndian}
	r.Type = RecordType(c.swap32(binary.LittleEndian.Uint32(data)))
	r.Misc = Misc(c.swap16(binary.LittleEndian.Uint16(data[4:])))
	return r, int(c.swap16(binary.LittleEndian.Uint16(data[6:])))
}

// beginRecord writes a header whose size endRecord fills in.
func (c *codec) beginRecord(kind RecordType, misc Misc) (start int) {
	start = len(c.buf)
	c.u32((*uint32)(&kind))
	c.u16((*uint16)(&misc))
	c.pad(2)
	return start
}

// endRecord completes the record that begins at start. One that has outgrown
// its 16-bit size is removed, and reported by the result.
func (c *codec) endRecord(start int) (fits bool) {
	size := len(c.buf) - start
	if size > MaxRecordSize {
		c.buf = c.buf[:start]
		return false
	}
	binary.LittleEndian.PutUint16(c.buf[start+6:], c.swap16(uint16(size)))
	return true
}
