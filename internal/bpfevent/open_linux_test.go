package bpfevent

import (
	"slices"
	"testing"
)

func TestSplitFlags(t *testing.T) {
	for flags, want := range map[string][]string{
		"":                     nil,
		" -DA=1  -DB ":         {"-DA=1", "-DB"},
		"-I my headers --mcpu": {"-I", "my headers", "--mcpu"},
		"-I/my headers":        {"-I/my headers"},
		`-DTEXT="a b"`:         {`-DTEXT="a b"`},
		"operand":              {"operand"},
	} {
		if got := splitFlags(flags); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", flags, got, want)
		}
	}
}
