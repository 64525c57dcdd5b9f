package probe

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"gperf/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func resolverWith(t *testing.T, kallsyms string) *Resolver {
	resolver := &Resolver{Kallsyms: filepath.Join(t.TempDir(), "kallsyms")}
	t.Cleanup(resolver.Close)
	if err := os.WriteFile(resolver.Kallsyms, []byte(kallsyms), 0o600); err != nil {
		t.Fatal(err)
	}
	return resolver
}

// definitions returns the kernel's lines for a probe.
func definitions(resolver *Resolver, text string, adjust func(*Spec)) (string, error) {
	spec, err := Parse(text)
	if err != nil {
		return "", err
	}
	adjust(&spec)
	sites, err := resolver.Resolve(spec)
	if err != nil {
		return "", err
	}
	plan, err := NewPlan(spec, sites, nil, false)
	var lines []string
	for _, event := range plan.Events {
		lines = append(lines, event.Definitions...)
	}
	return strings.Join(lines, "; "), err
}

func TestKernelNames(t *testing.T) {
	needAMD64(t)
	resolver := resolverWith(t, strings.Join([]string{
		"ffff0100 T __pfx_vfs_read", "ffff0110 T vfs_read", "ffff0200 t vfs_read.cold", "ffff0300 T vfs_write",
		"ffff0400 t lone.isra.0", "ffff0500 t twice.isra.0", "ffff0600 t twice.constprop.1",
		"ffff0700 T __x64_sys_openat", "ffff0800 T __ia32_sys_openat", "ffff0900 t show", "ffff0a00 t show", "ffff0b00 D jiffies",
		"ffff0c00 t submit\t[my_disk]", "",
	}, "\r\n"))
	for text, want := range map[string]string{
		"vfs_read+4":     "p:probe/vfs_read vfs_read+4",
		"*vfs_*":         "p:probe/vfs_read vfs_read+0; p:probe/vfs_write vfs_write+0",
		"n=vfs_*":        "p:probe/n vfs_read+0; p:probe/n vfs_write+0",
		"lone%return":    "r2048:probe/lone__return lone.isra.0+0",
		"n=sys_openat":   "p:probe/n __x64_sys_openat+0",
		"n=openat":       "p:probe/n __x64_sys_openat+0",
		"show":           "p:probe/show 0xffff0900; p:probe/show 0xffff0a00",
		"g:n=submit %di": "p:g/n my_disk:submit+0 arg1=%di:x64",
		"n=0xffff0308":   "p:probe/n vfs_write+8",
	} {
		if got, err := definitions(resolver, text, func(*Spec) {}); got != want {
			t.Errorf("%s: got %q, %v; want %q", text, got, err, want)
		}
	}
	for _, c := range []struct {
		text, module string
		want         error
		says         string
	}{
		{"twice", "", ErrAmbiguous, "twice.constprop.1, twice.isra.0"},
		{"lome", "", syscall.ENOENT, "lone.isra.0"},
		{"lone.isra.7", "", ErrNoFunction, "lone.isra.0"},
		{"sys_opneat", "", ErrNoFunction, "__x64_sys_openat"},
		{"0x10", "", ErrNoFunction, "none at 0x10"},
		{"jiffies", "", ErrNoFunction, ""},
		{"vfs_read", "my-disk", ErrNoFunction, "module my_disk"},
		{"vfs_read", "other", ErrNoModule, "modprobe"},
		{"lone count", "", ErrNoDebugInfo, "may have changed the parameters"},
	} {
		if _, err := definitions(resolver, c.text, func(s *Spec) { s.Module = c.module }); !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %v; want %v, with %q", c.text, err, c.want, c.says)
		}
	}
}

func subject(t testing.TB, flags ...string) string {
	source, err := os.ReadFile("testdata/subject.c")
	if err != nil {
		t.Fatal(err)
	}
	if runtime.GOOS != "linux" {
		t.Skip("the compiler here makes no ELF files")
	}
	return testenv.Compile(t, "gcc", "subject.c", string(source), flags...)
}

// Any program with DWARF can stand in for the kernel's image.
func TestKernelLines(t *testing.T) {
	needAMD64(t)
	resolver := resolverWith(t, "ffff0100 T serve\nffff0200 T main\n")
	resolver.Vmlinux = subject(t, "-O2", "-g")
	got, err := definitions(resolver, "serve:3 order->id", func(*Spec) {})
	var offset int
	if _, bad := fmt.Sscanf(got, "p:probe/serve_L3 serve+%d id=+0(%%di):s32", &offset); bad != nil || offset == 0 {
		t.Errorf("got %q, %v", got, err)
	}
	for noInlines, want := range map[bool]int{false: 2, true: 0} {
		got, err = definitions(resolver, "tally", func(s *Spec) { s.NoInlines = noInlines })
		if strings.Count(got, "p:probe/tally ") != want || noInlines != errors.Is(err, ErrNoFunction) {
			t.Errorf("NoInlines %v: got %q, %v; want %d sites", noInlines, got, err, want)
		}
	}
}

