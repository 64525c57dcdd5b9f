package script

import "strconv"

// The names of the bits in perf_mem_data_src. Hits and misses have none here,
// since they come last.
var (
	operationNames = []string{"N/A", "LOAD", "STORE", "PFETCH", "EXEC"}
	levelNames     = []string{
		"N/A", "", "", "L1", "LFB/MAB", "L2", "L3", "Local RAM", "Remote RAM (1 hop)", "Remote RAM (2 hops)",
		"Remote Cache (1 hop)", "Remote Cache (2 hops)", "I/O", "Uncached",
	}
	snoopNames = []string{"N/A", "None", "Hit", "Miss", "HitM", "Fwd", "Peer"}
	tlbNames   = []string{"N/A", "", "", "L1", "L2", "Walker", "Fault"}
	lockNames  = []string{"N/A", "Yes"}
	blockNames = []string{"N/A", "Data", "Addr"}
	// levelNumbers is indexed by a value, not a bit. Lower values are caches.
	levelNumbers = [16]string{9: "CXL", "I/O", "Any cache", "LFB/MAB", "RAM", "PMEM", "N/A"}
	outcomes     = [4]string{"", " hit", " miss", " hit miss"}
)

// appendBits appends the names of the set bits, or none if there are none.
func appendBits(dst []byte, bits uint64, names []string, none string) []byte {
	start := len(dst)
	for i, name := range names {
		if bits>>i&1 != 0 && name != "" {
			if len(dst) > start {
				dst = append(dst, " or "...)
			}
			dst = append(dst, name...)
		}
	}
	if len(dst) == start {
		return append(dst, none...)
	}
	return dst
}

// appendDataSource appends where a memory access was served from.
func appendDataSource(dst []byte, source uint64) []byte {
	level, number, tlb := source>>5, source>>33&15, source>>26
	dst = appendBits(append(dst, "|OP "...), source, operationNames, "No")
	if dst = append(dst, "|LVL "...); source>>37&1 != 0 {
		dst = append(dst, "Remote "...)
	}
	if start := len(dst); number == 0 {
		dst = appendBits(dst, level, levelNames, "N/A")
	} else {
		if dst = appendBits(dst, level, levelNames, ""); len(dst) > start {
			dst = append(dst, " or "...)
		}
		if dst = append(dst, levelNumbers[number]...); levelNumbers[number] == "" {
			dst = strconv.AppendUint(append(dst, 'L'), number, 10)
		}
	}
	dst = append(dst, outcomes[level>>1&3]...)
	dst = appendBits(append(dst, "|SNP "...), source>>19&31|source>>38&3<<5, snoopNames, "N/A")
	dst = append(appendBits(append(dst, "|TLB "...), tlb, tlbNames, "N/A"), outcomes[tlb>>1&3]...)
	dst = appendBits(append(dst, "|LCK "...), source>>24, lockNames, "No")
	return appendBits(append(dst, "|BLK  "...), source>>40, blockNames, "N/A")
}
