package bpfloader

import (
	"fmt"
	"strings"

	"gperf/probe"
)

const (
	// commonSize covers the type, flags, preemption count and pid that start
	// every tracepoint record.
	commonSize = 8
	// maxStackRecord is the BPF stack less the scratch word.
	maxStackRecord = 512 + scratchWord
	// minStringRoom is the least that is worth keeping of a string.
	minStringRoom = 16
)

// probeRecord is the layout of a probe's record: the kernel's own, except that
// fields are aligned, as BPF needs, and that each string has a slot of fixed size.
type probeRecord struct {
	returns bool
	fields  []probe.Field
	offsets []int
	// fixedSize is where the slots of strings start.
	fixedSize, strings int
}

func newProbeRecord(site probe.Site) probeRecord {
	r := probeRecord{returns: site.Return, fields: site.Fields(), fixedSize: commonSize + 8}
	if site.Return {
		r.fixedSize += 8
	}
	for _, field := range r.fields {
		size := field.Size
		if field.Format.IsString() {
			size, r.strings = 4, r.strings+1
		}
		offset := alignUp(r.fixedSize, size)
		r.offsets, r.fixedSize = append(r.offsets, offset), offset+size
	}
	return r
}

func alignUp(n, unit int) int { return (n + unit - 1) / unit * unit }

func (r probeRecord) fits() bool { return r.fixedSize+r.strings*minStringRoom <= maxStackRecord }

// stringRoom is the size of each string's slot, its NUL included.
func (r probeRecord) stringRoom() int {
	if r.strings == 0 {
		return 0
	}
	return (maxStackRecord - r.fixedSize) / r.strings
}

func (r probeRecord) format(name string, id uint16) string {
	var text strings.Builder
	field := func(declaration string, offset, size int, signed bool) {
		fmt.Fprintf(&text, "\tfield:%s;\toffset:%d;\tsize:%d;\tsigned:%d;\n", declaration, offset, size, map[bool]int{true: 1}[signed])
	}
	fmt.Fprintf(&text, "name: %s\nID: %d\nformat:\n", name, id)
	field("unsigned short common_type", 0, 2, false)
	field("unsigned char common_flags", 2, 1, false)
	field("unsigned char common_preempt_count", 3, 1, false)
	field("int common_pid", 4, 4, true)
	text.WriteString("\n")

	pattern, values := "(%lx)", ", REC->__probe_ip"
	if r.returns {
		pattern, values = "(%lx <- %lx)", ", REC->__probe_func, REC->__probe_ret_ip"
		field("unsigned long __probe_func", commonSize, 8, false)
		field("unsigned long __probe_ret_ip", commonSize+8, 8, false)
	} else {
		field("unsigned long __probe_ip", commonSize, 8, false)
	}
	for i, f := range r.fields {
		if f.Format.IsString() {
			field("__data_loc char[] "+f.Name, r.offsets[i], 4, true)
			pattern, values = pattern+" "+f.Name+`=\"%s\"`, values+", __get_str("+f.Name+")"
			continue
		}
		kind, verb := "u", map[probe.Format]string{probe.Unsigned: "%u", probe.Signed: "%d", probe.Hex: "0x%x"}[f.Format]
		if f.Format == probe.Signed {
			kind = "s"
		}
		field(fmt.Sprintf("%s%d %s", kind, 8*f.Size, f.Name), r.offsets[i], f.Size, f.Format == probe.Signed)
		if f.Size == 8 {
			verb = strings.Replace(verb, "%", "%L", 1)
		} else if f.Format == probe.Signed {
			verb = strings.Replace(verb, "%", map[int]string{1: "%hh", 2: "%h", 4: "%"}[f.Size], 1)
		}
		pattern, values = pattern+" "+f.Name+"="+verb, values+", REC->"+f.Name
	}
	fmt.Fprintf(&text, "\nprint fmt: \"%s\"%s\n", pattern, values)
	return text.String()
}
