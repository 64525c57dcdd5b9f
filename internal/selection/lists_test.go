package selection

import (
	"os"
	"path/filepath"
	"testing"
)

func TestListFileAsPeopleSaveIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "größe 1,2.txt")
	if err := os.WriteFile(path, []byte("\ufeffmain\r\n\r\nmap<int, int>::find \r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	var list names
	if err := list.Set("file://" + path); err != nil || len(list) != 2 || !list.has("main") || !list.has("map<int, int>::find") {
		t.Errorf("%v, %v", list, err)
	}
}
