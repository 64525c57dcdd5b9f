package symbol

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gperf/format"
	"gperf/internal/objfile"
)

// versions builds two programs, old and new, whose functions lie at the same
// offset, and old.debug and old.stripped from the first.
func versions(t *testing.T, flags string) (dir string, offset uint64) {
	t.Helper()
	dir = t.TempDir()
	write(t, filepath.Join(dir, "a.c"), "static __attribute__((noinline)) int NAME(void) { return 7; }\nint main(void) { return NAME(); }")
	shell(t, dir, "for v in old new; do gcc -g -Wl,--build-id "+flags+" -DNAME=${v}_name a.c -o $v; done; objcopy --only-keep-debug old old.dbg; strip old -o old.stripped", "gcc")
	return dir, siteOf(t, filepath.Join(dir, "old"), "old_name").offset
}

func copyFile(t testing.TB, from, to string) string { return write(t, to, string(read(t, from))) }

func TestAnotherBuildLendsNothing(t *testing.T) {
	dir, offset := versions(t, "")
	old, path := filepath.Join(dir, "old"), filepath.Join(dir, "new")
	id := buildID(t, old)
	listed := &format.Features{BuildIDs: []format.BuildID{{PID: -1, Mode: format.ModeUser, Path: path, ID: []byte(id)}}}
	for _, b := range []*Binary{
		newStore(t, Options{}).Binary(Ref{Path: path, BuildID: id}),
		newStore(t, Options{Features: listed}).Binary(Ref{Path: path}),
		newStore(t, Options{Features: listed, SymFS: "/"}).Binary(Ref{Path: path}),
	} {
		expectName(t, b, offset, "")
		expectProblem(t, b, hexID(id)+" was recorded")
		if object, debug := b.Object(); object != nil || debug != nil {
			t.Error("its unwind tables are on offer")
		}
	}

	t.Run("stale debug file", func(t *testing.T) {
		shell(t, dir, "strip new -o linked; objcopy --add-gnu-debuglink=old.dbg linked")
		expectName(t, newStore(t, Options{}).Binary(refTo(t, filepath.Join(dir, "linked"))), offset, "")
	})
	t.Run("perf's cache has the old one", func(t *testing.T) {
		cache := t.TempDir()
		t.Setenv("PERF_BUILDID_DIR", cache)
		copyFile(t, old, filepath.Join(cache, objfile.BuildIDPath(hexID(id)), "elf"))
		expectName(t, newStore(t, Options{}).Binary(Ref{Path: path, BuildID: id}), offset, "old_name")
	})
	t.Run("symfs has the old one", func(t *testing.T) {
		for _, place := range []string{path, "new", objfile.DebugRoot + "/" + objfile.BuildIDPath(hexID(id)) + ".debug"} {
			root := t.TempDir()
			copyFile(t, old, filepath.Join(root, place))
			expectName(t, newStore(t, Options{SymFS: root}).Binary(Ref{Path: path, BuildID: id}), offset, "old_name")
		}
	})
}

func TestDebugFileAlone(t *testing.T) {
	for _, flags := range []string{"", "-no-pie", "-Wl,-z,noseparate-code", "-fuse-ld=lld", "-fuse-ld=mold"} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			shell(t, "", "", "ld.lld", "mold")
			dir, offset := versions(t, flags)
			id := buildID(t, filepath.Join(dir, "old"))
			copyFile(t, filepath.Join(dir, "old.dbg"), byBuildID(dir, id, ".debug"))
			got := newStore(t, Options{SymFS: dir}).Binary(Ref{Path: "/gone", BuildID: id}).Lookup(offset)
			if outerName(got) != "old_name" || got.Offset != 0 || got.Frames[0].Line != 1 {
				t.Errorf("got %+v", got)
			}
		})
	}
}

// inodeRef describes a file as an MMAP2 record without a build ID does.
func inodeRef(t testing.TB, path string) Ref {
	t.Helper()
	files := newFileSet()
	defer files.closeAll()
	f, err := files.open(path)
	if err != nil {
		t.Fatal(err)
	}
	here := inodeOf(f)
	return Ref{Path: path, Major: here.major, Minor: here.minor, Inode: here.number, Generation: here.generation}
}

func TestEvidenceWithoutBuildID(t *testing.T) {
	t.Parallel()
	dir, offset := versions(t, "")
	path := filepath.Join(dir, "old")
	ref := inodeRef(t, path)
	moved, reused := ref, ref
	moved.Inode++
	reused.Generation++
	later, earlier := time.Now().Add(time.Hour), time.Now().Add(-time.Hour)
	elsewhere := &format.Features{Hostname: "elsewhere.invalid"}
	for name, c := range map[string]struct {
		ref     Ref
		options Options
		named   bool
	}{
		"same inode":            {ref, Options{Recorded: later}, true},
		"written since":         {ref, Options{Recorded: earlier}, false},
		"other inode":           {moved, Options{}, false},
		"reused inode":          {reused, Options{}, ref.Generation == 0},
		"other architecture":    {ref, Options{Features: &format.Features{Arch: "s390x"}}, false},
		"other host":            {Ref{Path: path}, Options{Features: elsewhere}, false},
		"other host with symfs": {Ref{Path: "/old", Inode: 1}, Options{Features: elsewhere, SymFS: dir}, true},
		"old record that fits":  {Ref{Path: path, Offset: offset &^ 4095, Size: 4096}, Options{}, true},
		"old record too large":  {Ref{Path: path, Offset: offset &^ 4095, Size: 1 << 20}, Options{}, false},
	} {
		if got := outerName(newStore(t, c.options).Binary(c.ref).Lookup(offset)); got == "old_name" != c.named {
			t.Errorf("%s: named %q", name, got)
		}
	}

	// perf lists the ID of whatever is at the path when it finishes.
	features := &format.Features{BuildIDs: []format.BuildID{{Path: path, ID: []byte(buildID(t, path))}}, LastSample: uint64(2 * time.Hour)}
	b := newStore(t, Options{Features: features, Recorded: later}).Binary(moved)
	expectName(t, b, offset, "")
	expectProblem(t, b, "replaced while")
}

