package objfile

import (
	"slices"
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
