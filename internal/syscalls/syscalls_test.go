package syscalls

import (
	"encoding/binary"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"
)

var tables = NewTables()

// record encodes a call as the BPF program does. Each item is its argument's
// index, its flags and its bytes.
func record(abi ABI, name string, result int64, args [6]uint64, items ...string) []byte {
	le := binary.LittleEndian
	raw, _ := binary.Append(make([]byte, 16), le, result)
	raw, _ = binary.Append(raw, le, args)
	raw = append(raw, make([]byte, headerSize-len(raw))...)
	for number, call := range tables.Of(abi).calls {
		if call.Name == name {
			le.PutUint32(raw[88:], number)
		}
	}
	for _, item := range items {
		raw = append(le.AppendUint16(append(raw, item[:2]...), uint16(len(item)-2)), item[2:]...)
	}
	raw[96] = byte(abi)
	le.PutUint16(raw[98:], uint16(len(raw)-headerSize))
	return raw
}

const cwd = 1<<64 - 100

var examples = []struct {
	raw  []byte
	text string
}{
	{
		record(X86_64, "openat", -2, [6]uint64{cwd, 1, 0x90000}, "\x01\x00/etc\x00"),
		`openat(dfd: AT_FDCWD, filename: "/etc", flags: O_RDONLY|O_CLOEXEC|O_DIRECTORY, mode: 0) = -1 ENOENT (No such file or directory)`,
	},
	{
		record(ARM64, "openat", 3, [6]uint64{4, 0x1000, 0x14001 | 1<<30, 0o600}, "\x00\x01b\x00a\x00"),
		`openat(dfd: 4<.../a/b>, filename: 0x1000, flags: O_WRONLY|O_DIRECT|O_DIRECTORY|0x40000000, mode: 0600) = 3`,
	},
	{
		record(ARM64, "clone", 7, [6]uint64{0x4111, 0, 0, 5, 6}),
		`clone(clone_flags: CLONE_VM|CLONE_VFORK|SIGCHLD, newsp: 0, parent_tidptr: NULL, tls: 0x5, child_tidptr: 0x6) = 7`,
	},
	{
		record(I386, "lseek", 0, [6]uint64{3, 1<<32 - 1, 2}, "\x00\x00"),
		`i386:lseek(fd: 3</>, offset: -1, whence: SEEK_END) = 0`,
	},
	{
		record(X86_64, "write", 9, [6]uint64{1, 1, 9}, "\x01\x01\x1b\"\\\xc2\x9b\xe2\x80\xae\xffé"),
		`write(fd: 1, buf: "\x1b\"\\\xc2\x9b\xe2\x80\xae\xffé"..., count: 9) = 9`,
	},
	{
		record(X86_64, "connect", -512, [6]uint64{1, 1, 28}, "\x01\x00\x0a\x00\x01\xbb"+strings.Repeat("\x00", 19)+"\x01"),
		`connect(fd: 1, uservaddr: {AF_INET6, [::1]:443}, addrlen: 28) = ? ERESTARTSYS (To be restarted if SA_RESTART is set)`,
	},
	{
		record(X86_64, "futex", 1, [6]uint64{8, 129, 1, 16}, "\x03\x00"+strings.Repeat("\x00", 16)),
		`futex(uaddr: 0x8, op: FUTEX_WAKE|FUTEX_PRIVATE_FLAG, val: 1, utime: 0x10, uaddr2: NULL, val3: 0) = 1`,
	},
	{
		record(X86_64, "rt_sigprocmask", 0, [6]uint64{2, 1, 1, 8}, "\x01\x00\xff\xfe\xfb\xff\xff\xff\xff\xff", "\x02\x00\x02\x00\x00\x00\x02\x00\x00\x00"),
		`rt_sigprocmask(how: SIG_SETMASK, nset: ~[SIGKILL SIGSTOP], oset: [SIGINT 34], sigsetsize: 8) = 0`,
	},
	{
		record(X86_64, "setsockopt", 0, [6]uint64{1, 6, 1, 8, 4}),
		`setsockopt(fd: 1, level: SOL_TCP, optname: TCP_NODELAY, optval: 0x8, optlen: 4) = 0`,
	},
	{
		record(X86_64, "execve", -7, [6]uint64{1, 1}, "\x00\x00old\x00", "\x01\x01a\x00\x00", "\x00\x00new\x00"),
		`execve(filename: "new", argv: ["a", "", ...], envp: NULL) = -1 E2BIG (Argument list too long)`,
	},
}

