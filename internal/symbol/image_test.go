package symbol

import (
	"debug/elf"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// Each case builds "whole", which llvm-symbolizer reads, and may rework a copy
// of it into "prog", which must then give the same answers.
func TestFramesAgreeWithLLVM(t *testing.T) {
	const (
		flags = " -O2 -g -fno-exceptions -Wl,--build-id one.cc two.cc -o whole "
		gc    = "-ffunction-sections -Wl,--gc-sections "
		strip = "objcopy --only-keep-debug prog prog.dbg; strip prog; "
	)
	cases := []struct{ name, build, rework, tools string }{
		{"gcc dwarf5 pie", "gcc" + flags + gc, "", "g++"},
		{"gcc dwarf4 no-pie", "gcc" + flags + "-gdwarf-4 -no-pie", "", "g++"},
		{"gcc dwarf2 static", "gcc" + flags + "-gdwarf-2 -static", "", "g++"},
		{"gcc dwarf64 mold", "gcc" + flags + gc + "-gdwarf64 -fuse-ld=mold", "", "g++ mold"},
		{"gcc lto", "gcc" + flags + "-flto", "", "g++"},
		{"clang dwarf5 lld", "clang" + flags + gc + "-gdwarf-5 -fuse-ld=lld", "", "clang ld.lld"},
		{"clang dwarf4 bfd", "clang" + flags + gc + "-gdwarf-4", "", "clang"},
		{"clang lto", "clang" + flags + "-flto -fuse-ld=lld", "", "clang ld.lld"},
		{"arm64", "clang" + flags + "--target=aarch64-linux-gnu -fPIC -nostdlib -shared -fuse-ld=lld", "", "clang ld.lld"},
		{"arm64 big-endian", "clang" + flags + "--target=aarch64_be-linux-gnu -fPIC -nostdlib -shared -fuse-ld=lld", "", "clang ld.lld"},
		{"i386", "clang" + flags + "--target=i386-linux-gnu -fPIC -nostdlib -shared -fuse-ld=lld", "", "clang ld.lld"},
		{"zlib", "gcc" + flags, "objcopy --compress-debug-sections=zlib prog", "g++"},
		{"zdebug", "gcc" + flags, "objcopy --compress-debug-sections=zlib-gnu prog", "g++"},
		{"zstd", "gcc" + flags, "objcopy --compress-debug-sections=zstd prog", "g++"},
		{"gcc dwo5", "gcc" + flags, "gcc" + flags + "-gsplit-dwarf -o prog", "g++"},
		{"gcc dwo4", "gcc" + flags, "gcc" + flags + "-gsplit-dwarf -gdwarf-4 -fdebug-types-section -o prog", "g++"},
		{"gcc dwp4", "gcc" + flags, "gcc" + flags + "-gsplit-dwarf -gdwarf-4 -o prog; dwp -e prog; rm *.dwo", "g++ dwp"},
		{"clang dwp5", "clang" + flags, "clang -c -O2 -g -fno-exceptions -gdwarf-5 -gsplit-dwarf one.cc two.cc; clang one.o two.o -o prog; llvm-dwp *.dwo -o prog.dwp; rm *.dwo", "clang llvm-dwp"},
		{"dwz", "gcc" + flags, "cp prog twin; dwz -m shared.dwz prog twin; test -s shared.dwz", "g++ dwz"},
		{"dwz dwarf5", "gcc" + flags, "cp prog twin; dwz -5 -m shared.dwz prog twin; test -s shared.dwz", "g++ dwz"},
		{"debug link", "gcc" + flags, strip + "objcopy --add-gnu-debuglink=prog.dbg prog; mkdir .debug; mv prog.dbg .debug", "g++"},
		{"debug link by checksum", "gcc" + flags + "-Wl,--build-id=none", strip + "objcopy --add-gnu-debuglink=prog.dbg prog", "g++"},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			dir := buildShapes(t, c.build+"\ncp whole prog\n"+c.rework, strings.Fields(c.tools)...)
			whole := filepath.Join(dir, "whole")
			sites := sitesOf(t, whole, 1, inShapes)
			b := newStore(t, Options{}).Binary(refTo(t, filepath.Join(dir, "prog")))
			deepest := 0
			for i, want := range llvmFrames(t, whole, sites) {
				got := b.Lookup(sites[i].offset)
				if !sameSource(got.Frames, want) || got.Address != sites[i].addr {
					t.Fatalf("%#x:\n got %+v\nwant %+v", sites[i].addr, got, want)
				}
				deepest = max(deepest, len(want))
			}
			if deepest < 3 {
				t.Errorf("the deepest address has only %d frames", deepest)
			}
		})
	}
}

