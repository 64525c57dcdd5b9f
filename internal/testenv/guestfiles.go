package testenv

import (
	"debug/elf"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

// libraries returns the loader and the shared libraries that a program needs,
// and nothing for any other file or for a program that the host cannot run.
func libraries(t testing.TB, program string) []string {
	t.Helper()
	file, err := elf.Open(program)
	if err != nil {
		return nil
	}
	defer file.Close()
	if file.Section(".interp") == nil || file.Machine != elf.EM_X86_64 {
		return nil
	}
	return regexp.MustCompile(`/\S+`).FindAllString(Run(t, Tool(t, "ldd"), program).OK(t).Stdout, -1)
}

// moduleFiles returns the files of kernel modules, each after those that it
// depends on. A module without a file is taken to be built in.
func (m *machine) moduleFiles(t testing.TB, names ...string) (paths []string) {
	t.Helper()
	for _, name := range names {
		path := filepath.Join(m.dir, "modules", name+".ko")
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		must(t, err)
		_, depends, _ := strings.Cut(string(data), "\x00depends=")
		depends, _, _ = strings.Cut(depends, "\x00")
		for _, needed := range append(m.moduleFiles(t, strings.Split(depends, ",")...), path) {
			if !slices.Contains(paths, needed) {
				paths = append(paths, needed)
			}
		}
	}
	return paths
}
