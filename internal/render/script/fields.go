package script

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"gperf/format"
)

// fieldSet holds a bit for each entry of fieldTable.
type fieldSet uint32

const (
	fieldComm fieldSet = 1 << iota
	fieldPID
	fieldTID
	fieldCPU
	fieldMisc
	fieldTime
	fieldPeriod
	fieldEvent
	fieldTrace
	fieldAddr
	fieldDataSource
	fieldWeight
	fieldLatency
	fieldIP
	fieldSymbol
	fieldOffset
	fieldDSO
	fieldSourceLine
	fieldBranches
	fieldBPFOutput
	fieldPhysAddr

	frameFields = fieldIP | fieldSymbol | fieldOffset | fieldDSO
)

func (s fieldSet) has(fields fieldSet) bool { return s&fields != 0 }

type fieldInfo struct {
	name string
	// needs is what the event must sample, and flag makes the recorder do so.
	needs format.SampleType
	flag  string
}

var fieldTable = [...]fieldInfo{
	{name: "comm"},
	{name: "pid"},
	{name: "tid"},
	{"cpu", format.SampleCPU, "--sample-cpu"},
	{name: "misc"},
	{"time", format.SampleTime, "-T"},
	{name: "period"},
	{name: "event"},
	{name: "trace"},
	{"addr", format.SampleAddr, "-d"},
	{"data_src", format.SampleDataSrc, "-d"},
	{"weight", format.SampleWeight | format.SampleWeightStruct, "perf record -W"},
	{"ins_lat", format.SampleWeightStruct, "perf record -W"},
	{name: "ip"},
	{name: "sym"},
	{name: "symoff"},
	{name: "dso"},
	{name: "srcline"},
	{"brstack", format.SampleBranchStack, "-b"},
	{name: "bpf-output"},
	{"phys_addr", format.SamplePhysAddr, "perf record --phys-data"},
}

// FieldNames lists what --fields takes.
func FieldNames() string {
	names := make([]string, len(fieldTable))
	for i, field := range fieldTable {
		names[i] = field.name
	}
	return strings.Join(names, ", ")
}

// class is a kind of event that can have fields of its own.
type class int

const (
	classHardware class = iota
	classSoftware
	classTracepoint
	classRaw
	classBreakpoint
)

var classNames = [...]string{"hw", "sw", "trace", "raw", "break"}

func classOf(event *format.Event) class {
	switch event.Type {
	case format.TypeHardware, format.TypeCache:
		return classHardware
	case format.TypeSoftware:
		return classSoftware
	case format.TypeTracepoint:
		return classTracepoint
	case format.TypeBreakpoint:
		return classBreakpoint
	}
	return classRaw
}

// Fields is the value of --fields. Its zero value gives perf's defaults.
type Fields [len(classNames)]struct {
	replaced       bool
	added, removed fieldSet
}

// Set reads "[CLASS:]FIELD,..." to replace the fields, or "+FIELD,-FIELD" to
// change them.
func (f *Fields) Set(list string) error {
	chosen := f[:]
	if name, rest, found := strings.Cut(list, ":"); found {
		i := slices.Index(classNames[:], name)
		if i < 0 {
			return fmt.Errorf("no class of events is called %q; gperf has %s", name, strings.Join(classNames[:], ", "))
		}
		chosen, list = f[i:i+1], rest
	} else if strings.TrimSpace(list) == "" {
		return errors.New("name at least one field")
	}
	var named, added, removed fieldSet
	for word := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		name := strings.TrimLeft(word, "+-")
		i := slices.IndexFunc(fieldTable[:], func(field fieldInfo) bool { return field.name == name })
		switch {
		case i < 0:
			return fmt.Errorf("gperf has no field %q; it has %s", name, FieldNames())
		case word[0] == '+':
			added |= 1 << i
		case word[0] == '-':
			removed |= 1 << i
		default:
			named |= 1 << i
		}
	}
	if named != 0 && added|removed != 0 {
		return errors.New("either list the fields, or give every one a + or a -")
	}
	for i := range chosen {
		if c := &chosen[i]; added|removed == 0 {
			c.replaced, c.added, c.removed = true, named, 0
		} else {
			c.added, c.removed = c.added&^removed|added, c.removed&^added|removed
		}
	}
	return nil
}

func (*Fields) String() string { return "" }

// Type names the value in help texts.
func (*Fields) Type() string { return "fields" }

// of returns the fields to print for an event; none hides its samples.
// extra joins the defaults.
func (f *Fields) of(event *format.Event, extra fieldSet) fieldSet {
	class := classOf(event)
	set := fieldComm | fieldTID | fieldCPU | fieldTime | fieldEvent | extra
	switch {
	case f[class].replaced:
		set = 0
	case class == classTracepoint:
		set |= fieldTrace
	case class == classRaw:
		set |= fieldPeriod | frameFields | fieldAddr | fieldDataSource | fieldWeight | fieldLatency | fieldPhysAddr
	default:
		set |= fieldPeriod | frameFields | fieldBPFOutput
	}
	set = (set | f[class].added) &^ f[class].removed
	for i, field := range fieldTable {
		if field.needs != 0 && !event.Samples(field.needs) {
			set &^= 1 << i
		}
	}
	return set
}

func (f *Fields) asksFor(field fieldSet) bool {
	for _, class := range f {
		if class.added.has(field) {
			return true
		}
	}
	return false
}

// check refuses a field that the user asked for and that no event can show.
func (f *Fields) check(events []*format.Event) error {
	var asked, shown fieldSet
	for _, event := range events {
		asked |= f[classOf(event)].added
		shown |= f.of(event, 0)
	}
	if missing := asked &^ shown; missing != 0 {
		field := fieldTable[bits.TrailingZeros32(uint32(missing))]
		return fmt.Errorf("the recording's samples have no %s; leave it out of -F, or record with %s", field.name, field.flag)
	}
	return nil
}
