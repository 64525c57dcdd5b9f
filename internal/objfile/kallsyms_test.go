package objfile

import (
	"slices"
	"strconv"
	"testing"
)

func TestKernelSymbols(t *testing.T) {
	var got []KernelSymbol
	for line := range Lines("\ufeffff10 T read\r\n\nff20 t $x\n0 d hidden\nff30 t  submit\t[disk] \nnonsense\n") {
		if s, ok := ParseKernelSymbol(line); ok {
			got = append(got, s)
		}
	}
	want := []KernelSymbol{{0xff10, 'T', "read", 7, ""}, {0, 'd', "hidden", 4, ""}, {0xff30, 't', "submit", 8, "disk"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestLinesEndInAnyWay(t *testing.T) {
	for _, end := range []string{"\n", "\r\n", "\r"} {
		var got []string
		for line := range Lines("a b" + end + " c" + end) {
			got = append(got, line)
		}
		if !slices.Equal(got, []string{"a b", "c"}) {
			t.Errorf("with %q the lines are %q", end, got)
		}
	}
}

func TestCutHexTakesOnlyHexadecimalDigits(t *testing.T) {
	for c := range 256 {
		digit := string([]byte{byte(c)})
		want, err := strconv.ParseUint(digit, 16, 64)
		if got, _, ok := CutHex(digit + " x"); ok != (err == nil) || ok && got != want {
			t.Errorf("%q gives %d, %v", digit, got, ok)
		}
	}
}
