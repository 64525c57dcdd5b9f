package format

import "math/bits"

const (
	// fileMagic reads "PERFILE2" in little-endian order. Its byte order gives
	// the recording's.
	fileMagic = 0x32454c4946524550
	// legacyMagic was written as a string, so it says nothing of byte order.
	legacyMagic = "PERFFILE"

	pipeHeaderSize = 16
	// featurelessHeaderSize is the size from before the feature bitmap.
	featurelessHeaderSize = 72
	fileHeaderSize        = 104
	sectionSize           = 16
)

// section locates a run of bytes in a file.
type section struct{ offset, size uint64 }

func (c *codec) section(s *section) {
	c.u64(&s.offset)
	c.u64(&s.size)
}

// featureSet has a bit for each feature in a table of sections.
type featureSet [4]uint64

func (s *featureSet) add(id Feature)      { s[id/64] |= 1 << (id % 64) }
func (s *featureSet) has(id Feature) bool { return s[id/64]&(1<<(id%64)) != 0 }

func (s *featureSet) len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

func (c *codec) featureSet(s *featureSet) {
	for i := range s {
		c.u64(&s[i])
	}
}

// fileHeader starts a recording in file mode. The table of feature sections
// lies right after the data.
type fileHeader struct {
	size, attrEntrySize uint64
	attrs, data         section
	features            featureSet
}

func (c *codec) fileHeader(h *fileHeader) {
	c.u64(new(uint64(fileMagic)))
	c.u64(&h.size)
	c.u64(&h.attrEntrySize)
	c.section(&h.attrs)
	c.section(&h.data)
	c.pad(sectionSize) // event types, which perf ignores
	if h.size >= fileHeaderSize {
		c.featureSet(&h.features)
	}
}

// preamble is gperf's addition, right after the header where perf does not
// look. Its table, which follows it, locates the features that were known at
// the start, so they survive a killed recorder or a lost tail.
type preamble struct {
	finished uint64
	features featureSet
}

const preambleSize = 48

func (c *codec) preamble(p *preamble) {
	c.literal("GPERFPRE")
	c.u64(&p.finished)
	c.featureSet(&p.features)
}
