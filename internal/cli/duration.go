package cli

import (
	"fmt"
	"strconv"
	"time"
)

// ParseDuration reads a time such as 1m30s, or a bare number of unit.
func ParseDuration(value, unit string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(value, 64); err == nil {
		value += unit
	}
	duration, err := time.ParseDuration(value)
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("expected a number of %s, or a time such as 50us, 30s or 5m", unit)
	}
	return duration, nil
}
