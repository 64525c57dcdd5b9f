package probe

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Bits of the config of the kprobe and uprobe PMUs.
const (
	returnProbe    = 1
	semaphoreShift = 32
)

// Open creates the probe and returns a perf event on it, to which a BPF
// program can be attached. The probe fires for every task on every CPU, has
// no name that could collide, and ends with the file, however the process ends.
//
// A kernel return probe that is made this way follows only about ten calls at
// once, and misses the returns of any more. A lasting one follows 2048.
func (s Site) Open() (*os.File, error) {
	attr := unix.PerfEventAttr{Config: s.Semaphore << semaphoreShift}
	if s.Return {
		attr.Config |= returnProbe
	}
	var err error
	if attr.Type, err = s.pmu(); err != nil {
		return nil, &Error{Probe: s.String(), Err: err}
	}
	// The kernel takes a name and an offset, or no name and an address.
	name := s.Path
	switch {
	case s.Path != "":
		attr.Ext2 = s.FileOffset
	case !s.byAddress:
		name, attr.Ext2 = s.qualifiedName(), s.Offset
	case s.Address == 0:
		return nil, s.hiddenAddress()
	default:
		attr.Ext2 = s.Address
	}
	if name != "" {
		text := append([]byte(name), 0)
		var pinner runtime.Pinner
		defer pinner.Unpin()
		pinner.Pin(&text[0])
		attr.Ext1 = uint64(uintptr(unsafe.Pointer(&text[0])))
	}
	event, err := openEvent(attr)
	if err != nil {
		return nil, &Error{Probe: s.String(), Err: err}
	}
	return event, nil
}

// OpenTracepoint is like [Site.Open] for a tracepoint or a lasting probe, by
// its ID in tracefs. Its error is the bare errno.
func OpenTracepoint(id uint64) (*os.File, error) {
	return openEvent(unix.PerfEventAttr{Type: unix.PERF_TYPE_TRACEPOINT, Config: id})
}

// openEvent opens an event that records nothing. A program that is attached to
// it runs for every hit on every CPU all the same.
func openEvent(attr unix.PerfEventAttr) (*os.File, error) {
	attr.Size, attr.Sample, attr.Bits = uint32(unsafe.Sizeof(attr)), 1, unix.PerfBitDisabled
	fd, err := unix.PerfEventOpen(&attr, -1, 0, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "perf event"), nil
}

func (s Site) pmu() (uint32, error) {
	name, absent := s.kind()
	text, err := os.ReadFile("/sys/bus/event_source/devices/" + name + "/type")
	if errors.Is(err, fs.ErrNotExist) {
		return 0, absent
	}
	if err != nil {
		return 0, err
	}
	number, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 32)
	return uint32(number), err
}

// Supported returns ErrNoKprobes or ErrNoUprobes, in an [*Error], if the
// kernel lacks the site's kind of probe.
func (s Site) Supported() error {
	if _, err := s.pmu(); err != nil {
		return &Error{Probe: s.String(), Err: err}
	}
	return nil
}
