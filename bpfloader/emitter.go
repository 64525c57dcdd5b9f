package bpfloader

import (
	"regexp"

	"github.com/cilium/ebpf/asm"

	"gperf/internal/tracefmt"
	"gperf/probe"
)

// An emitter is a program that builds the record which the kernel would have
// made for an event, and writes it to the event's carrier. The wrapper reaches
// it by a tail call, so that it has a stack and a licence of its own.

// emitterLicense lets the generated code use the kernel's tracing helpers.
const emitterLicense = "Dual MIT/GPL"

// maxTracepointRecord is the kernel's PERF_MAX_TRACE_SIZE.
const maxTracepointRecord = 8192

// sizeRegister holds the size of the record being built.
const sizeRegister = asm.R8

// stackRecord points recordRegister at size zeroed bytes of the stack.
func (c *code) stackRecord(size int) {
	size = alignUp(size, 8)
	c.stackAddress(recordRegister, scratchWord-size)
	c.add(asm.Mov.Imm(asm.R0, 0))
	for offset := 0; offset < size; offset += 8 {
		c.add(asm.StoreMem(recordRegister, int16(offset), asm.R0, asm.DWord))
	}
}

// output fills in the common fields and writes the record.
func (c *code) output(id uint16, carrier int) {
	c.add(
		asm.FnGetCurrentPidTgid.Call(),
		asm.StoreImm(recordRegister, 0, int64(id), asm.Word),
		asm.StoreMem(recordRegister, 4, asm.R0, asm.Word),
		asm.Mov.Reg(asm.R1, contextRegister),
		asm.LoadMapPtr(asm.R2, carrier),
		asm.Mov.Imm32(asm.R3, -1), // BPF_F_CURRENT_CPU
		asm.Mov.Reg(asm.R4, recordRegister),
		asm.Mov.Reg(asm.R5, sizeRegister),
		asm.FnPerfEventOutput.Call(),
	)
}

func probeEmitter(event *Event, site probe.Site, carrier int) *code {
	record := newProbeRecord(site)
	c := &code{}
	c.add(asm.Mov.Reg(contextRegister, asm.R1), asm.Mov.Imm(sizeRegister, int32(record.fixedSize)))
	c.stackRecord(record.fixedSize + record.strings*record.stringRoom())
	c.probeAddresses(site)
	slot := record.fixedSize
	for i, fetch := range site.Fetches {
		offset, next := int16(record.offsets[i]), c.label()
		if !fetch.Format.IsString() {
			c.fetch(fetch, next)
			c.add(asm.StoreMem(recordRegister, offset, asm.R0, sizeOf(fetch.Size)))
			c.mark(next)
			continue
		}
		// A string is found by its offset and, in the upper half, its length. One
		// that cannot be read is empty.
		room := record.stringRoom()
		c.add(asm.StoreImm(recordRegister, offset, int64(1<<16|slot), asm.Word), asm.Mov.Imm(sizeRegister, int32(slot+1)))
		c.fetch(fetch, next)
		c.add(asm.Mov.Reg(asm.R1, recordRegister), asm.Add.Imm(asm.R1, int32(slot)))
		c.read(room, asm.FnProbeReadKernelStr, asm.FnProbeReadUserStr)
		c.add(asm.JSLT.Imm(asm.R0, 1, next), asm.JSGT.Imm(asm.R0, int32(room), next),
			asm.StoreMem(recordRegister, offset+2, asm.R0, asm.Half),
			asm.Mov.Reg(sizeRegister, asm.R0), asm.Add.Imm(sizeRegister, int32(slot)))
		c.mark(next)
		slot += room
	}
	c.output(event.ID, carrier)
	c.exit(1)
	return c
}

// probeAddresses stores where the probe is and, for a return, where it goes.
func (c *code) probeAddresses(site probe.Site) {
	pc, skid := probe.ProgramCounter()
	offset := int16(commonSize)
	if site.Return {
		if site.Path == "" {
			c.add(asm.Mov.Reg(asm.R1, contextRegister), asm.FnGetFuncIp.Call())
		} else { // older kernels do not tell where the file is loaded
			c.add(asm.LoadImm(asm.R0, int64(site.Address), asm.DWord))
		}
		c.add(asm.StoreMem(recordRegister, offset, asm.R0, asm.DWord))
		offset += 8
	}
	c.add(asm.LoadMem(asm.R0, contextRegister, int16(probe.RegisterOffset(pc)), asm.DWord))
	if site.Path == "" && !site.Return {
		c.add(asm.Sub.Imm(asm.R0, int32(skid)))
	}
	c.add(asm.StoreMem(recordRegister, offset, asm.R0, asm.DWord))
}

