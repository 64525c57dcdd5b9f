package objfile

import (
	"os"
	"reflect"
	"runtime"
	"slices"
	"testing"
)

func openSelf(t testing.TB) *File {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the test binary is not an ELF file")
	}
	path, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	f, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Close() })
	return f
}

// The runtime reads the same table, so it is the oracle for every address.
func TestGoTableAgreesWithRuntime(t *testing.T) {
	table := openSelf(t).GoTable()
	if table == nil {
		t.Fatal("no Go table")
	}
	start := uint64(reflect.ValueOf(runtime.GC).Pointer())
	if fn := table.Func(start); fn == nil || fn.Name != "runtime.GC" {
		t.Skip("the test binary does not run at its link address")
	}
	inlined := 0
	for addr := start; addr < start+100_000; addr += 3 {
		frames := table.Func(addr).AppendFrames(nil, addr)
		if len(frames) == 0 {
			continue // padding
		}
		want := runtime.FuncForPC(uintptr(addr))
		file, line := want.FileLine(uintptr(addr))
		if got := frames[0]; got.File != file || got.Line != line || got.Name[:8] != want.Name()[:8] {
			t.Fatalf("%#x: got %+v, want %s %s:%d", addr, got, want.Name(), file, line)
		}
		inlined += len(frames) - 1
	}
	if inlined == 0 {
		t.Error("no inline frames")
	}
	if size, ok := table.Func(start).FrameSize(start); !ok || size != 0 {
		t.Errorf("frame size at entry = %d, %v", size, ok)
	}
	if size, _ := table.Func(start).FrameSize(start + 40); size == 0 {
		t.Error("no frame after the prologue")
	}
}

// FuzzGoTable writes over a piece of this binary's table, which is too large
// to be mutated whole.
func FuzzGoTable(f *testing.F) {
	self := openSelf(f)
	section := self.Section(".gopclntab")
	if section == nil {
		f.Skip("the linker has merged the table into another section")
	}
	table, whole := slices.Clone(section.Data()), self.GoTable()
	first := len(table) - len(whole.funcs)
	for _, at := range []int{8, 32, len(table) - len(whole.pcValues) + 1, first, first + int(whole.u32(whole.funcs, 4))} {
		f.Add(uint32(at), []byte{0xff, 0x80, 0, 1})
	}
	f.Fuzz(func(t *testing.T, at uint32, patch []byte) {
		damaged := table[int(at)%len(table):]
		defer copy(damaged, slices.Clone(damaged[:min(len(patch), len(damaged))]))
		copy(damaged, patch)
		self.memory.left.Store(freeMemory)
		parsed := self.newGoTable(table, section.Addr)
		for addr := whole.text; parsed != nil && addr < whole.text+8192; addr += 37 {
			if fn := parsed.Func(addr); fn != nil {
				fn.FrameSize(addr)
				if frames := fn.AppendFrames(nil, addr); len(frames) > MaxInlineDepth+1 {
					t.Fatalf("%d frames", len(frames))
				}
			}
		}
	})
}
