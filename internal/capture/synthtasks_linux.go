package capture

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gperf/format"
)

// synthesizeTasks appends the threads and mappings of the target's processes.
func (s *Session) synthesizeTasks(dst []byte) []byte {
	pids := slices.Clone(s.PIDs)
	for _, thread := range s.Threads {
		pids = append(pids, thread.PID)
	}
	if s.Target.SystemWide() {
		pids = listIDs("/proc")
	}
	slices.Sort(pids)
	for _, pid := range slices.Compact(pids) {
		dst = s.synthesizeProcess(dst, pid)
	}
	if s.workload != nil && !s.Target.Attached() && !s.Target.SystemWide() {
		// Sampling starts within exec, just before the kernel renames the task.
		name := filepath.Base(s.workload.name)
		dst = s.Layout.Append(dst, &format.Comm{PID: int32(s.Workload), TID: int32(s.Workload), Name: name[:min(len(name), 15)]}, 0, format.Origin{})
	}
	return dst
}

func (s *Session) synthesizeProcess(dst []byte, pid int) []byte {
	status, err := readStatus(pid)
	if err != nil {
		return dst
	}
	var maps []byte
	for _, thread := range threadsOf([]int{pid}) {
		dir := fmt.Sprintf("/proc/%d/task/%d/", pid, thread.TID)
		name, err := os.ReadFile(dir + "comm")
		if err != nil {
			continue
		}
		fork := format.Fork{PID: int32(pid), TID: int32(thread.TID), ParentPID: int32(pid), ParentTID: int32(pid)}
		if thread.TID == pid {
			fork.ParentPID, fork.ParentTID = int32(status.parent), int32(status.parent)
		}
		dst = s.Layout.Append(dst, &fork, format.MiscForkSynthesized, format.Origin{})
		dst = s.Layout.Append(dst, &format.Comm{PID: fork.PID, TID: fork.TID, Name: strings.TrimSuffix(string(name), "\n")}, 0, format.Origin{})
		if len(maps) == 0 { // a first thread that has exited shows none
			maps, _ = os.ReadFile(dir + "maps")
		}
	}
	for line := range strings.Lines(string(maps)) {
		mapping, ok := parseMapping(line)
		mapping.PID, mapping.TID = int32(pid), int32(pid)
		switch {
		case !ok:
		case mapping.Prot&unix.PROT_EXEC != 0:
			s.config.Mapped(&mapping, time.Now())
			dst = s.Layout.Append(dst, &mapping, format.ModeUser, format.Origin{})
		case s.tracker.Has(format.FlagMmapData) && mapping.Prot&unix.PROT_READ != 0:
			dst = s.Layout.Append(dst, &mapping, format.ModeUser|format.MiscMmapData, format.Origin{})
		}
	}
	return dst
}

// parseMapping reads a line of /proc/PID/maps.
func parseMapping(line string) (m format.Mmap, ok bool) {
	ok = true
	number := func(base int, end string) uint64 {
		var digits string
		digits, line, _ = strings.Cut(line, end)
		value, err := strconv.ParseUint(digits, base, 64)
		ok = ok && err == nil
		return value
	}
	line = strings.TrimSuffix(line, "\n")
	m.Start = number(16, "-")
	m.Size = number(16, " ") - m.Start
	var access string
	access, line, _ = strings.Cut(line, " ")
	m.Offset = number(16, " ")
	m.Major, m.Minor = uint32(number(16, ":")), uint32(number(16, " "))
	m.Inode = number(10, " ")
	if m.Path = strings.ReplaceAll(strings.TrimLeft(line, " "), `\012`, "\n"); m.Path == "" || strings.HasPrefix(m.Path, "[anon:") {
		m.Path, m.Offset = "//anon", m.Start // as the kernel's records have it
	}
	for i, letter := range "rwx" {
		if strings.ContainsRune(access, letter) {
			m.Prot |= 1 << i
		}
	}
	if m.Flags = unix.MAP_PRIVATE; strings.HasSuffix(access, "s") {
		m.Flags = unix.MAP_SHARED
	}
	return m, ok
}