func TestNamesWithoutDebugInfo(t *testing.T) {
	t.Parallel()
	dir := buildShapes(t, `gcc -O2 -g -Wl,--build-id -Wl,--export-dynamic-symbol=main one.cc two.cc -o whole
		strip whole -o stripped
		objcopy --only-keep-debug whole mini; strip -g mini; xz mini
		objcopy --add-section .gnu_debugdata=mini.xz stripped with-mini`, "g++", "xz")
	whole := filepath.Join(dir, "whole")
	inMain, squares := siteOf(t, whole, "main"), sitesOf(t, whole, 1, func(name string) bool { return strings.HasPrefix(name, "_ZN6shapes7squaresIl") })

	b := newStore(t, Options{NoInline: true}).Binary(refTo(t, whole))
	for i, s := range squares {
		want := Symbol{Frames: []Frame{{Name: "shapes::squares<long>", SystemName: s.function}}, Offset: uint64(i), Address: s.addr}
		if got := b.Lookup(s.offset); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	}

	stripped := newStore(t, Options{}).Binary(refTo(t, filepath.Join(dir, "stripped")))
	expectName(t, stripped, inMain.offset, "main")
	expectName(t, stripped, squares[0].offset, "") // past the end of main
	expectProblem(t, stripped, "stripped")
	expectName(t, newStore(t, Options{}).Binary(refTo(t, filepath.Join(dir, "with-mini"))), squares[0].offset, "shapes::squares<long>")
}

func TestAliasesAndLabels(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write(t, filepath.Join(dir, "a.s"), `
		.text
		.macro function name, bind, size
		\bind \name; .type \name, %function; .size \name, \size
		\name:
		.endm
		function weak_and_long, .weak, 16
		function local_and_long, .local, 16
		function __underscored, .globl, 16
		function best, .globl, 16
		function b, .globl, 16
		.skip 8
		label_inside: .skip 24
		function unsized, .local, 0
		.skip 16
		function last, .local, 4
		.skip 16`)
	shell(t, dir, "gcc -shared -nostdlib -Wl,--build-id a.s -o a.so", "gcc")
	path := filepath.Join(dir, "a.so")
	b, start := newStore(t, Options{}).Binary(refTo(t, path)), siteOf(t, path, "best").offset
	for offset, want := range map[uint64]string{0: "best", 15: "best", 16: "", 31: "", 32: "unsized", 47: "unsized", 48: "last", 52: ""} {
		expectName(t, b, start+offset, want)
	}
}

func TestLinkageStubs(t *testing.T) {
	const source = "int alpha(void), beta(void), gamma_(void);\nint (*taken(void))(void) { return gamma_; }\nint f(void) { return alpha() + beta() + gamma_(); }"
	for name, command := range map[string]string{
		"bfd":       "gcc",
		"bfd ibt":   "gcc -fcf-protection -Wl,-z,ibtplt",
		"lld":       "gcc -fuse-ld=lld",
		"mold":      "gcc -fuse-ld=mold",
		"i386":      "clang --target=i386-linux-gnu -fuse-ld=lld",
		"arm64":     "clang --target=aarch64-linux-gnu -fuse-ld=lld",
		"arm64 bti": "clang --target=aarch64-linux-gnu -fuse-ld=lld -mbranch-protection=standard -Wl,-z,pac-plt",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			write(t, filepath.Join(dir, "a.c"), source)
			shell(t, dir, command+" -O1 -fPIC -shared -nostdlib -s -Wl,--build-id a.c -o a.so", "gcc", "clang", "ld.lld", "mold")
			path := filepath.Join(dir, "a.so")
			f, err := elf.Open(path)
			if err != nil {
				t.Fatal(err)
			}
			defer f.Close()
			b, text := newStore(t, Options{}).Binary(refTo(t, path)), f.Section(".text")
			code, _ := text.Data()
			var called []string
			for _, target := range callTargets(f.Machine, code, text.Addr) {
				if s := b.Lookup(target - text.Addr + text.Offset + 4); strings.HasSuffix(outerName(s), "@plt") && s.Offset == 4 {
					called = append(called, outerName(s))
				}
			}
			if want := []string{"alpha@plt", "beta@plt", "gamma_@plt"}; !slices.Equal(called, want) {
				t.Errorf("f calls %q, want %q", called, want)
			}
		})
	}
}

// callTargets finds what look like direct calls in a little code.
func callTargets(machine elf.Machine, code []byte, addr uint64) (targets []uint64) {
	word := func(i int) int32 {
		return int32(code[i]) | int32(code[i+1])<<8 | int32(code[i+2])<<16 | int32(code[i+3])<<24
	}
	for i := 0; i+4 < len(code); i++ {
		if machine == elf.EM_AARCH64 && i%4 == 0 && code[i+3]&0xfc == 0x94 {
			targets = append(targets, addr+uint64(i)+uint64(word(i)<<6>>4))
		} else if machine != elf.EM_AARCH64 && code[i] == 0xe8 {
			targets = append(targets, addr+uint64(i+5)+uint64(word(i+1)))
		}
	}
	return targets
}

