package outfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestOutputIsReplacedOnlyOnSuccess(t *testing.T) {
	dir := t.TempDir()
	out := File{Path: filepath.Join(dir, "out")}
	failure := errors.New("half-way")
	for _, step := range []struct {
		text string
		err  error
	}{{"good", nil}, {"bad", failure}} {
		err := out.Write(func(w io.Writer) error {
			_, _ = io.WriteString(w, step.text)
			return step.err
		})
		got, _ := os.ReadFile(out.Path)
		left, _ := os.ReadDir(dir)
		if !errors.Is(err, step.err) || string(got) != "good" || len(left) != 1 {
			t.Errorf("after writing %q: %v, content %q, files %v", step.text, err, got, left)
		}
	}
}

func TestPartsOfADirectoryRecordingAreNotOverwritten(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "data"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for name, refused := range map[string]bool{"data": true, "data.12": true, "out.svg": false} {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		link := filepath.Join(t.TempDir(), "link")
		if err := os.Symlink(path, link); err != nil {
			t.Fatal(err)
		}
		for _, out := range []File{{path, []string{dir}}, {link, []string{dir}}, {path, []string{filepath.Join(dir, "data")}}} {
			if err := out.Check(); (err != nil) != refused {
				t.Errorf("%v: %v", out, err)
			}
		}
	}
}
