package selection

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"gperf/format"
)

// timeRanges is the --time flag, in perf's syntax.
type timeRanges []timeRange

// timeRange is inclusive, in nanoseconds. A relative one is in shares of the
// recording until it is resolved.
type timeRange struct {
	from, to           uint64
	relative           bool
	fromShare, toShare float64
}

func (t *timeRanges) Type() string   { return "times" }
func (t *timeRanges) String() string { return "" }

func (t *timeRanges) Set(arg string) error {
	parse, parts := parseSeconds, strings.Fields(strings.ReplaceAll(arg, ", ", ","))
	if strings.Contains(arg, "%") {
		parse, parts = parseShares, strings.Fields(strings.ReplaceAll(arg, ",", " "))
	}
	if len(parts) == 0 {
		return errors.New("give a range such as 12.5,13 or 10%-20%")
	}
	for _, part := range parts {
		r, ok := parse(part)
		if !ok {
			return fmt.Errorf("%q is no time range; write START,STOP in seconds as 'gperf script' shows them, 10%%-20%%, or 10%%/2", part)
		}
		*t = append(*t, r)
	}
	return nil
}

func parseSeconds(s string) (timeRange, bool) {
	from, to, ok := strings.Cut(s, ",")
	r := timeRange{to: math.MaxUint64}
	for bound, digits := range map[*uint64]string{&r.from: from, &r.to: to} {
		if digits != "" {
			// Parsed as a float, a long uptime would lose its nanoseconds.
			d, err := time.ParseDuration(digits + "s")
			*bound, ok = uint64(d), ok && err == nil && strings.Trim(digits, "0123456789.") == ""
		}
	}
	return r, ok && r.from <= r.to
}

func parseShares(s string) (timeRange, bool) {
	ok := true
	share := func(s string) float64 {
		v, err := strconv.ParseFloat(strings.TrimSuffix(s, "%"), 64)
		ok = ok && err == nil
		return v / 100
	}
	r := timeRange{relative: true}
	if from, to, isRange := strings.Cut(s, "-"); isRange {
		r.fromShare, r.toShare = share(from), share(to)
	} else {
		width, nth, numbered := strings.Cut(s, "/")
		n, err := strconv.Atoi(nth)
		if !numbered {
			n, err = 1, nil
		}
		ok = err == nil
		r.fromShare, r.toShare = share(width)*float64(n-1), share(width)*float64(n)
	}
	return r, ok && 0 <= r.fromShare && r.fromShare < r.toShare && r.toShare <= 1+1e-9
}

func (t timeRanges) resolve(features *format.Features) ([]timeRange, error) {
	var resolved []timeRange
	for _, r := range t {
		if r.relative {
			first, last := features.FirstSample, features.LastSample
			if last <= first {
				return nil, errors.New("--time: the recording's header does not give its length, so percentages cannot be used; give START,STOP in seconds")
			}
			length := float64(last - first)
			r.from, r.to = first+uint64(r.fromShare*length), last
			if r.toShare < 1-1e-9 {
				// Neighbouring slices share no sample.
				r.to = first + uint64(r.toShare*length) - 1
			}
		}
		resolved = append(resolved, r)
	}
	return resolved, nil
}
