package selection

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"gperf/internal/text"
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

// numbers is a flag that takes numbers and ranges.
type numbers []text.Range

func (n *numbers) Type() string   { return "numbers" }
func (n *numbers) String() string { return "" }

func (n *numbers) Set(arg string) error {
	ranges, err := text.ParseRanges(arg)
	*n = append(*n, ranges...)
	return err
}

func (n numbers) has(v int) bool {
	return len(n) == 0 || slices.ContainsFunc(n, func(r text.Range) bool { return r.First <= v && v <= r.Last })
}
