package trace

import (
	"fmt"
	"os"
	"runtime"
	"strings"

	"gperf/format"
	"gperf/internal/capture"
	"gperf/internal/syscalls"
)

// announceBlocked returns an unfinished call for each attached thread that is
// already waiting in one. Without it, a trace of a hung process would be empty.
func (s *source) announceBlocked(session *capture.Session) (records []byte) {
	if !session.Target.Attached() || !s.config.announces() {
		return nil
	}
	table := s.options.Choice.tables.Of(s.programs.native)
	for _, thread := range session.RunningThreads() {
		dir := fmt.Sprintf("/proc/%d/task/%d/", thread.PID, thread.TID)
		state, _ := os.ReadFile(dir + "syscall")
		call, ok := syscalls.ParseBlocked(string(state))
		if !ok || call.Number < 0 || !s.config.Calls.Has(table.Syscall(uint32(call.Number))) ||
			s.tasks.Excluded(int32(thread.PID), int32(thread.TID)) || !isNativeCall(dir, call.PC) {
			continue
		}
		comm, _ := os.ReadFile(dir + "comm")
		origin := format.Origin{
			Event: &s.rich.Event.Event, ID: s.rich.Descriptors[0].ID, PID: int32(thread.PID), TID: int32(thread.TID), Time: session.Now(),
		}
		raw := call.Record(table, strings.TrimSuffix(string(comm), "\n"), func(fd int32) string {
			path, _ := os.Readlink(fmt.Sprint(dir, "fd/", fd))
			return path
		})
		records, _ = session.Layout.AppendSample(records, &format.Sample{Origin: origin, Misc: format.ModeUser, IP: call.PC, Raw: raw})
	}
	return records
}

// isNativeCall reports whether the instruction before pc enters the 64-bit
// ABI, which /proc does not say.
func isNativeCall(dir string, pc uint64) bool {
	want := map[string]string{"amd64": "\x0f\x05", "arm64": "\x01\x00\x00\xd4"}[runtime.GOARCH] // syscall; svc #0
	memory, err := os.Open(dir + "mem")
	if err != nil {
		return false
	}
	defer memory.Close()
	got := make([]byte, len(want))
	_, err = memory.ReadAt(got, int64(pc)-int64(len(want)))
	return err == nil && string(got) == want
}
