package capture

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"gperf/format"
)

// explainOpen adds the cause and the remedy to an errno of perf_event_open.
func (s *Session) explainOpen(e *Event, tid int, err error) error {
	var advice string
	switch errno, _ := errors.AsType[unix.Errno](err); errno {
	case unix.EACCES, unix.EPERM, unix.ENOSYS:
		advice = readPrivileges().explain(errno, e, tid)
	case unix.ENOENT, unix.EOPNOTSUPP, unix.ENXIO, unix.ENODEV, unix.EINVAL:
		advice = explainUnsupported(e, tid)
	case unix.EMFILE, unix.ENFILE:
		advice = "each event needs a descriptor for every thread on every CPU; raise 'ulimit -Hn', or use -a"
	case unix.ENOSPC:
		advice = "the processor has no free breakpoint register; watch fewer addresses"
	case unix.EOVERFLOW:
		advice = "the stack depth is above kernel.perf_event_max_stack; raise that sysctl"
	case unix.EBUSY:
		advice = "another program has exclusive use of the counters"
	default:
		return fmt.Errorf("cannot open %s: %w", e.Name, err)
	}
	return fmt.Errorf("cannot open %s: %w; %s", e.Name, err, advice)
}

func explainUnsupported(e *Event, tid int) string {
	switch {
	case e.BranchType != 0:
		return "branch stacks and --call-graph lbr need a hardware event, on a processor that records branches"
	case e.Type == format.TypeBreakpoint:
		return "the address must be a multiple of the length, which is 1, 2, 4 or 8; x86 watches w, rw or x but not r alone"
	case e.cgroup >= 0:
		return "-G needs an event that this machine has, CONFIG_CGROUP_PERF and, on a cgroup2 hierarchy where nothing is enabled yet, " +
			"any one controller: 'echo +pids >/sys/fs/cgroup/cgroup.subtree_control'"
	case e.Precise() > 0:
		return "this machine cannot sample it that precisely, or at all; use :P for the best on offer, or cpu-clock"
	case e.leader != nil:
		return "this machine lacks it, or cannot count it in one group with " + e.leader.Name
	case e.CPUs != nil && e.Core == "" && tid != everyTask:
		return "it belongs to a device and not to a task; try -a"
	}
	return "this machine cannot sample it (most virtual machines have no hardware counters); " +
		"cpu-clock always works, and 'gperf list' shows the rest"
}

// privileges is what decides whether this process may open an event.
type privileges struct {
	paranoid         int
	hasPerfEvents    bool
	perfmon, seccomp bool
}

func readPrivileges() privileges {
	var p privileges
	p.paranoid, p.hasPerfEvents = sysctl("perf_event_paranoid")
	status, _ := readStatus(os.Getpid())
	p.seccomp = status.seccomp
	var sets [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	effective := uint64(sets[1].Effective)<<32 | uint64(sets[0].Effective)
	// Capabilities within a user namespace do not count.
	ids, _ := os.ReadFile("/proc/self/uid_map")
	p.perfmon = effective&(1<<unix.CAP_PERFMON|1<<unix.CAP_SYS_ADMIN) != 0 && (len(ids) == 0 || strings.Contains(string(ids), "4294967295"))
	return p
}

func (p privileges) explain(errno unix.Errno, e *Event, tid int) string {
	allowed, what := 2, "profiling your own processes"
	switch {
	case e.Type == format.TypeTracepoint:
		allowed, what = -1, "recording tracepoints"
	case tid == everyTask:
		allowed, what = 0, "recording whole CPUs"
	case !e.Has(format.FlagExcludeKernel) && e.ModesChosen():
		allowed, what = 1, "profiling the kernel"
	}
	sysctlAdvice := fmt.Sprintf("kernel.perf_event_paranoid is %d, and %s needs %d or less, or CAP_PERFMON: "+
		"run 'sudo sysctl kernel.perf_event_paranoid=%[3]d', or run gperf under sudo", p.paranoid, what, allowed)
	target, err := readStatus(tid)
	switch {
	case !p.hasPerfEvents:
		return "this kernel or sandbox has no perf events (CONFIG_PERF_EVENTS)"
	// The sysctl refuses with EACCES, except for the raw data of tracepoints.
	case p.seccomp && errno != unix.EACCES && (p.perfmon || e.Type != format.TypeTracepoint):
		return "a seccomp filter forbids perf_event_open; allow that call in the filter " +
			"(Docker: --cap-add PERFMON; systemd: SystemCallFilter=perf_event_open), or record from outside with -p"
	case !p.perfmon && p.paranoid > allowed:
		return sysctlAdvice
	case !p.perfmon && err == nil && (target.uid != os.Getuid() || tid != os.Getpid() && errno == unix.EACCES):
		return fmt.Sprintf("process %d belongs to another user or has more privileges; that needs CAP_PERFMON or CAP_SYS_PTRACE, so run gperf under sudo", target.pid)
	case p.paranoid > 2:
		return fmt.Sprintf("kernel.perf_event_paranoid is %d, at which only CAP_SYS_ADMIN counts: run 'sudo sysctl kernel.perf_event_paranoid=2'", p.paranoid)
	}
	return "the kernel refuses this event even so: look for lockdown (/sys/kernel/security/lockdown), or an SELinux or AppArmor denial in the kernel's log"
}

func (s *Session) noteUserOnly() {
	s.notef("recorded user space only, as kernel.perf_event_paranoid is %d; for the kernel too, use sudo or set it to 1",
		readPrivileges().paranoid)
}

func explainFilter(e *Event, err error) error {
	var fields []string
	if e.Tracepoint != nil {
		for _, match := range regexp.MustCompile(`field:[^;]*?(\w+)(?:\[\w*\])?;`).FindAllStringSubmatch(e.Tracepoint.Format, -1) {
			fields = append(fields, match[1])
		}
	}
	return fmt.Errorf("the kernel refuses the filter %q on %s: %w; its fields are %s", e.Spec.Filter, e.Name, err, strings.Join(fields, ", "))
}

// notef adds a line to the summary, once.
func (s *Session) notef(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(s.notes, note) {
		s.notes = append(s.notes, note)
	}
}
