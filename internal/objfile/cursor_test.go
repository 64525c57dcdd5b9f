package objfile

import "testing"

func TestCursor(t *testing.T) {
	data := []byte{1, 2, 3, 0xe5, 0x8e, 0x26, 0xc0, 0xbb, 0x78, 'h', 'i', 0, 0x80}
	for bigEndian, want := range map[bool]uint64{false: 0x030201, true: 0x010203} {
		c := NewCursor(data, bigEndian)
		if a, b, s, text := c.Uint(3), c.ULEB(), c.SLEB(), c.CString(); a != want || b != 624485 || s != -123456 || text != "hi" || c.Failed() {
			t.Errorf("got %#x %d %d %q", a, b, s, text)
		}
		if c.ULEB() != 0 || !c.Failed() {
			t.Error("an unfinished number was read")
		}
		if c.MoveTo(0); c.U8() != 0 || !c.Failed() {
			t.Error("the failure did not last")
		}
	}
}
