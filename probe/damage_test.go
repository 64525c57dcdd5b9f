package probe

import (
	"bytes"
	"debug/dwarf"
	"debug/elf"
	endian "encoding/binary"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"gperf/internal/testenv"
)

// Each of these made the standard library's reader loop or recurse without end.
func TestDamagedDWARF(t *testing.T) {
	needAMD64(t)
	if runtime.GOOS != "linux" {
		t.Skip("the compiler here makes no ELF files")
	}
	const source = "typedef int count;\nint tally(count n) {\n\treturn n + 1;\n}\nint main(void) { return tally(1); }\n"
	original, err := os.ReadFile(testenv.Compile(t, "gcc", "tally.c", source, "-gdwarf-5"))
	if err != nil {
		t.Fatal(err)
	}
	file, err := elf.NewFile(bytes.NewReader(original))
	if err != nil {
		t.Fatal(err)
	}
	data, err := file.DWARF()
	if err != nil {
		t.Fatal(err)
	}
	reader := data.Reader()
	alias, _ := reader.Next()
	for alias.Tag != dwarf.TagTypedef {
		alias, _ = reader.Next()
	}
	after, _ := reader.Next()
	info, lines := file.Section(".debug_info"), file.Section(".debug_line")
	const folderCountAt, referenceSize = 33, 4

	for _, c := range []struct {
		at          uint64
		patch       []byte
		probe, want string
	}{
		{lines.Offset + folderCountAt, []byte("\xff\xff\xff\xff\x7f"), "tally:1", "list of files is damaged"},
		{info.Offset + info.Size - 1, []byte{0x80}, "tally:1", "has no end"},
		{info.Offset + uint64(after.Offset) - referenceSize, endian.LittleEndian.AppendUint32(nil, uint32(alias.Offset)), "tally n", "n: it is not an integer"},
	} {
		changed, path := bytes.Clone(original), filepath.Join(t.TempDir(), "changed")
		copy(changed[c.at:], c.patch)
		if err := os.WriteFile(path, changed, 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := definitions(resolverWith(t, ""), c.probe, func(s *Spec) { s.Exec = path })
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.probe, got, c.want)
		}
	}
}
