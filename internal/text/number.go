package text

import "fmt"

// Size writes a number of bytes as "812 B" or "1.4 MiB".
func Size(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	value, unit := float64(bytes)/1024, 0
	for ; value >= 1023.95; unit++ {
		value /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", value, "KMGTPE"[unit])
}

// Share writes part of whole as a percentage, never rounding some to none.
func Share(part, whole uint64) string {
	share := 100 * float64(part) / float64(max(whole, 1))
	if part > 0 && share < 0.05 {
		return "<0.1%"
	}
	return fmt.Sprintf("%.1f%%", share)
}
