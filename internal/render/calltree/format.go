package calltree

import (
	"fmt"
	"strconv"

	"gperf/internal/aggregate"
)

// Percent returns part as a percentage of whole.
func Percent(part, whole uint64) float64 { return 100 * float64(part) / float64(max(whole, 1)) }

// Amount writes a summed period in an event's unit.
func Amount(period uint64, unit string) string {
	switch {
	case unit != aggregate.Nanoseconds:
		return strconv.FormatUint(period, 10)
	case period >= 1e9:
		return fmt.Sprintf("%.3f s", float64(period)/1e9)
	case period >= 1e6 || period == 0:
		return fmt.Sprintf("%.2f ms", float64(period)/1e6)
	}
	return fmt.Sprintf("%.2f µs", float64(period)/1e3)
}