// tracepointRecord is what the emitter needs of a tracepoint's format.
type tracepointRecord struct {
	// fixedSize ends the last field.
	fixedSize int
	// dynamic lists the fields that locate an array after the fixed part.
	dynamic []dynamicField
	// isSyscall marks a context that is not the record: it has the arguments
	// but none of the strings that recent kernels append.
	isSyscall bool
}

// dynamicField holds an array's offset and length, 16 bits each. The offset
// counts from base.
type dynamicField struct{ offset, base int }

func newTracepointRecord(event *Event) (tracepointRecord, error) {
	parsed, err := tracefmt.Parse(event.format, tracefmt.Machine{})
	if err != nil {
		return tracepointRecord{}, err
	}
	record := tracepointRecord{fixedSize: commonSize, isSyscall: event.Group == "syscalls"}
	for _, field := range parsed.Fields {
		record.fixedSize = max(record.fixedSize, field.Offset+field.Size)
		declared := regexp.MustCompile(`field:__(data|rel)_loc [^;]*\b` + regexp.QuoteMeta(field.Name) + `;`).FindStringSubmatch(event.format)
		if declared != nil {
			base := map[string]int{"rel": field.Offset + field.Size}[declared[1]]
			record.dynamic = append(record.dynamic, dynamicField{field.Offset, base})
		}
	}
	return record, nil
}

// onStack reports whether the record is small enough to do without a buffer.
func (r tracepointRecord) onStack() bool {
	return r.isSyscall || len(r.dynamic) == 0 && r.fixedSize <= maxStackRecord
}

// tracepointEmitter copies the context, which is the record but for its first
// word. buffer is a per-CPU array of one record, unless that is onStack.
func tracepointEmitter(event *Event, record tracepointRecord, carrier, buffer int) *code {
	c := &code{}
	done := c.label()
	c.add(asm.Mov.Reg(contextRegister, asm.R1), asm.Mov.Imm(sizeRegister, int32(record.fixedSize)))
	if record.onStack() {
		c.stackRecord(min(record.fixedSize+1, maxStackRecord))
	} else {
		c.add(asm.StoreImm(asm.RFP, scratchWord, 0, asm.Word), asm.LoadMapPtr(asm.R1, buffer))
		c.stackAddress(asm.R2, scratchWord)
		c.add(asm.FnMapLookupElem.Call(), asm.JEq.Imm(asm.R0, 0, done), asm.Mov.Reg(recordRegister, asm.R0))
	}
	c.copyContext()
	switch {
	case len(record.dynamic) == 0:
	case record.isSyscall:
		for _, field := range record.dynamic { // an empty string, just past the fields
			c.add(asm.StoreImm(recordRegister, int16(field.offset), int64(1<<16|record.fixedSize), asm.Word))
		}
		c.add(asm.Add.Imm(sizeRegister, 1))
	default:
		for _, field := range record.dynamic {
			c.coverDynamic(field)
		}
		c.add(asm.JGT.Imm(sizeRegister, maxTracepointRecord, done))
		c.copyContext()
	}
	c.output(event.ID, carrier)
	c.mark(done)
	c.exit(1)
	return c
}

func (c *code) copyContext() {
	c.add(asm.Mov.Reg(asm.R1, recordRegister), asm.Mov.Reg(asm.R2, sizeRegister), asm.Mov.Reg(asm.R3, contextRegister), asm.FnProbeReadKernel.Call())
}

// coverDynamic grows the record to the end of a dynamic array.
func (c *code) coverDynamic(field dynamicField) {
	covered := c.label()
	c.add(asm.LoadMem(asm.R0, recordRegister, int16(field.offset), asm.Half),
		asm.LoadMem(asm.R1, recordRegister, int16(field.offset+2), asm.Half), asm.Add.Reg(asm.R0, asm.R1))
	c.add(asm.Add.Imm(asm.R0, int32(field.base)), asm.JLE.Reg(asm.R0, sizeRegister, covered), asm.Mov.Reg(sizeRegister, asm.R0))
	c.mark(covered)
}
