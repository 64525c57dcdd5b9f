package symbol

import (
	"encoding/binary"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"gperf/format"
	"gperf/internal/objfile"
)

const sampleKallsyms = `0000000000000000 A fixed_percpu_data
ffffffff81000000 T startup_64
ffffffff81000000 T _text
ffffffff810000f0 t __pfx___x64_sys_getpid
ffffffff81000100 t __do_sys_getpid
ffffffff81000100 T __x64_sys_getpid
ffffffff81000200 t __schedule
ffffffff81000200 T __sched_text_start
ffffffff81000300 T _etext
ffffffff81000400 D jiffies

ffffffffc0001040 t brd_submit_bio	[brd]
ffffffffc0001000 t brd_lookup_page	[brd]
ffffffffc0005000 t bpf_prog_0123456789abcdef_old	[bpf]
`

const listedText = 0xffffffff81000000

func kernelAt(text uint64, id string) Ref {
	return RefOf(&format.Mmap{Path: kernelPath + "_text", Start: text, Size: 0x300, Offset: text, BuildID: []byte(id)}, true)
}

func TestKallsymsCopy(t *testing.T) {
	asSaved := "\ufeff" + strings.ReplaceAll(sampleKallsyms, "\n", " \r\n")
	for _, text := range []string{sampleKallsyms, asSaved} {
		options := Options{Kallsyms: write(t, filepath.Join(t.TempDir(), "kallsyms"), text)}
		if err := options.Check(); err != nil {
			t.Fatal(err)
		}
		for _, reboot := range []uint64{0, 0x1e00000} {
			s := newStore(t, options)
			kernel := s.Binary(kernelAt(listedText+reboot, ""))
			for offset, want := range map[uint64]string{
				0: "startup_64", 0xff: "__x64_sys_getpid", 0x1ff: "__x64_sys_getpid", 0x200: "__schedule", 0x300: "", 0x410: "", 0x100000: "", 0x3f005000: "",
			} {
				expectName(t, kernel, listedText+reboot+offset, want)
			}
			base := 0xffffffffc0001000 + reboot
			module := s.Binary(RefOf(&format.Mmap{Path: "/lib/modules/6.1/brd.ko.xz", Start: base, Size: 0x4000}, true))
			expectName(t, module, base+0x3f, "brd_lookup_page")
			expectName(t, module, base+0x41, "brd_submit_bio")
			expectName(t, module, base+0x3000, "")
		}
	}
}