func TestOnlyRegularFilesAreOpened(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	shell(t, dir, "mkfifo fifo jit-1.dump", "mkfifo")
	s := newStore(t, Options{})
	for _, path := range []string{filepath.Join(dir, "fifo"), dir, os.DevNull} {
		expectProblem(t, s.Binary(Ref{Path: path}), "not a regular file")
	}
	s.Binary(Ref{Path: filepath.Join(dir, "jit-1.dump"), PID: -7})
	expectName(t, s.Binary(Ref{Kind: JIT, PID: -7}), 1, "")
	if got := under("/root", "../../etc/passwd"); got != filepath.FromSlash("/root/etc/passwd") {
		t.Errorf("a path left its root: %s", got)
	}
}

func TestFileThatShrinks(t *testing.T) {
	t.Parallel()
	dir, offset := versions(t, "")
	b := newStore(t, Options{}).Binary(refTo(t, filepath.Join(dir, "old")))
	b.Object()
	if err := os.Truncate(b.Path(), 100); err != nil {
		t.Fatal(err)
	}
	expectName(t, b, offset, "")
}

func TestDebuginfod(t *testing.T) {
	dir, offset := versions(t, "")
	stripped := refTo(t, filepath.Join(dir, "old.stripped"))
	var requests atomic.Int32
	serve := func(t *testing.T, handler http.HandlerFunc) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			handler(w, r)
		}))
		t.Cleanup(server.Close)
		requests.Store(0)
		t.Setenv("DEBUGINFOD_URLS", server.URL+"/")
		t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
		t.Setenv("DEBUGINFOD_TIMEOUT", "300")
	}
	files := func(debug string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			name := map[string]string{"/debuginfo": debug, "/executable": "old.stripped"}[strings.TrimPrefix(r.URL.Path, "/buildid/"+hexID(stripped.BuildID))]
			http.ServeFile(w, r, filepath.Join(dir, name))
		}
	}
	twice := func(t *testing.T, ref Ref, want string, wantRequests int32) {
		for range 2 {
			expectName(t, newStore(t, Options{}).Binary(ref), offset, want)
		}
		if got := requests.Load(); got != wantRequests {
			t.Errorf("%d requests, want %d", got, wantRequests)
		}
	}
	t.Run("debug file", func(t *testing.T) {
		serve(t, files("old.dbg"))
		twice(t, stripped, "old_name", 1)
	})
	t.Run("binary too", func(t *testing.T) {
		serve(t, files("old.dbg"))
		twice(t, Ref{Path: "/gone", BuildID: stripped.BuildID}, "old_name", 2)
	})
	t.Run("wrong file", func(t *testing.T) {
		serve(t, files("new"))
		twice(t, stripped, "", 1)
	})
	t.Run("too large", func(t *testing.T) {
		serve(t, files("old.dbg"))
		t.Setenv("DEBUGINFOD_MAXSIZE", "100")
		twice(t, stripped, "", 1)
	})
	t.Run("stalled", func(t *testing.T) {
		serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		s := newStore(t, Options{})
		s.debuginfod.stall = 50 * time.Millisecond
		expectProblem(t, s.Binary(stripped), "took too long")
		expectName(t, s.Binary(Ref{Path: "/gone", BuildID: "another"}), offset, "")
		if requests.Load() > 1 {
			t.Error("a server that stalled was asked again")
		}
	})
}

func TestSharedFilesAreStillCheckedForEachRecording(t *testing.T) {
	t.Parallel()
	dir, offset := versions(t, "")
	path, options := filepath.Join(dir, "old"), Options{Sharing: new(Sharing)}
	defer options.Sharing.Close()
	right, wrong := Ref{Path: path, BuildID: buildID(t, path)}, Ref{Path: path, BuildID: buildID(t, filepath.Join(dir, "new"))}
	var objects []*objfile.File
	for range 2 {
		s := NewStore(options)
		expectName(t, s.Binary(wrong), offset, "")
		expectName(t, s.Binary(right), offset, "old_name")
		object, _ := s.Binary(right).Object()
		objects = append(objects, object)
		s.Close()
	}
	if objects[0] != objects[1] {
		t.Error("the file was read twice")
	}
}

func TestABinaryThatShrinksWhileItIsRead(t *testing.T) {
	t.Parallel()
	dir, offset := versions(t, "")
	original := filepath.Join(dir, "old")
	for size := int64(0); size < int64(len(read(t, original))); size += 499 {
		path := copyFile(t, original, filepath.Join(dir, "shrinking"))
		b := newStore(t, Options{}).Binary(Ref{Path: path, BuildID: buildID(t, original)})
		b.Object()
		if err := os.Truncate(path, size); err != nil {
			t.Fatal(err)
		}
		if frames := b.Lookup(offset).Frames; len(frames) > 0 && frames[0].Name != "old_name" {
			t.Errorf("cut to %d bytes, it gives %v", size, frames)
		}
	}
}
