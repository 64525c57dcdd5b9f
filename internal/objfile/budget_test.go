package objfile

import (
	"debug/elf"
	"testing"
)

func TestOverlappingSectionsShareOneBudget(t *testing.T) {
	f := openSelf(t)
	f.memory.left.Store(2500)
	for i, want := range []int{1000, 1000, 0} {
		s := &Section{file: f, Type: elf.SHT_NOTE, Size: 1000}
		if got := len(s.Data()); got != want {
			t.Errorf("section %d has %d bytes, want %d", i, got, want)
		}
	}
}
