package objfile

import (
	"os"
	"reflect"
	"runtime"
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
