// Demo is the workload of "make demo". It reads one file in three ways, so
// that a profile of its large reads and one of its CPU time tell different
// stories.
package main

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"io"
	"log"
	"os"
)

func main() {
	path, err := os.Executable()
	if err != nil {
		log.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		log.Fatal(err)
	}
	for range 5 {
		checksum(file)
		compress(file)
		countLines(file)
	}
}

// checksum makes many large reads and little work.
func checksum(file *os.File) {
	copyInPieces(sha256.New(), file, 8<<10)
}

// compress makes few large reads and most of the work.
func compress(file *os.File) {
	copyInPieces(gzip.NewWriter(io.Discard), file, 64<<10)
}

// countLines makes by far the most reads, all of them small.
func countLines(file *os.File) {
	copyInPieces(new(lineCounter), file, 256)
}

type lineCounter int

func (n *lineCounter) Write(piece []byte) (int, error) {
	*n += lineCounter(bytes.Count(piece, []byte("\n")))
	return len(piece), nil
}

func copyInPieces(to io.Writer, file *os.File, size int) {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		log.Fatal(err)
	}
	// Hiding the file's own WriteTo makes the copy use this buffer.
	if _, err := io.CopyBuffer(to, struct{ io.Reader }{file}, make([]byte, size)); err != nil {
		log.Fatal(err)
	}
}
