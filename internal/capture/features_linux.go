package capture

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gperf/format"
	"gperf/internal/event"
	"gperf/internal/text"
	"gperf/internal/tracefs"
)

// Features returns what a recording of this session says about itself: the
// machine, the tracepoints' formats, the kernel's build IDs and the BPF
// programs seen so far. The caller may change the result's own fields.
func (s *Session) Features() *format.Features {
	features := s.features
	features.BuildIDs = slices.Clip(features.BuildIDs)
	features.BPFPrograms, features.BTFs = s.programs.list()
	return &features
}

func (s *Session) describeMachine() error {
	var names unix.Utsname
	var resolution unix.Timespec
	if err := cmp.Or(unix.Uname(&names), unix.ClockGetres(s.Clock, &resolution)); err != nil {
		return err
	}
	s.features = format.Features{
		Hostname:        unix.ByteSliceToString(names.Nodename[:]),
		OSRelease:       unix.ByteSliceToString(names.Release[:]),
		Arch:            unix.ByteSliceToString(names.Machine[:]),
		Version:         "gperf",
		CPUsOnline:      uint32(len(s.online)),
		CPUsAvailable:   uint32(presentCPUs(s.online)),
		CPUDesc:         processorName(),
		TotalMemoryKB:   totalMemory() >> 10,
		Cmdline:         os.Args,
		PMUs:            event.Host().PMUTypes(),
		ClockResolution: uint64(resolution.Nano()),
		Clock:           format.ClockData{ClockID: s.Clock, WallNS: uint64(time.Now().UnixNano()), ClockNS: s.Now()},
	}
	for _, e := range s.Events {
		s.features.BranchStack = s.features.BranchStack || e.BranchType != 0 && e.CallGraph.Mode != event.StacksLBR
		if e.leader == nil {
			continue
		}
		if e.Index == e.leader.Index+1 {
			s.features.Groups = append(s.features.Groups, format.Group{Name: cmp.Or(e.Spec.Group.Name, "{anon_group}"), Leader: uint32(e.leader.Index), Members: 1})
		}
		s.features.Groups[len(s.features.Groups)-1].Members++
	}
	return s.describeTracepoints()
}

func totalMemory() uint64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // it has no way to fail
	return info.Totalram * uint64(info.Unit)
}

// presentCPUs returns one more than the highest CPU number.
func presentCPUs(online []int) int {
	list, _ := os.ReadFile("/sys/devices/system/cpu/present")
	present, _ := text.ParseNumbers(string(list))
	return slices.Max(slices.Concat(present, online)) + 1
}

func processorName() string {
	// The first processor's part is enough, and each further one costs time.
	file, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return ""
	}
	defer file.Close()
	start := make([]byte, 512)
	n, _ := file.Read(start)
	_, rest, _ := strings.Cut(string(start[:n]), "model name\t: ")
	name, _, _ := strings.Cut(rest, "\n")
	return name
}

func (s *Session) describeTracepoints() error {
	data := &format.TracingData{LongSize: 8, PageSize: uint32(os.Getpagesize())}
	seen := map[uint64]bool{}
	for _, e := range s.Events {
		tracepoint := e.Tracepoint
		if tracepoint == nil || seen[tracepoint.ID] {
			continue
		}
		seen[tracepoint.ID] = true
		if tracepoint.System == "ftrace" {
			data.Ftrace = append(data.Ftrace, []byte(tracepoint.Format))
			continue
		}
		i := slices.IndexFunc(data.Systems, func(system format.TraceSystem) bool { return system.Name == tracepoint.System })
		if i < 0 {
			i, data.Systems = len(data.Systems), append(data.Systems, format.TraceSystem{Name: tracepoint.System})
		}
		data.Systems[i].Formats = append(data.Systems[i].Formats, []byte(tracepoint.Format))
	}
	if len(seen) == 0 {
		return nil
	}
	dir, err := tracefs.Open()
	if err != nil {
		return err
	}
	headers, err := dir.Headers()
	if err != nil {
		return err
	}
	data.HeaderPage, data.HeaderEvent, data.PrintkFormats = []byte(headers.Page), []byte(headers.Event), []byte(headers.PrintkFormats)
	s.features.TracingData = data
	s.misses = kprobeMisses{dir, dir.KprobeMisses()}
	return nil
}
