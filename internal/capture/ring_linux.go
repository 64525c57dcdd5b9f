package capture

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"gperf/format"
	"gperf/internal/event"
)

var errNoRoom = errors.New("no locked memory is left for the rings")

// ring is one of the kernel's buffers. It belongs to an idle event on gperf
// itself, so that it outlives any task of the target.
type ring struct {
	fd, cpu int
	mapping []byte
	control *unix.PerfEventMmapPage
	data    []byte
	// tail is how far reading has got, and head how far it goes this round.
	tail, head uint64
	// wrapped holds a record that the end of data cuts in two.
	wrapped []byte

	// renewed is set once a writer has a new ID; see renew.
	renewed bool
	// ownLoss is set if an extension counts the losses.
	ownLoss      bool
	reportedLost uint64
	throttles    uint64
	// last spares most samples a lookup of their ID.
	last    *Descriptor
	sources map[sourceKey]source
}

func (s *Session) newRing(cpu, size int, wakeAtOnce bool) (*ring, error) {
	attr := dummy(format.Attr{Flags: format.FlagWatermark | format.FlagUseClockID, ClockID: s.Clock, Wakeup: uint32(min(size/4, 2<<20))})
	if wakeAtOnce {
		attr.Wakeup = 1
	}
	fd, err := event.Open(&attr, os.Getpid(), cpu, -1, 0)
	if errors.Is(err, unix.EINVAL) && s.config.Clock != nil {
		return nil, fmt.Errorf("the kernel cannot stamp events with clock %d; try -k monotonic", s.Clock)
	}
	if err != nil {
		tid := os.Getpid()
		if s.Events[0].CPUWide {
			tid = everyTask
		}
		return nil, s.explainOpen(s.Events[0], tid, err)
	}
	page := os.Getpagesize()
	mapping, err := unix.Mmap(fd, 0, page+size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		unix.Close(fd)
		if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOMEM) {
			return nil, errNoRoom
		}
		return nil, fmt.Errorf("cannot map a ring: %w", err)
	}
	return &ring{fd: fd, cpu: cpu, mapping: mapping, control: (*unix.PerfEventMmapPage)(unsafe.Pointer(&mapping[0])), data: mapping[page:]}, nil
}

func (r *ring) close() {
	_ = unix.Munmap(r.mapping)
	unix.Close(r.fd)
}

// begin fixes the end of this round, so that a busy ring cannot hold it open.
func (r *ring) begin() { r.head = atomic.LoadUint64(&r.control.Data_head) }

// next returns the next record with its header, or nil at the round's end. It
// stays valid until release or the next call.
func (r *ring) next() []byte {
	if r.tail >= r.head {
		return nil
	}
	// Records are 8-byte aligned, so the header itself never wraps.
	rest := r.data[r.tail&uint64(len(r.data)-1):]
	size := int(binary.NativeEndian.Uint16(rest[6:]))
	if size < format.HeaderSize || size%8 != 0 || uint64(size) > r.head-r.tail {
		r.tail = r.head // some kernels overflow the size of a huge sample
		return nil
	}
	r.tail += uint64(size)
	if size <= len(rest) {
		return rest[:size]
	}
	r.wrapped = append(append(r.wrapped[:0], rest...), r.data[:size-len(rest)]...)
	return r.wrapped
}

// release gives the kernel back the room of the records read so far.
func (r *ring) release() { atomic.StoreUint64(&r.control.Data_tail, r.tail) }
