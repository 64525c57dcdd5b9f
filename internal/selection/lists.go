package selection

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// names is a flag that takes names, repeated or separated by commas, and as in
// perf file://PATH for a file with one a line.
type names []name

type name struct {
	name string
	// optional marks a guess: a whole argument, in case its commas belong to
	// one name, as in map<int, int>::find.
	optional bool
}

func (n *names) Type() string   { return "names" }
func (n *names) String() string { return "" }

func (n *names) Set(arg string) error {
	parts := strings.Split(arg, ",")
	if path, ok := strings.CutPrefix(arg, "file://"); ok {
		if _, err := os.Stat(path); err == nil {
			parts = []string{arg} // its commas belong to the path
		}
	}
	if len(parts) > 1 {
		*n = append(*n, name{arg, true})
	}
	for _, part := range parts {
		lines := []string{part}
		if path, ok := strings.CutPrefix(part, "file://"); ok {
			data, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			lines = strings.Split(strings.TrimPrefix(string(data), "\ufeff"), "\n")
		}
		for _, line := range lines {
			if line = strings.TrimSpace(line); line != "" {
				// Terms, as in cpu/event=1,umask=2/, are part of one name.
				*n = append(*n, name{line, len(parts) > 1 && strings.Contains(arg, "=")})
			}
		}
	}
	if len(*n) == 0 {
		return fmt.Errorf("give at least one name")
	}
	return nil
}

func (n names) has(s string) bool {
	return len(n) == 0 || slices.ContainsFunc(n, func(e name) bool { return e.name == s })
}

// numbers is a flag that takes numbers and ranges, as in 0,2-3. Spaces and
// line ends separate them too, which is how pidof and pgrep print them.
type numbers [][2]int64

func (n *numbers) Type() string   { return "numbers" }
func (n *numbers) String() string { return "" }

func (n *numbers) Set(arg string) error {
	parts := strings.Fields(strings.ReplaceAll(arg, ",", " "))
	if len(parts) == 0 {
		return fmt.Errorf("give at least one number")
	}
	for _, part := range parts {
		first, last, isRange := strings.Cut(part, "-")
		if !isRange {
			last = first
		}
		low, lowErr := strconv.ParseInt(first, 10, 64)
		high, highErr := strconv.ParseInt(last, 10, 64)
		if lowErr != nil || highErr != nil || high < low {
			return fmt.Errorf("%q is neither a number nor a range such as 2-5", part)
		}
		*n = append(*n, [2]int64{low, high})
	}
	return nil
}

func (n numbers) has(v int64) bool {
	return len(n) == 0 || slices.ContainsFunc(n, func(r [2]int64) bool { return r[0] <= v && v <= r[1] })
}
