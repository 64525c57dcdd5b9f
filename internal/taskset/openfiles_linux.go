package taskset

import (
	"encoding/binary"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Processes come and go while /proc is read, and some are not ours to see, so
// everything here skips what it cannot read.

// openFile is one descriptor of one process.
type openFile struct {
	pid           int
	fd            string
	mode          os.FileMode
	device, inode uint64
	major, minor  uint32 // of a device file
}

func openFiles() []openFile {
	var files []openFile
	processes, _ := os.ReadDir("/proc")
	for _, process := range processes {
		pid, err := strconv.Atoi(process.Name())
		if err != nil {
			continue
		}
		fds, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		for _, fd := range fds {
			if file, ok := statOpenFile(pid, fd.Name()); ok {
				files = append(files, file)
			}
		}
	}
	return files
}

func statOpenFile(pid int, fd string) (openFile, bool) {
	// Cached attributes will do, and a dead file server cannot block the call.
	var stat unix.Statx_t
	path := fmt.Sprintf("/proc/%d/fd/%s", pid, fd)
	if unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_INO, &stat) != nil {
		return openFile{}, false
	}
	mode, ok := map[uint16]os.FileMode{
		unix.S_IFREG: 0, unix.S_IFIFO: os.ModeNamedPipe, unix.S_IFSOCK: os.ModeSocket, unix.S_IFCHR: os.ModeDevice,
	}[stat.Mode&unix.S_IFMT]
	return openFile{
		pid: pid, fd: fd, mode: mode,
		device: unix.Mkdev(stat.Dev_major, stat.Dev_minor), inode: stat.Ino,
		major: stat.Rdev_major, minor: stat.Rdev_minor,
	}, ok
}

// The device numbers of /dev/pts/N and /dev/ptmx.
const (
	terminalMajor            = 136
	masterMajor, masterMinor = 5, 2
)

func (f openFile) isTerminal() bool       { return f.major == terminalMajor }
func (f openFile) terminalIndex() int     { return int(f.minor) }
func (f openFile) isTerminalMaster() bool { return f.major == masterMajor && f.minor == masterMinor }

// isReader leaves out a file that is open both ways: that is another writer,
// such as the workload, which shares gperf's output.
func (f openFile) isReader() bool {
	flags, err := strconv.ParseUint(f.info("flags"), 8, 64)
	return err == nil && flags&unix.O_ACCMODE == unix.O_RDONLY
}

func (f openFile) info(key string) string {
	return procValue(fmt.Sprintf("/proc/%d/fdinfo/%s", f.pid, f.fd), key)
}

func statusNumbers(pid int, key string) []int {
	var numbers []int
	for field := range strings.FieldsSeq(procValue(fmt.Sprintf("/proc/%d/status", pid), key)) {
		if number, err := strconv.Atoi(field); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// procValue returns the value of a "key: value" line.
func procValue(path, key string) string {
	content, _ := os.ReadFile(path)
	for line := range strings.Lines(string(content)) {
		if value, ok := strings.CutPrefix(line, key+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// socketPeer is the other end of a connected Unix socket.
type socketPeer struct {
	inode uint64
	name  string
}

// socketPeers asks sock_diag for the peer of every Unix socket, by inode.
func socketPeers() map[uint64]socketPeer {
	const (
		showName, showPeer = 1, 4
		attrName, attrPeer = 0, 2
		replySize          = 16 // struct unix_diag_msg, whose inode is at 4
	)
	request := struct {
		unix.NlMsghdr
		Family              uint8
		_                   [3]byte
		States, Inode, Show uint32
		Cookie              [2]uint32
	}{Family: unix.AF_UNIX, States: ^uint32(0), Show: showName | showPeer}
	request.NlMsghdr = unix.NlMsghdr{
		Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP,
	}
	packet, _ := binary.Append(nil, binary.NativeEndian, request)

	peers, names := map[uint64]socketPeer{}, map[uint64]string{}
	for _, reply := range dumpSockets(packet) {
		inode := uint64(binary.NativeEndian.Uint32(reply[4:]))
		for attrs := reply[replySize:]; len(attrs) >= unix.SizeofRtAttr; {
			size := int(binary.NativeEndian.Uint16(attrs))
			switch value := attrs[unix.SizeofRtAttr:size]; binary.NativeEndian.Uint16(attrs[2:]) {
			case attrName:
				names[inode] = string(value)
			case attrPeer:
				peers[inode] = socketPeer{inode: uint64(binary.NativeEndian.Uint32(value))}
			}
			attrs = attrs[min((size+3)&^3, len(attrs)):]
		}
	}
	for inode, peer := range peers {
		peers[inode] = socketPeer{peer.inode, names[peer.inode]}
	}
	return peers
}

// dumpSockets sends the kernel a sock_diag request and returns its replies.
func dumpSockets(request []byte) (replies [][]byte) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil
	}
	socket := os.NewFile(uintptr(fd), "sock_diag")
	defer socket.Close()
	if _, err := socket.Write(request); err != nil {
		return nil
	}
	for {
		buffer := make([]byte, 32<<10)
		n, err := socket.Read(buffer)
		if err != nil {
			return replies
		}
		messages, _ := syscall.ParseNetlinkMessage(buffer[:n])
		for _, message := range messages {
			if message.Header.Type != unix.SOCK_DIAG_BY_FAMILY {
				return replies
			}
			replies = append(replies, message.Data)
		}
	}
}
