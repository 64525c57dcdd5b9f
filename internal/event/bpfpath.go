package event

import (
	"os"
	"path/filepath"
	"strings"
)

// bpfPathLength returns the length of the BPF file's path that text starts
// with, or 0. Paths may hold any of the grammar's punctuation, so a file that
// exists wins. Otherwise it takes what can only be meant as a path, and leaves
// it to the loader to say what is wrong with it.
func bpfPathLength(text string) int {
	explicit := strings.HasPrefix(text, "/") || strings.HasPrefix(text, "./") || strings.HasPrefix(text, "../")
	guess := 0
	for end := 1; end <= len(text); end++ {
		if end < len(text) && strings.IndexByte(",/}:", text[end]) < 0 {
			continue
		}
		path := strings.TrimRight(text[:end], " \t\r\n")
		extension := filepath.Ext(path)
		named := extension == ".o" || extension == ".c" || extension == ".bpf"
		if (named || explicit) && isFile(path) {
			return len(path)
		}
		if guess == 0 && named && !strings.ContainsAny(path, ",=") {
			guess = len(path)
		}
	}
	if guess == 0 && explicit {
		path, _, _ := strings.Cut(text, ",")
		return len(path)
	}
	return guess
}

// LeadingFile returns the path of the existing BPF file that text starts with,
// or "". It is for callers that split lists at commas themselves.
func LeadingFile(text string) string {
	if path := text[:bpfPathLength(text)]; isFile(path) {
		return path
	}
	return ""
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}
