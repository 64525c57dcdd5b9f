package taskset

import (
	"os"
	"slices"
	"strconv"
	"strings"
)

// ExcludeCarriers filters out whatever carries the bytes written to output:
// the readers of a pipe or file, the peer of a socket, the owner of a terminal
// (an emulator, tmux or sshd), and in turn whatever carries their output.
// Tracing them would make output that makes more output. Call it again to
// catch carriers that have appeared since.
func (s *Set) ExcludeCarriers(output *os.File) error {
	link, err := os.Readlink("/proc/self")
	if err != nil {
		return err
	}
	self, err := strconv.Atoi(link)
	if err != nil {
		return err
	}
	search := carrierSearch{files: openFiles(), found: map[int]bool{self: false}}
	if file, ok := statOpenFile(self, strconv.Itoa(int(output.Fd()))); ok {
		search.follow(file)
	}

	ancestors := ancestorsOf(self)
	depth := len(statusNumbers(self, "NSpid")) - 1 // /proc may belong to an outer namespace
	m := newMarks()
	for pid, isFilter := range search.found {
		ids := statusNumbers(pid, "NSpid")
		if depth < 0 || depth >= len(ids) {
			continue
		}
		m.processes[ids[depth]] = filtered
		// A stage of a pipeline may start a program for each line. The children
		// of a terminal, or of what started gperf, are the user's work instead.
		if isFilter && !slices.Contains(ancestors, pid) {
			m.processes[ids[depth]] |= filteredChildren
		}
	}
	_, err = s.mark(m)
	return err
}

type carrierSearch struct {
	files []openFile
	peers map[uint64]socketPeer // read on first use
	found map[int]bool          // by process: whether it reads a pipe
}

// follow adds the processes that receive what is written to output.
func (c *carrierSearch) follow(output openFile) {
	for _, file := range c.files {
		if _, seen := c.found[file.pid]; seen || !c.receives(file, output) {
			continue
		}
		c.found[file.pid] = output.mode&os.ModeNamedPipe != 0
		for _, next := range c.files {
			if next.pid == file.pid && c.passesOn(next, output) {
				c.follow(next)
			}
		}
	}
}

func (c *carrierSearch) receives(file, output openFile) bool {
	switch {
	case output.mode&os.ModeSocket != 0:
		return file.mode&os.ModeSocket != 0 && file.inode == c.peer(output).inode
	case output.isTerminal():
		return file.isTerminalMaster() && file.info("tty-index") == strconv.Itoa(output.terminalIndex())
	case output.mode&os.ModeNamedPipe != 0, output.mode.IsRegular():
		return file.device == output.device && file.inode == output.inode && file.isReader()
	}
	return false
}

// passesOn reports whether a process that receives source may write it to
// file. Following all of its files would hide half of the machine.
func (c *carrierSearch) passesOn(file, source openFile) bool {
	if file.fd == "1" {
		return true
	}
	if !source.isTerminal() {
		return false
	}
	if file.mode&os.ModeSocket != 0 {
		name := c.peer(file).name
		return strings.Contains(name, ".X11-unix/") || strings.Contains(name, "wayland")
	}
	return file.isTerminal() // tmux and screen write to their clients' terminals
}

func (c *carrierSearch) peer(socket openFile) socketPeer {
	if c.peers == nil {
		c.peers = socketPeers()
	}
	return c.peers[socket.inode]
}

func ancestorsOf(pid int) []int {
	var ancestors []int
	for {
		parent := statusNumbers(pid, "PPid")
		if len(parent) == 0 || parent[0] == 0 || slices.Contains(ancestors, parent[0]) {
			return ancestors
		}
		pid = parent[0]
		ancestors = append(ancestors, pid)
	}
}