func TestUnusableKallsyms(t *testing.T) {
	for text, want := range map[string]string{"0000000000000000 T _text\n": "kptr_restrict", "hello\n": "not a list"} {
		err := Options{Kallsyms: write(t, filepath.Join(t.TempDir(), "kallsyms"), text)}.Check()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestCachedKallsymsGoesByBuildID(t *testing.T) {
	cache := t.TempDir()
	t.Setenv("PERF_BUILDID_DIR", cache)
	write(t, filepath.Join(cache, objfile.BuildIDPath(hexID("this")), "kallsyms"), sampleKallsyms)
	const text = listedText + 0x200000
	expectName(t, newStore(t, Options{}).Binary(kernelAt(text, "this")), text+0x200, "__schedule")

	other := newStore(t, Options{}).Binary(kernelAt(text, "that"))
	expectName(t, other, text+0x200, "")
	expectProblem(t, other, "not the recorded one")
	// Without the kernel's address, a list from some other boot would mislead.
	expectName(t, newStore(t, Options{}).Binary(kernelAt(0, "this")), listedText+0x200, "")
}

func TestRunningKernel(t *testing.T) {
	k, err := readKallsyms(objfile.ProcKallsyms)
	if err != nil {
		t.Skip(err)
	}
	text, _ := k.core.address("_text")
	schedule, ok := k.core.address("schedule")
	here := thisMachine()
	if text == 0 || !ok || here.kernelID == nil {
		t.Skip("this kernel hides its symbols or its build ID")
	}
	const reboot = 0x400000
	expectName(t, newStore(t, Options{}).Binary(kernelAt(text+reboot, string(here.kernelID))), schedule+reboot+1, "schedule")
	for features, want := range map[*format.Features]string{
		{Hostname: here.hostname, OSRelease: here.release}:       "schedule",
		{Hostname: "elsewhere.invalid", OSRelease: here.release}: "",
		{Hostname: here.hostname, OSRelease: "2.6.32"}:           "",
		{}: "",
	} {
		expectName(t, newStore(t, Options{Features: features}).Binary(kernelAt(text, "")), schedule, want)
	}
}

func TestVmlinuxAndModuleFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write(t, filepath.Join(dir, "k.c"), "void _text(void) {}\nint schedule(int n) {\nreturn n + 1; }")
	shell(t, dir, "gcc -g -nostdlib -static -Wl,--build-id,-e,_text k.c -o vmlinux; gcc -c k.c; ld -r --build-id k.o -o k.ko", "gcc")
	vmlinux, ko := filepath.Join(dir, "vmlinux"), filepath.Join(dir, "k.ko")
	into := siteOf(t, vmlinux, "schedule").addr - siteOf(t, vmlinux, "_text").addr
	got := newStore(t, Options{Vmlinux: vmlinux}).Binary(kernelAt(listedText, buildID(t, vmlinux))).Lookup(listedText + into)
	if outerName(got) != "schedule" || got.Frames[0].Line != 2 || got.Address != listedText+into {
		t.Errorf("got %+v", got)
	}
	other := newStore(t, Options{Vmlinux: vmlinux}).Binary(kernelAt(listedText, "another"))
	expectName(t, other, listedText+into, "")
	expectProblem(t, other, "was recorded")

	const base = 0xffffffffc0000000
	for id, want := range map[string]string{buildID(t, ko): "schedule", "another": ""} {
		expectName(t, newStore(t, Options{}).Binary(Ref{Kind: Module, Path: ko, BuildID: id, Start: base, Size: 4096}), base+into, want)
	}
}

func TestVDSO(t *testing.T) {
	own := RunningVDSO()
	if own == nil || own.BuildID() == nil || own.Section(".text") == nil || own.WordSize != 8 {
		t.Skip("no 64-bit vDSO with a build ID")
	}
	named := func(options Options, ref Ref) bool {
		ref.Kind, ref.Path = VDSO, "[vdso]"
		b, text := newStore(t, options).Binary(ref), own.Section(".text")
		for offset := text.Offset; offset < text.Offset+text.Size; offset++ {
			if strings.Contains(outerName(b.Lookup(offset)), "clock_gettime") {
				return true
			}
		}
		return false
	}
	if !named(Options{}, Ref{BuildID: string(own.BuildID())}) || !named(Options{Live: true}, Ref{}) {
		t.Error("the recorded vDSO lends no names")
	}
	if named(Options{}, Ref{BuildID: "another"}) || named(Options{}, Ref{}) || named(Options{Live: true}, Ref{Low: true}) {
		t.Error("another vDSO lends names")
	}
}

func TestBPFLines(t *testing.T) {
	const start = 0xffffffffc0002000
	btf := []byte{0x9f, 0xeb, 1, 0}
	for _, field := range []uint32{24, 0, 0, 0, 8} {
		btf = binary.LittleEndian.AppendUint32(btf, field)
	}
	s := newStore(t, Options{Features: &format.Features{
		BTFs: []format.BTF{{ID: 3, Data: append(btf, "\x00prog.c\x00"...)}},
		BPFPrograms: []format.BPFProgram{{
			BTFID: 3, Tag: [8]byte{7: 1}, Addresses: []uint64{start}, Sizes: []uint32{64},
			Lines:         []format.BPFLine{{File: 1, LineColumn: 10 << 10}, {File: 1, LineColumn: 12<<10 | 5}},
			LineAddresses: []uint64{start, start + 20},
		}},
	}})
	const name, successor = "bpf_prog_0000000000000001_count", "bpf_prog_0000000000000002_other"
	for symbol, want := range map[string]Frame{
		name:      {Name: name, SystemName: name, File: "prog.c", Line: 12, StartLine: 10},
		successor: {Name: successor, SystemName: successor},
	} {
		b := s.Binary(RefOfKsymbol(&format.Ksymbol{Addr: start, Size: 64, Name: symbol}))
		if got := b.Lookup(start + 30).Frames; !reflect.DeepEqual(got, []Frame{want}) {
			t.Errorf("got %+v, want %+v", got, want)
		}
		expectName(t, b, start+64, "")
	}
}

func FuzzKallsyms(f *testing.F) {
	f.Add([]byte(sampleKallsyms), uint64(listedText+0x123))
	f.Fuzz(func(t *testing.T, data []byte, addr uint64) {
		k, _ := parseKallsyms(data)
		if name, start := k.core.find(addr); name != "" && (start > addr || strings.Contains(name, "\n")) {
			t.Errorf("%#x is in %q at %#x", addr, name, start)
		}
		for _, list := range k.modules {
			list.find(list.base())
		}
	})
}
