package bpfloader

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/cilium/ebpf/asm"

	"gperf/format"
)

// Filter is a condition on samples, in the syntax of perf record's --filter:
// comparisons joined by "," for and, and by "||", which binds tighter, for or.
type Filter struct {
	// groups must all hold, each through any one of its comparisons.
	groups [][]comparison
}

type comparison struct {
	name  string
	term  filterTerm
	jump  asm.JumpOp
	value uint64
}

// filterTerm is something about a sample that a filter can test.
type filterTerm struct {
	// member, if set, is where the kernel's struct perf_sample_data holds it.
	member string
	// The term is width bits from bit shift on, or all 64 if width is 0.
	shift, width int
	// field must be sampled for the kernel to work the value out.
	field format.SampleType
	// names lists NAME=VALUE for the values that have names.
	names string
}

func dataSource(shift, width int, names string) filterTerm {
	return filterTerm{member: "data_src", shift: shift, width: width, field: format.SampleDataSrc, names: names}
}

func weight(shift, width int) filterTerm {
	return filterTerm{member: "weight", shift: shift, width: width, field: format.SampleWeightStruct}
}

var filterTerms = map[string]filterTerm{
	"ip": {}, "cpu": {}, "period": {}, "time": {}, "addr": {field: format.SampleAddr},
	"tid": {width: 32}, "pid": {shift: 32, width: 32}, "uid": {width: 32}, "gid": {shift: 32, width: 32},

	"id":        {member: "id"},
	"txn":       {member: "txn", field: format.SampleTransaction},
	"phys_addr": {member: "phys_addr", field: format.SamplePhysAddr},
	"code_pgsz": {member: "code_page_size", field: format.SampleCodePageSize},
	"data_pgsz": {member: "data_page_size", field: format.SampleDataPageSize},

	"weight": weight(0, 32), "weight1": weight(0, 32), "weight2": weight(32, 16), "weight3": weight(48, 16),
	"ins_lat": weight(32, 16), "retire_lat": weight(48, 16), "p_stage_cyc": weight(48, 16),

	"mem_op":     dataSource(0, 5, "na=1 load=2 store=4 pfetch=8 exec=16"),
	"mem_snoop":  dataSource(19, 5, "na=1 none=2 hit=4 miss=8 hitm=16"),
	"mem_lock":   dataSource(24, 2, "na=1 locked=2"),
	"mem_dtlb":   dataSource(26, 7, "na=1 l1_hit=10 l1_miss=12 l2_hit=18 l2_miss=20 any_hit=2 any_miss=4 walk=32 os=64 fault=64"),
	"mem_lvl":    dataSource(33, 4, "l1=1 l2=2 l3=3 l4=4 cxl=9 io=10 any_cache=11 lfb=12 ram=13 pmem=14 na=15"),
	"mem_remote": dataSource(37, 1, "remote=1"),
	"mem_blk":    dataSource(40, 3, "na=1 by_data=2 by_addr=4"),
	"mem_hops":   dataSource(43, 3, "hops0=1 hops1=2 hops2=3 hops3=4"),
}

var (
	comparisonSyntax = regexp.MustCompile(`^\s*(\w+)\s*(==|!=|>=|<=|>|<|&)\s*(\w+)\s*$`)
	filterJumps      = map[string]asm.JumpOp{"==": asm.JEq, "!=": asm.JNE, ">": asm.JGT, ">=": asm.JGE, "<": asm.JLT, "<=": asm.JLE, "&": asm.JSet}
)

// ParseFilter reads a filter such as "period > 1000, cpu == 0 || cpu == 1".
func ParseFilter(text string) (*Filter, error) {
	filter := &Filter{}
	for group := range strings.SplitSeq(text, ",") {
		var alternatives []comparison
		for item := range strings.SplitSeq(group, "||") {
			parsed, err := parseComparison(item)
			if err != nil {
				return nil, &Error{Stage: StageParse, Err: ErrFilter, Detail: err.Error()}
			}
			alternatives = append(alternatives, parsed)
		}
		filter.groups = append(filter.groups, alternatives)
	}
	return filter, nil
}

func parseComparison(text string) (comparison, error) {
	parts := comparisonSyntax.FindStringSubmatch(text)
	if parts == nil {
		return comparison{}, fmt.Errorf("%q is not TERM OPERATOR VALUE", strings.TrimSpace(text))
	}
	name, word := parts[1], parts[3]
	term, known := filterTerms[name]
	if !known {
		return comparison{}, fmt.Errorf("unknown term %q (the terms are %s)", name, listKeys(filterTerms))
	}
	for pair := range strings.FieldsSeq(term.names) {
		if number, found := strings.CutPrefix(pair, parts[3]+"="); found {
			word = number
		}
	}
	if !strings.HasPrefix(word, "0x") && strings.Trim(word, "0") != "" {
		word = strings.TrimLeft(word, "0") // decimal, not octal
	}
	value, valid := parseNumber(word)
	if !valid {
		return comparison{}, fmt.Errorf("%q is not a value of %s", parts[3], name)
	}
	return comparison{name: name, term: term, jump: filterJumps[parts[2]], value: value}, nil
}

// Fields returns what an event must sample for the filter to see it.
func (f *Filter) Fields() format.SampleType {
	var fields format.SampleType
	for _, group := range f.groups {
		for _, each := range group {
			fields |= each.term.field
		}
	}
	return fields
}
