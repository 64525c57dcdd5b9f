package text

import (
	"slices"
	"testing"
)

func TestNamesStayText(t *testing.T) {
	for name, want := range map[string][2]string{
		"main.päth":    {"main.päth", "main.päth"},
		"a b'c":        {"a b'c", `'a b'\''c'`},
		"\x1b[2J\n":    {`\x1b[2J\n`, `$'\x1b[2J\n'`},
		"x\xff\u202ey": {`x\xff\u202ey`, `$'x\xff\u202ey'`},
		"\u009b":       {`\u009b`, `$'\u009b'`},
		"":             {"", "''"},
	} {
		if got := [2]string{Safe(name), ShellWord(name)}; got != want {
			t.Errorf("%q became %q, want %q", name, got, want)
		}
	}
}

func TestNear(t *testing.T) {
	known := slices.Values([]string{"cycles", "ref-cycles", "cpu-clock", "__x64_sys_read", "ksys_read"})
	for typed, want := range map[string][]string{
		"cylces":   {"cycles"},
		"Cycles":   {"cycles", "ref-cycles"},
		"sys_read": {"ksys_read", "__x64_sys_read"},
		"nothing":  nil,
	} {
		if got := Near(typed, known, 3); !slices.Equal(got, want) {
			t.Errorf("Near(%q) = %q, want %q", typed, got, want)
		}
	}
}

func TestNumbers(t *testing.T) {
	got := []string{Size(812), Size(1468006), Size(1<<20 - 1), Share(1, 1e6), Share(0, 0), Share(1, 8)}
	if want := []string{"812 B", "1.4 MiB", "1.0 MiB", "<0.1%", "0.0%", "12.5%"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestParseNumbers(t *testing.T) {
	for list, want := range map[string][]int{
		"0,2-4\n": {0, 2, 3, 4}, "7 3\n5\r\n3": {3, 5, 7}, "1, 2 - 3,": {1, 2, 3},
		"": nil, "3-1": nil, "-1": nil, "1-": nil, "a": nil, "0-9223372036854775807": nil,
	} {
		if got, err := ParseNumbers(list); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%q gives %v, %v; want %v", list, got, err, want)
		}
	}
}
