// Package guestwire defines the gob messages between a test and the init
// process of its guest. Init sends one empty Reply when it is ready, then one
// for each Request.
package guestwire

import "time"

// Op selects what a Request does.
type Op int

const (
	// Write stores Data as the executable file Path, with its parent folders.
	Write Op = iota
	// Read returns the file Path as Stdout.
	Read
	// Run runs Data as a shell script in WorkDir for at most Limit.
	Run
	// Reset ends every process, empties WorkDir and restores perf's sysctls.
	Reset
)

// WorkDir is where scripts start and relative paths point.
const WorkDir = "/work"

// Request is one thing for the guest to do.
type Request struct {
	Op    Op
	Path  string
	Data  []byte
	Limit time.Duration
}

// Reply is a Request's outcome. With an Error, the output is what there was.
type Reply struct {
	Stdout, Stderr []byte
	Status         int
	Error          string
}
