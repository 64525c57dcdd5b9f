package tracefmt

import (
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const testFields = `name: demo
ID: 7
format:
	field:unsigned short common_type;	offset:0;	size:2;	signed:0;
	field:int common_pid;	offset:4;	size:4;	signed:1;

	field:char comm[8];	offset:8;	size:8;	signed:0;
	field:short small;	offset:16;	size:2;	signed:1;
	field:unsigned int flags;	offset:20;	size:4;	signed:0;
	field:void * ptr;	offset:24;	size:8;	signed:0;
	field:__data_loc char[] path;	offset:32;	size:4;	signed:0;
	field:__rel_loc char[] rel;	offset:36;	size:4;	signed:0;
	field:u16 pair[2];	offset:40;	size:4;	signed:0;
	field:__u8 addr[8];	offset:44;	size:8;	signed:0;
	field:__data_loc unsigned long[] mask;	offset:52;	size:4;	signed:0;

print fmt: `

func testRecord(order binary.AppendByteOrder) []byte {
	raw := order.AppendUint32(order.AppendUint32(nil, 7), 42)
	raw = append(raw, "sh\x00junk\x00"...)
	raw = order.AppendUint16(order.AppendUint16(raw, 0xfffe), 0)
	raw = order.AppendUint64(order.AppendUint32(raw, 0x15), 0xffff1234)
	raw = order.AppendUint32(order.AppendUint32(raw, 5<<16|64), 3<<16|29)
	raw = order.AppendUint16(order.AppendUint16(raw, 1), 0x203)
	raw = append(order.AppendUint16(raw, 2), 0, 80, 127, 0, 0, 1)
	raw = order.AppendUint64(order.AppendUint32(raw, 8<<16|56), 1<<33|0x17)
	return append(raw, "/tmp\x00hi\x00"...)
}

func testSymbols(address uint64) (string, uint64) {
	if address == 0xffff1234 {
		return "schedule", 0x34
	}
	return "", 0
}

const asFields = "comm=sh small=-2 flags=21 ptr=0xffff1234 path=/tmp rel=hi pair={0x1,0x203} "

var printCases = [][2]string{
	{`"%s %d %s %s", REC->comm, REC->common_pid, __get_str(path), __get_rel_str(rel)`, "sh 42 /tmp hi"},
	{`"%d %u %hu %hhx %lld", REC->small, REC->small, REC->small, REC->small, REC->small`, "-2 4294967294 65534 fe -2"},
	{`"[%5d|%-5d|%05d|%#06x|%#x|%#o|%X|%.3d|%+d]", -2, -2, -2, 21, 0, 8, 0xab, 7, 1`, "[   -2|-2   |-0002|0x0015|0|010|AB|007|+1]"},
	{`"[%4s|%-4s|%.*s|%*d|%c%%]\n", "a", "b" "c", 2, __get_str(path), 3, 1, 'x'`, "[   a|bc  |/t|  1|x%]"},
	{`"%d %d %d %d %d", 1 + 2 * 3, (1 | 6) >> 1, -7 / 2, -7 % 2, 1 / 0`, "7 3 -3 -1 0"},
	{`"%d %d %d %lx", REC->small < 0, -1 < 1U, !REC->flags || 2 >= 2 && 1, ~0U`, "1 0 1 ffffffff"},
	{`"%u %d %zu %d", (u8)0x1ff, (some_t)(3), sizeof(unsigned long), (REC)->small ?: 5`, "255 3 8 -2"},
	{`"%s", REC->small > 0 ? "up" : REC->flags & 4 ? REC->comm : "none"`, "sh"},
	{`"%s", __print_flags(REC->flags, "|", {0, "NONE"}, {(gfp_t)1 | 4, "AC"}, {1, "A"}, {LOST, "B"}, { })`, "AC|0x10"},
	{`"%s %s", __print_symbolic(REC->small, {-2, "ENOENT"}), __print_symbolic(9, {1, "A"}, {-1, ((void *)0)})`, "ENOENT 0x9"},
	{`"%p %p %ps %pS %pS", REC->ptr, 0, REC->ptr, REC->ptr, 16`, "0xffff1234 (nil) schedule schedule+0x34 0x10"},
	{`"%pI4 %pISpc %*phC", &REC->addr[4], REC->addr, 2, REC->addr + 3`, "127.0.0.1 127.0.0.1:80 50:7f"},
	{`"%pI6c %pM", REC->addr + 2, REC->addr + 2`, "50:7f00:1:: 00:50:7f:00:00:01"},
	{`"%pU", REC->comm`, "7368006a-756e-6b00-0000-000000000000"},
	{`"%x %s %s", REC->pair[1], __print_array(REC->pair, 2, 2), __print_hex(REC->comm, 2)`, "203 {0x1,0x203} 73 68"},
	{`"%s %*pbl", __get_bitmask(mask), 64, __get_dynamic_array(mask)`, "00000002,00000017 0-2,4,33"},
	{`"%d %x", __get_dynamic_array_len(path), __fswab16(REC->pair[1])`, "5 302"},
	{`"%s %s", REC->ptr, REC->flags`, "constant 15"},
	{`"%p", (struct page *)vmemmap_base + REC->flags`, "0x15"},
	{`"%u", jiffies_to_msecs(REC->flags)`, asFields},
	{`"%s", REC->flags == SOME_ENUM ? "a" : "b"`, asFields},
	{`"%s", ({ int x; x; })`, asFields},
	{`"%d %d", 1`, asFields},
	{`"%s", __print_flags(1, __print_hex(1, 2))`, asFields},
	{`"%s", __print_symbolic(1, {1, __print_array(REC->pair, 1, 0)})`, asFields},
	{`"%d", ` + strings.Repeat("(", 100) + "REC->small" + strings.Repeat(" ?: 1)", 100), "-2"},
	{`"%d", ` + strings.Repeat("(", 5000), asFields},
}

func TestPrintFormats(t *testing.T) {
	for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
		machine := Machine{BigEndian: order == binary.BigEndian, Strings: ParseStrings("0xffff1234 : \"constant\"\n")}
		raw := testRecord(order)
		for _, c := range printCases {
			e, err := Parse(testFields+c[0]+"\n", machine)
			if err != nil {
				t.Fatal(err)
			}
			got := string(e.AppendText(nil, raw, testSymbols))
			if got != c[1] && (c[1] != asFields || !strings.HasPrefix(got, asFields)) {
				t.Errorf("%v %.80s\n got %q\nwant %q (%v)", order, c[0], got, c[1], e.PrintError)
			}
			buffer := make([]byte, 0, 4096)
			if n := testing.AllocsPerRun(5, func() { e.AppendJSON(e.AppendText(buffer, raw, testSymbols), raw) }); n != 0 {
				t.Errorf("%.80s allocates %v times a record", c[0], n)
			}
		}
	}
}

