package trace

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"math/bits"
	"slices"
	"strings"

	"gperf/internal/syscalls"
)

// A summary is a histogram of durations for each call and outcome. The BPF
// program fills one for a live trace: its key and value are bpf/syscalls.c's.
type summary map[tallyKey]tally

type tallyKey struct {
	Number        uint32
	Errno, Bucket uint16
	ABI           uint32
}

type tally struct{ Count, Total, Min, Max uint64 }

// untimed is the bucket of calls without a duration.
const untimed = math.MaxUint16

// bucketOf gives each power of two eight buckets, so a percentile is off by
// at most an eighth.
func bucketOf(duration uint64) uint16 {
	shift := max(bits.Len64(duration)-4, 0)
	return uint16(8*shift) + uint16(duration>>shift)
}

func (t tally) plus(other tally) tally {
	switch {
	case t.Count == 0:
		return other
	case other.Count == 0:
		return t
	}
	return tally{t.Count + other.Count, t.Total + other.Total, min(t.Min, other.Min), max(t.Max, other.Max)}
}

func (s summary) add(key tallyKey, t tally) { s[key] = s[key].plus(t) }

func (s summary) addCall(call *syscalls.Call) {
	key := tallyKey{call.Number, uint16(call.Errno()), untimed, uint32(call.ABI)}
	if call.Timed() {
		key.Bucket = bucketOf(call.Duration)
	}
	s.add(key, tally{1, call.Duration, call.Duration, call.Duration})
}

// summaryRow is one system call's line, with times in nanoseconds.
type summaryRow struct {
	Type   string            `json:"type"`
	Name   string            `json:"name"`
	Calls  uint64            `json:"calls"`
	Errors uint64            `json:"errors"`
	Total  uint64            `json:"total"`
	Min    uint64            `json:"min"`
	Mean   uint64            `json:"mean"`
	P50    uint64            `json:"p50"`
	P90    uint64            `json:"p90"`
	P99    uint64            `json:"p99"`
	Max    uint64            `json:"max"`
	Errnos map[string]uint64 `json:"errnos,omitempty"`

	buckets map[uint16]tally
}

// rows returns a row for each call, by falling total time.
func (s summary) rows(tables *syscalls.Tables) []*summaryRow {
	byName := map[string]*summaryRow{}
	for key, t := range s {
		table := tables.Of(syscalls.ABI(key.ABI))
		name := table.Syscall(key.Number).Label
		row := byName[name]
		if row == nil {
			row = &summaryRow{Type: "summary", Name: name, Errnos: map[string]uint64{}, buckets: map[uint16]tally{}}
			byName[name] = row
		}
		row.Calls += t.Count
		if key.Errno != 0 {
			row.Errors += t.Count
			row.Errnos[table.ErrorName(int(key.Errno))] += t.Count
		}
		if key.Bucket != untimed {
			row.buckets[key.Bucket] = row.buckets[key.Bucket].plus(t)
		}
	}
	for _, row := range byName {
		row.measure()
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *summaryRow) int {
		return cmp.Or(cmp.Compare(b.Total, a.Total), cmp.Compare(a.Name, b.Name))
	})
}

func (r *summaryRow) measure() {
	var all tally
	var ascending []tally
	for _, bucket := range slices.Sorted(maps.Keys(r.buckets)) {
		ascending = append(ascending, r.buckets[bucket])
		all = all.plus(r.buckets[bucket])
	}
	r.Total, r.Min, r.Max, r.Mean = all.Total, all.Min, all.Max, all.Total/max(all.Count, 1)
	r.P50 = nthDuration(ascending, (all.Count*50+99)/100)
	r.P90 = nthDuration(ascending, (all.Count*90+99)/100)
	r.P99 = nthDuration(ascending, (all.Count*99+99)/100)
}

// nthDuration counts from 1, and takes a bucket's calls to be evenly spread
// between its shortest and its longest.
func nthDuration(ascending []tally, n uint64) uint64 {
	for _, t := range ascending {
		if n <= t.Count {
			return t.Min + uint64(float64(t.Max-t.Min)*float64(n-1)/float64(max(t.Count-1, 1)))
		}
		n -= t.Count
	}
	return 0
}

func writeSummaryJSON(w io.Writer, rows []*summaryRow) error {
	encoder := json.NewEncoder(w)
	for _, row := range rows {
		if err := encoder.Encode(row); err != nil {
			return err
		}
	}
	return nil
}

func writeSummaryText(w io.Writer, rows []*summaryRow) error {
	const name, counts = "%-22s", " %9d %7d %11.3f"
	out := fmt.Appendf(nil, name+" %9s %7s %11s", "syscall", "calls", "errors", "total ms")
	for _, title := range []string{"min", "mean", "p50", "p90", "p99", "max"} {
		out = fmt.Appendf(out, " %10s", title+" us")
	}
	var all summaryRow
	for _, row := range rows {
		out = fmt.Appendf(out, "\n"+name+counts, row.Name, row.Calls, row.Errors, float64(row.Total)/1e6)
		for _, duration := range []uint64{row.Min, row.Mean, row.P50, row.P90, row.P99, row.Max} {
			if len(row.buckets) == 0 {
				out = fmt.Appendf(out, " %10s", "-")
			} else {
				out = fmt.Appendf(out, " %10.1f", float64(duration)/1e3)
			}
		}
		var errnos []string
		for _, errno := range slices.Sorted(maps.Keys(row.Errnos)) {
			errnos = append(errnos, fmt.Sprintf("  %s:%d", errno, row.Errnos[errno]))
		}
		out = append(out, strings.Join(errnos, "")...)
		all.Calls, all.Errors, all.Total = all.Calls+row.Calls, all.Errors+row.Errors, all.Total+row.Total
	}
	_, err := w.Write(fmt.Appendf(out, "\n"+name+counts+"\n", "total", all.Calls, all.Errors, float64(all.Total)/1e6))
	return err
}
