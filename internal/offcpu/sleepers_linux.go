package offcpu

import (
	"fmt"
	"math/bits"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"gperf/format"
	"gperf/internal/capture"
	"gperf/internal/syscalls"
)

// asleepAtStart is the period of a sample that findSleepers made. The
// kernel's have 1.
const asleepAtStart = 0

// findSleepers makes a sample for each thread that was already blocked, whose
// switch came before the run. A hung thread would otherwise not show at all.
func (s *Source) findSleepers() {
	s.started.Store(s.session.Now())
	// Wake-ups outside the cgroups would go unseen.
	if len(s.session.Target.Cgroups) > 0 {
		return
	}
	stack := make([]byte, s.event.StackUser)
	for _, thread := range s.session.RunningThreads() {
		if thread.PID == os.Getpid() || thread.PID == s.session.Workload {
			continue
		}
		if sample, ok := s.sampleSleeper(thread, stack); ok {
			s.mu.Lock()
			sample.Time = s.session.Now()
			s.sleepers, _ = s.session.Layout.AppendSample(s.sleepers, sample)
			s.mu.Unlock()
		}
	}
}

func (s *Source) drainSleepers(dst []byte) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	dst = append(dst, s.sleepers...)
	s.sleepers = nil
	return dst
}

// sampleSleeper reads a blocked thread without disturbing it. The kernel
// shows only its stack pointer and program counter, so the stack is cut short
// at a frame that needs another register.
func (s *Source) sampleSleeper(thread capture.Thread, stack []byte) (*format.Sample, bool) {
	state, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/syscall", thread.PID, thread.TID))
	blocked, ok := syscalls.ParseBlocked(string(state))
	if !ok {
		return nil, false
	}
	sp, pc := blocked.SP, blocked.PC
	sample := &format.Sample{
		Origin: format.Origin{Event: &s.event.Event.Event, PID: int32(thread.PID), TID: int32(thread.TID), ID: s.event.Descriptors[0].ID},
		Misc:   format.ModeUser, IP: pc, Period: asleepAtStart,
	}
	if len(stack) == 0 {
		sample.Callchain = []uint64{format.ContextUser, pc, format.ChainTruncated}
		return sample, true
	}
	spBit := map[string]int{"amd64": 7, "arm64": 31}[runtime.GOARCH] // the program counter's is next
	mask := s.event.RegsUser
	sample.RegsUser = format.Regs{ABI: format.Regs64, Values: make([]uint64, bits.OnesCount64(mask))}
	copy(sample.RegsUser.Values[bits.OnesCount64(mask&(1<<spBit-1)):], []uint64{sp, pc})

	local := []unix.Iovec{{Base: &stack[0]}}
	local[0].SetLen(len(stack))
	n, _ := unix.ProcessVMReadv(thread.TID, local, []unix.RemoteIovec{{Base: uintptr(sp), Len: len(stack)}}, 0)
	sample.Stack = stack[:max(n, 0)]
	return sample, true
}