func TestLimits(t *testing.T) {
	chain := testFields + `"%d", REC->small` + strings.Repeat("+1", maxSteps)
	if e, err := Parse(chain, Machine{}); err != nil || e.PrintError == nil {
		t.Errorf("an endless sum compiles (%v)", err)
	}
	const head, field = "name: a\nID: 1\n", "field:u8 all[]; offset:0; size:0;\n"
	if _, err := Parse(head+strings.Repeat(field, maxFields+1), Machine{}); err == nil {
		t.Error("too many fields are accepted")
	}
	e, err := Parse(head+strings.Repeat(field, maxFields), Machine{})
	if err != nil {
		t.Fatal(err)
	}
	raw := make([]byte, 60_000)
	if line, object := e.AppendText(nil, raw, nil), e.AppendJSON(nil, raw); max(len(line), len(object)) > 2*maxLine || !json.Valid(object) {
		t.Errorf("overlapping fields make %d bytes of text and %d of JSON", len(line), len(object))
	}
}

func TestJSON(t *testing.T) {
	e, err := Parse(testFields, Machine{})
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"comm":"sh","small":-2,"flags":21,"ptr":"0xffff1234","path":"/tmp","rel":"hi",` +
		`"pair":[1,515],"addr":[2,0,0,80,127,0,0,1],"mask":[8589934615]}`
	if got := string(e.AppendJSON(nil, testRecord(binary.LittleEndian))); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestPayload(t *testing.T) {
	for payload, want := range map[string]string{
		"":                 "",
		"hi\x00\x00":       `"hi"`,
		"\x00\x00\x00\x00": "00000000",
		"A\x01\x00\x00/a long/path é\x00\x00second\n\x00\x00": `41010000 "/a long/path é" 0000 "second\n"`,
		"text\x1b[2J\x00\x07": `"text" 1b5b324a 0007`,
	} {
		if got := string(AppendPayload(nil, []byte(payload))); got != want {
			t.Errorf("%q: got %s, want %s", payload, got, want)
		}
	}
	buffer, payload := make([]byte, 0, 256), []byte("\x01text é\x00")
	if n := testing.AllocsPerRun(5, func() { AppendPayloadJSON(AppendPayload(buffer, payload), payload) }); n != 0 {
		t.Errorf("a payload allocates %v times", n)
	}
	if got, want := string(AppendPayloadJSON(nil, payload)), `{"hex":"017465787420c3a900","strings":["text é"]}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestThisKernelsFormats(t *testing.T) {
	paths, _ := filepath.Glob("/sys/kernel/tracing/events/*/*/format")
	if len(paths) == 0 {
		t.Skip("tracefs is not mounted or not readable")
	}
	parsed, evaluated := 0, 0
	for _, path := range paths {
		format, err := os.ReadFile(path)
		if err != nil {
			continue // another test's probe, since removed
		}
		e, err := Parse(string(format), Machine{})
		if err != nil {
			t.Fatal(err)
		}
		if parsed++; e.PrintError == nil {
			evaluated++
		} else {
			t.Logf("%s: %v", e.Name, e.PrintError)
		}
	}
	if evaluated < parsed*9/10 {
		t.Errorf("only %d of %d print formats compile", evaluated, parsed)
	}
}

func FuzzFormat(f *testing.F) {
	for _, c := range printCases {
		f.Add(testFields+c[0], testRecord(binary.LittleEndian))
	}
	f.Add(testFields+`"%s", REC->comm`, []byte("12345678a\n\x1b[2J\xff"))
	f.Fuzz(func(t *testing.T, format string, raw []byte) {
		lines, objects := [][]byte{AppendPayload(nil, raw)}, [][]byte{AppendPayloadJSON(nil, raw)}
		if e, err := Parse(format, Machine{Strings: ParseStrings(format)}); err == nil {
			lines, objects = append(lines, e.AppendText(nil, raw, testSymbols)), append(objects, e.AppendJSON(nil, raw))
		}
		for i := range lines {
			if strings.ContainsAny(string(lines[i]), "\n\r\x1b\x00") || !json.Valid(objects[i]) {
				t.Errorf("unsafe output %q or %q", lines[i], objects[i])
			}
		}
	})
}