func TestText(t *testing.T) {
	decoder, buffer := NewDecoder(tables), make([]byte, 0, 1024)
	var call Call
	for _, example := range examples {
		if err := call.Decode(example.raw); err != nil {
			t.Fatal(err)
		}
		if got := string(decoder.AppendText(nil, &call)); got != example.text {
			t.Errorf("got  %s\nwant %s", got, example.text)
		}
		if n := testing.AllocsPerRun(10, func() { decoder.AppendJSON(decoder.AppendText(buffer, &call), &call) }); n > 0 {
			t.Errorf("%s takes %v allocations", example.text, n)
		}
	}
}

func TestEveryCallIsDescribed(t *testing.T) {
	for abi := range abiCount {
		table := tables.Of(abi)
		if len(table.calls) < 300 {
			t.Errorf("%v has only %d calls", abi, len(table.calls))
		}
		for _, call := range table.calls {
			copied := 0
			for i, p := range call.params {
				needsNext := slices.Contains([]op{opData, opPath, opSockaddr, opIovec}, kinds[p.kind].op)
				if p.name == "arg0" && !abi.Is32Bit() || p.kind == kindConstant && p.constants == nil || needsNext && i+1 == len(call.params) {
					t.Errorf("%v %s: bad argument %s", abi, call.Name, p.name)
				}
				if kinds[p.kind].op != opNone {
					copied++
				}
			}
			if copied > len(Plan{}.Steps) {
				t.Errorf("%v %s needs %d steps", abi, call.Name, copied)
			}
		}
	}
}

func TestSelection(t *testing.T) {
	for list, want := range map[string]string{
		"open*,close":    "openat close",
		"!close,read":    "openat connect mmap",
		"%file":          "openat",
		"network,%desc":  "openat close read connect mmap",
		"%desc,!%memory": "openat close read",
		"all":            "openat close read connect mmap",
	} {
		var selection Selection
		if err := selection.Add(tables, strings.Split(list, ",")); err != nil {
			t.Fatal(err)
		}
		got := slices.DeleteFunc(strings.Fields("openat close read connect mmap"), func(name string) bool {
			return !selection.Has(&Syscall{Name: name})
		})
		if strings.Join(got, " ") != want {
			t.Errorf("%s selects %v, want %s", list, got, want)
		}
	}
}

func TestBlocked(t *testing.T) {
	for _, state := range []string{"", "running\n", "-1 0x0 0x0\n"} {
		if _, ok := ParseBlocked(state); ok {
			t.Errorf("%q is not a blocked thread", state)
		}
	}
	blocked, _ := ParseBlocked("0 0x3 0x7f00 0x20 0x0 0x0 0xffffffffffffffff 0x7ffc10 0x401002\n")
	var call Call
	err := call.Decode(blocked.Record(tables.Of(X86_64), "cat", func(fd int32) string { return "pipe:[" + strconv.Itoa(int(fd)) + "]" }))
	got := string(NewDecoder(tables).AppendText(call.Comm[:3:3], &call))
	if err != nil || got != "catread(fd: 3<pipe:[3]>, buf: 0x7f00, count: 32)" || blocked.SP != 0x7ffc10 || blocked.PC != 0x401002 {
		t.Errorf("%v, %s from %+v", err, got, blocked)
	}
}

func FuzzCall(f *testing.F) {
	for _, example := range examples {
		f.Add(example.raw)
	}
	// Every call, with items that are too short for what they claim to be.
	for _, call := range tables.Of(X86_64).calls {
		if call.Plan().Steps[0].Op != opNone {
			f.Add(record(X86_64, call.Name, 1, [6]uint64{}, "\x00\x02\x01", "\x01\x02\x0a\x00", "\x02\x00", "\x03\x00\x02", "\x04\x00\x10\x00\x00"))
		}
	}
	decoder := NewDecoder(tables)
	f.Fuzz(func(t *testing.T, raw []byte) {
		var call Call
		if call.Decode(raw) != nil {
			return
		}
		if text := string(decoder.AppendText(nil, &call)); strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("unsafe text %s", strconv.Quote(text))
		}
		if object := append(decoder.AppendJSON([]byte("{"), &call), '}'); !json.Valid(object) {
			t.Errorf("bad JSON %s", object)
		}
	})
}