func TestStrippedGoBinaryLosesNothing(t *testing.T) {
	const source = `package main

var sink int

func leaf(n int) { sink += n * sink }

func middle[T ~int](n T) {
	leaf(int(n))
}

//go:noinline
func outer(n int) {
	sink++
	middle(n)
}

func main() { outer(sink) }
`
	for name, flags := range map[string]string{"static": "", "pie": "-buildmode=pie"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if flags != "" && runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
				t.Skip("needs cgo here")
			}
			dir := t.TempDir()
			write(t, filepath.Join(dir, "main.go"), source)
			shell(t, dir, "export CGO_ENABLED=0; go build "+flags+" -ldflags=-w -o whole main.go; go build "+flags+" -ldflags='-s -w' -o prog main.go", "go")
			b := newStore(t, Options{}).Binary(refTo(t, filepath.Join(dir, "prog")))
			file := filepath.Join(dir, "main.go")
			want := []Frame{
				{Name: "main.leaf", SystemName: "main.leaf", File: file, Line: 5, StartLine: 5},
				{Name: "main.middle[go.shape.int]", SystemName: "main.middle[go.shape.int]", File: file, Line: 8, StartLine: 7},
				{Name: "main.outer", SystemName: "main.outer", File: file, Line: 14, StartLine: 12},
			}
			sites := sitesOf(t, filepath.Join(dir, "whole"), 1, func(name string) bool { return name == "main.outer" })
			if !slices.ContainsFunc(sites, func(s site) bool { return slices.Equal(b.Lookup(s.offset).Frames, want) }) {
				t.Errorf("no address has the frames %+v; the first has %+v", want, b.Lookup(sites[0].offset))
			}
			whole := filepath.Join(dir, "whole")
			exit := newStore(t, Options{}).Binary(refTo(t, whole)).Lookup(siteOf(t, whole, "runtime.goexit.abi0").offset).Frames[0]
			if exit.Name != "runtime.goexit" || exit.SystemName != "runtime.goexit.abi0" {
				t.Errorf("assembly code is named %+v", exit)
			}
			if b.Problem() != "" {
				t.Error(b.Problem())
			}
		})
	}
}

func TestRustAgreesWithLLVM(t *testing.T) {
	t.Parallel()
	const source = "pub fn total(v: &[u32]) -> u32 { v.iter().filter(|x| **x % 3 == 0).map(|x| x ^ 5).sum() }"
	for _, mangling := range []string{"", "-Csymbol-mangling-version=v0"} {
		dir := t.TempDir()
		write(t, filepath.Join(dir, "sums.rs"), "#![no_std]\n"+source)
		shell(t, dir, "rustc -O -g --crate-type=lib --emit=obj "+mangling+" sums.rs; gcc -shared -nostdlib -Wl,--build-id sums.o -o sums.so", "rustc", "gcc")
		path := filepath.Join(dir, "sums.so")
		sites := sitesOf(t, path, 1, func(name string) bool { return strings.Contains(name, "total") })
		b := newStore(t, Options{}).Binary(refTo(t, path))
		expectName(t, b, sites[0].offset, "sums::total")
		for i, want := range llvmFrames(t, path, sites) {
			if got := b.Lookup(sites[i].offset).Frames; !sameSource(got, want) {
				t.Fatalf("%#x:\n got %+v\nwant %+v", sites[i].addr, got, want)
			}
		}
	}
}

func TestDemangle(t *testing.T) {
	var d demangler
	for mangled, want := range map[string]string{
		"_ZNSt6vectorIiSaIiEE9push_backERKi":                   "std::vector<int, std::allocator<int> >::push_back",
		"_ZL4stepi.constprop.0":                                "step",
		"_Znwm@plt":                                            "operator new@plt",
		"_ZN4core3fmt5write17h0123456789abcdefE":               "core::fmt::write",
		"_ZN3app12Vec$LT$T$GT$3len17h0123456789abcdefE.llvm.1": "app::Vec<T>::len",
		"_RNvCs15kBYyAo9fc_7mycrate7example.llvm.123":          "mycrate::example",
		"_ZN3std7__begin17h0123456789abcdefE":                  "std::__begin",
		"_ZN10_$LT$T$GT$3len17h0123456789abcdefE":              "<T>::len",
		"_ZN1AI1BIiJEEJEE3runEv":                               "A<B<int>>::run",
		"_Zebra":                                               "_Zebra",
		"main.main":                                            "main.main",
	} {
		if got := d.display(mangled); got != want {
			t.Errorf("%s is shown as %q, want %q", mangled, got, want)
		}
	}
}
