package text

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Range is the numbers from First to Last.
type Range struct{ First, Last int }

// ParseRanges reads numbers and ranges, as in 0,2-5. Spaces and line ends
// separate them too, which is how pidof and pgrep print them.
func ParseRanges(list string) (ranges []Range, err error) {
	list = strings.NewReplacer(" - ", "-", " -", "-", "- ", "-", ",", " ").Replace(list)
	for part := range strings.FieldsSeq(list) {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.Atoi(from)
		last, err2 := strconv.Atoi(to)
		if err1 != nil || err2 != nil || first > last {
			return nil, fmt.Errorf("%q is neither a number nor a range such as 2-5", part)
		}
		ranges = append(ranges, Range{first, last})
	}
	if len(ranges) == 0 {
		return nil, errors.New("give at least one number")
	}
	return ranges, nil
}

// ParseNumbers is ParseRanges, but returns each number once, in order.
func ParseNumbers(list string) (numbers []int, err error) {
	const most = 1 << 16 // far above any kernel's count of CPUs
	ranges, err := ParseRanges(list)
	for _, r := range ranges {
		if r.Last-r.First >= most-len(numbers) {
			return nil, fmt.Errorf("the list has over %d numbers", most)
		}
		for i := range r.Last - r.First + 1 {
			numbers = append(numbers, r.First+i)
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers), err
}
