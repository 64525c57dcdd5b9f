package format

// BPFProgram is the part of the kernel's bpf_prog_info that names a program's
// code. Addresses, Sizes, Funcs and Tags have an entry for each subprogram.
type BPFProgram struct {
	Type, ID  uint32
	Tag       [8]byte
	LoadTime  uint64
	Name      string
	BTFID     uint32
	JitedCode []byte
	Addresses []uint64
	Sizes     []uint32
	Funcs     []BPFFunc
	Tags      [][8]byte
	// Lines[i] starts at LineAddresses[i].
	Lines         []BPFLine
	LineAddresses []uint64
}

// BPFFunc is a bpf_func_info: a subprogram's BTF type.
type BPFFunc struct{ Instruction, TypeID uint32 }

// BPFLine is a bpf_line_info. File and Source are offsets into the BTF's
// strings, and the line number is LineColumn>>10.
type BPFLine struct{ Instruction, File, Source, LineColumn uint32 }

// bpfArray locates one of bpf_prog_info's arrays. In a recording, pointers are
// offsets into the data that follows the struct.
type bpfArray struct {
	offset           uint64
	count, entrySize uint32
}

// The arrays, in the order of the mask that says which are stored.
const (
	bpfCode = iota
	bpfTranslated
	bpfMapIDs
	bpfAddresses
	bpfSizes
	bpfFuncs
	bpfLines
	bpfLineAddresses
	bpfTags
	bpfArrays
)

const (
	bpfInfoSize   = 192
	bpfStoredMask = (1<<bpfArrays - 1) &^ (1<<bpfTranslated | 1<<bpfMapIDs)
)

func (c *codec) bpfProgram(p *BPFProgram) {
	arrays := [bpfArrays]bpfArray{
		bpfCode: {entrySize: 1}, bpfAddresses: {entrySize: 8}, bpfSizes: {entrySize: 4}, bpfFuncs: {entrySize: 8},
		bpfLines: {entrySize: 16}, bpfLineAddresses: {entrySize: 8}, bpfTags: {entrySize: 8},
	}
	info := codec{encoding: c.encoding, bigEndian: c.bigEndian}
	data := info
	mask := uint64(bpfStoredMask)
	if c.encoding {
		data.bpfArrays(p, &arrays)
		info.bpfInfo(p, &arrays)
	}
	infoSize := c.count32(len(info.buf), 1)
	dataSize := c.count32(alignUp(len(data.buf), 8), 1)
	c.u64(&mask)
	c.bytes(&info.buf, infoSize)
	c.bytes(&data.buf, dataSize)
	if c.encoding {
		return
	}
	// The struct has grown over time; older ones lack the last fields.
	info.buf = append(info.buf, make([]byte, bpfInfoSize)...)
	info.bpfInfo(p, &arrays)
	for i := range arrays {
		if mask&(1<<i) == 0 {
			arrays[i] = bpfArray{}
		}
	}
	data.bpfArrays(p, &arrays)
	c.short = c.short || data.short
}

func (c *codec) bpfInfo(p *BPFProgram, arrays *[bpfArrays]bpfArray) {
	c.u32(&p.Type)
	c.u32(&p.ID)
	c.array(p.Tag[:])
	c.u32(&arrays[bpfCode].count)
	c.pad(4) // xlated_prog_len
	c.u64(&arrays[bpfCode].offset)
	c.pad(8) // xlated_prog_insns
	c.u64(&p.LoadTime)
	c.pad(16) // created_by_uid to map_ids
	c.text(&p.Name, 16)
	c.pad(24) // ifindex to netns_ino
	c.u32(&arrays[bpfAddresses].count)
	c.u32(&arrays[bpfSizes].count)
	c.u64(&arrays[bpfAddresses].offset)
	c.u64(&arrays[bpfSizes].offset)
	c.u32(&p.BTFID)
	c.u32(&arrays[bpfFuncs].entrySize)
	c.u64(&arrays[bpfFuncs].offset)
	c.u32(&arrays[bpfFuncs].count)
	c.u32(&arrays[bpfLines].count)
	c.u64(&arrays[bpfLines].offset)
	c.u64(&arrays[bpfLineAddresses].offset)
	c.u32(&arrays[bpfLineAddresses].count)
	c.u32(&arrays[bpfLines].entrySize)
	c.u32(&arrays[bpfLineAddresses].entrySize)
	c.u32(&arrays[bpfTags].count)
	c.u64(&arrays[bpfTags].offset)
}

func (c *codec) bpfArrays(p *BPFProgram, arrays *[bpfArrays]bpfArray) {
	codeBPFArray(c, &arrays[bpfCode], &p.JitedCode, (*codec).u8)
	codeBPFArray(c, &arrays[bpfAddresses], &p.Addresses, (*codec).u64)
	codeBPFArray(c, &arrays[bpfSizes], &p.Sizes, (*codec).u32)
	codeBPFArray(c, &arrays[bpfFuncs], &p.Funcs, func(c *codec, f *BPFFunc) {
		c.u32(&f.Instruction)
		c.u32(&f.TypeID)
	})
	codeBPFArray(c, &arrays[bpfLines], &p.Lines, func(c *codec, l *BPFLine) {
		c.u32(&l.Instruction)
		c.u32(&l.File)
		c.u32(&l.Source)
		c.u32(&l.LineColumn)
	})
	codeBPFArray(c, &arrays[bpfLineAddresses], &p.LineAddresses, (*codec).u64)
	codeBPFArray(c, &arrays[bpfTags], &p.Tags, func(c *codec, tag *[8]byte) { c.array(tag[:]) })
}

func codeBPFArray[T any](data *codec, array *bpfArray, p *[]T, entry func(*codec, *T)) {
	if data.encoding {
		array.offset, array.count = uint64(len(data.buf)), uint32(len(*p))
		for i := range *p {
			entry(data, &(*p)[i])
		}
		data.pad(-len(data.buf) & 7)
		return
	}
	if array.count == 0 {
		return
	}
	rest := *data
	rest.take(rest.fitting(array.offset, 1))
	var one codec
	for i := range resize(&rest, p, rest.fitting(uint64(array.count), int(array.entrySize))) {
		one = codec{buf: rest.take(int(array.entrySize)), bigEndian: data.bigEndian}
		entry(&one, &(*p)[i])
	}
	data.short = rest.short || one.short
}