func TestUserFiles(t *testing.T) {
	needAMD64(t)
	stripped, linkedOnly := subject(t, "-O2", "-g", "-Wl,--build-id"), subject(t, "-O2", "-g", "-Wl,--build-id=none")
	objcopy := testenv.Tool(t, "objcopy")
	for _, path := range []string{stripped, linkedOnly} {
		testenv.Run(t, objcopy, "--only-keep-debug", path, path+".debug").OK(t)
		testenv.Run(t, objcopy, "--strip-all", "--add-gnu-debuglink="+path+".debug", path).OK(t)
	}
	alias := filepath.Join(t.TempDir(), "alias")
	if err := os.Symlink(linkedOnly, alias); err != nil {
		t.Fatal(err)
	}
	mangled := testenv.Compile(t, "g++", "till.cc", `namespace shop { struct Till { int open(int); int cash; }; int Till::open(int n) { return cash + n; } }
		extern "C" { static void *pick() { return 0; } void chosen() __attribute__((ifunc("pick"))); }
		int main() {}`, "-O1", "-g")
	goProgram := testenv.GoProgram(t, "examples/demo")

	resolver := &Resolver{}
	defer resolver.Close()
	for _, c := range []struct {
		exec, text, want string
		err              error
	}{
		{stripped, "serve@subject.c order->price", "price=+40(%di):s64", nil},
		{alias, "serve order->price", "price=+40(%di):s64", nil},
		{stripped, "serve@other.c", "", ErrNoFunction},
		{stripped, "subject.c:30 delta", "p:probe_subject/serve_L30 ", nil},
		{stripped, "subject.c:5", "", ErrNoFunction},
		{stripped, "serve sink", "", syscall.ENOTSUP},
		{subject(t, "-O2"), "serve order", "", ErrNoDebugInfo},
		{mangled, "shop::Till::open this->cash n", "cash=+0(%di):s32 n=%si:s32", nil},
		{mangled, "chosen", "", ErrUnsafe},
		{goProgram, "runtime.mallocgc size", "size=%ax:u64", nil},
		{goProgram, "main.main%return", "", ErrUnsafe},
		{"testdata/subject.c", "main", "", ErrBinary},
	} {
		if got, err := definitions(resolver, c.text, func(s *Spec) { s.Exec = c.exec }); !strings.Contains(got, c.want) || !errors.Is(err, c.err) {
			t.Errorf("%s: got %q, %v; want %q, %v", c.text, got, err, c.want, c.err)
		}
	}
}

func TestTakenNames(t *testing.T) {
	spec, sites := Spec{Name: "n"}, []Site{{Function: "f"}}
	taken := parseEvents("p:probe/n f\nr10:probe/n_1 f\np:probe/n g\n", false)
	if _, err := NewPlan(spec, sites, taken, false); !errors.Is(err, syscall.EEXIST) || !strings.Contains(err.Error(), "--del probe:n") {
		t.Errorf("got %v", err)
	}
	if plan, err := NewPlan(spec, sites, taken, true); err != nil || plan.Events[0].Name != "n_2" {
		t.Errorf("got %+v, %v", plan, err)
	}
	for i := range maxNumberedNames {
		taken = append(taken, Event{Group: "probe", Name: fmt.Sprint("n_", i)})
	}
	if _, err := NewPlan(spec, sites, taken, true); !errors.Is(err, syscall.ERANGE) {
		t.Errorf("got %v", err)
	}
}

func TestUnknownErrnoKeepsItsText(t *testing.T) {
	if got, want := (&Error{Probe: "f", Err: syscall.EROFS}).Error(), `probe "f": `+syscall.EROFS.Error(); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// FuzzBinary changes a few bytes of a program with DWARF.
func FuzzBinary(f *testing.F) {
	original, err := os.ReadFile(subject(f, "-O2", "-g"))
	if err != nil {
		f.Fatal(err)
	}
	for offset := uint(0); offset < uint(len(original)); offset += 499 {
		f.Add(offset, []byte{0xff, 0x7f})
	}
	path := filepath.Join(f.TempDir(), "changed")
	f.Fuzz(func(t *testing.T, offset uint, patch []byte) {
		changed := append([]byte(nil), original...)
		copy(changed[offset%uint(len(changed)):], patch)
		if err := os.WriteFile(path, changed, 0o600); err != nil {
			t.Fatal(err)
		}
		resolver := &Resolver{}
		defer resolver.Close()
		for _, text := range []string{"serve:3 $vars order->limits->level", "tally amount"} {
			if _, err := definitions(resolver, text, func(s *Spec) { s.Exec = path }); err != nil && !errors.As(err, new(*Error)) {
				t.Errorf("%v is not an *Error", err)
			}
		}
	})
}
