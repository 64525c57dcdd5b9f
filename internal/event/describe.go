package event

import (
	"fmt"
	"strings"

	"gperf/format"
)

// The names of bits, from the lowest, as the kernel's header has them.
const (
	sampleTypeNames = "IP TID TIME ADDR READ CALLCHAIN ID CPU PERIOD STREAM_ID RAW BRANCH_STACK REGS_USER STACK_USER WEIGHT " +
		"DATA_SRC IDENTIFIER TRANSACTION REGS_INTR PHYS_ADDR AUX CGROUP DATA_PAGE_SIZE CODE_PAGE_SIZE WEIGHT_STRUCT"
	readFormatNames = "TOTAL_TIME_ENABLED TOTAL_TIME_RUNNING ID GROUP LOST"
	flagNames       = "disabled inherit pinned exclusive exclude_user exclude_kernel exclude_hv exclude_idle mmap comm freq " +
		"inherit_stat enable_on_exec task watermark - - mmap_data sample_id_all exclude_host exclude_guest " +
		"exclude_callchain_kernel exclude_callchain_user mmap2 comm_exec use_clockid context_switch write_backward namespaces " +
		"ksymbol bpf_event aux_output cgroup text_poke build_id inherit_thread remove_on_exec sigtrap defer_callchain defer_output"
)

// Describe writes the fields of an attr that are set, on one line.
func Describe(attr *format.Attr) string {
	fields := []string{fmt.Sprintf("type: %d, config: %#x", attr.Type, attr.Config)}
	add := func(pattern string, value any) {
		if text := fmt.Sprint(value); text != "0" && text != "" {
			fields = append(fields, fmt.Sprintf(pattern, value))
		}
	}
	if attr.Has(format.FlagFreq) {
		add("sample_freq: %d", attr.Period)
	} else {
		add("sample_period: %d", attr.Period)
	}
	add("sample_type: %s", strings.Join(setBits(uint64(attr.SampleType), sampleTypeNames), "|"))
	add("read_format: %s", strings.Join(setBits(uint64(attr.ReadFormat), readFormatNames), "|"))
	imprecise := *attr
	imprecise.SetPrecise(0)
	for _, flag := range setBits(uint64(imprecise.Flags), flagNames) {
		add("%s: 1", flag)
	}
	add("precise_ip: %d", attr.Precise())
	add("bp_type: %d", attr.BreakpointType)
	add("config1: %#x", attr.Config1)
	add("config2: %#x", attr.Config2)
	add("config3: %#x", attr.Config3)
	add("branch_sample_type: %#x", attr.BranchType)
	add("sample_regs_user: %#x", attr.RegsUser)
	add("sample_stack_user: %d", attr.StackUser)
	add("sample_regs_intr: %#x", attr.RegsIntr)
	add("sample_max_stack: %d", attr.MaxStack)
	add("clockid: %d", attr.ClockID)
	return strings.Join(fields, ", ")
}

func setBits(value uint64, names string) []string {
	known := strings.Fields(names)
	var set []string
	for bit := range 64 {
		switch {
		case value>>bit&1 == 0:
		case bit < len(known):
			set = append(set, known[bit])
		default:
			set = append(set, fmt.Sprint("bit", bit))
		}
	}
	return set
}
