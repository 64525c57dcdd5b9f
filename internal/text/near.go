package text

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// Near returns up to limit of the known names that a user who typed name may
// have meant, best first: small misspellings, then names that contain it.
func Near(name string, known iter.Seq[string], limit int) []string {
	type candidate struct {
		name string
		cost int
	}
	var near []candidate
	typed := strings.ToLower(name)
	tolerance := min(1+len(typed)/5, 3)
	for other := range known {
		lower := strings.ToLower(other)
		extra := len(lower) - len(typed)
		if extra <= tolerance && -extra <= tolerance {
			if cost := editDistance(typed, lower); cost <= tolerance {
				near = append(near, candidate{other, cost})
				continue
			}
		}
		if len(typed) >= 3 && strings.Contains(lower, typed) {
			near = append(near, candidate{other, tolerance + extra})
		}
	}
	slices.SortFunc(near, func(a, b candidate) int { return cmp.Or(a.cost-b.cost, cmp.Compare(a.name, b.name)) })
	near = slices.Compact(near)
	var names []string
	for _, c := range near[:min(limit, len(near))] {
		names = append(names, c.name)
	}
	return names
}

// editDistance counts insertions, deletions, replacements and swaps of
// neighbours.
func editDistance(a, b string) int {
	width := len(b) + 1
	rows := make([]int, 3*width)
	older, previous, row := rows[:width], rows[width:2*width], rows[2*width:]
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, previous, row = previous, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			replace := previous[j-1]
			if a[i-1] != b[j-1] {
				replace++
			}
			row[j] = min(replace, previous[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
