package capture

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"gperf/internal/text"
)

// Target says whose events to capture. A Command alone is the target, with
// its descendants; beside any other field it only sets how long the run lasts.
type Target struct {
	Command    []string
	PIDs, TIDs []int
	// User selects the processes that a user, by name or number, runs now.
	User    string
	AllCPUs bool
	// CPUs is a list such as "0,2-5". It narrows PIDs, TIDs and User; without
	// them it selects every task on those CPUs.
	CPUs string
	// Cgroups is one cgroup for all events, or one for each event in order.
	Cgroups []string
}

// AddFlags registers -p, -t, -u, -a, -C and -G.
func (t *Target) AddFlags(flags *pflag.FlagSet) {
	flags.FuncP("pid", "p", "attach to these running `PID`s, with all their threads", AppendIDs(&t.PIDs))
	flags.FuncP("tid", "t", "attach to these running `TID`s", AppendIDs(&t.TIDs))
	flags.StringVarP(&t.User, "uid", "u", "", "attach to the running processes of this `USER`")
	flags.BoolVarP(&t.AllCPUs, "all-cpus", "a", false, "cover every task on every CPU")
	flags.StringVarP(&t.CPUs, "cpu", "C", "", "cover only these `CPUS`, such as 0,2-5")
	flags.StringSliceVarP(&t.Cgroups, "cgroup", "G", nil, "cover only this `CGROUP`; a list gives one for each event")
}

// AppendIDs returns the setter of a flag that lists processes or threads.
func AppendIDs(ids *[]int) func(string) error {
	return func(list string) error {
		more, err := text.ParseNumbers(list)
		*ids = append(*ids, more...)
		return err
	}
}

// Check finds the mistakes that are errors of usage.
func (t *Target) Check() error {
	switch {
	case len(t.Command) == 0 && !t.Attached() && !t.SystemWide():
		return errors.New("no target: give a command to run, -p PID for a running process, or -a for the whole system")
	case t.Attached() && (t.AllCPUs || len(t.Cgroups) > 0):
		return errors.New("-p, -t and -u select tasks, while -a and -G select CPUs: give one kind")
	case slices.ContainsFunc(slices.Concat(t.PIDs, t.TIDs), func(id int) bool { return id <= 0 || id > 1<<22 }):
		return errors.New("-p and -t take the ids of running tasks, from 1 to 4194304")
	case t.Attached() && len(t.Command) > 0 && strings.Trim(t.Command[0], "0123456789") == "":
		return fmt.Errorf(`%s would be the command to run; join ids with commas, or quote them as in -p "$(pidof NAME)"`, t.Command[0])
	case t.CPUs != "":
		if _, err := text.ParseNumbers(t.CPUs); err != nil {
			return fmt.Errorf("-C: %w", err)
		}
	}
	return nil
}

// Attached reports whether the target is tasks that already run.
func (t *Target) Attached() bool { return len(t.PIDs)+len(t.TIDs) > 0 || t.User != "" }

// SystemWide reports whether the target is CPUs and not tasks.
func (t *Target) SystemWide() bool {
	return !t.Attached() && (t.AllCPUs || t.CPUs != "" || len(t.Cgroups) > 0)
}

// Thread identifies a task in gperf's pid namespace.
type Thread struct{ PID, TID int }

// processes returns the processes that PIDs and User select, each once. A
// thread's id stands for its process, as /proc has it.
func (t *Target) processes() ([]int, error) {
	var pids []int
	for _, id := range t.PIDs {
		status, err := readStatus(id)
		if err != nil {
			return nil, fmt.Errorf("there is no process %d", id)
		}
		pids = append(pids, status.pid)
	}
	if t.User != "" {
		uid, err := lookUpUser(t.User)
		if err != nil {
			return nil, err
		}
		for _, pid := range listIDs("/proc") {
			if status, err := readStatus(pid); err == nil && status.uid == uid && pid != os.Getpid() {
				pids = append(pids, pid)
			}
		}
	}
	slices.Sort(pids)
	return slices.Compact(pids), nil
}

func lookUpUser(name string) (int, error) {
	if uid, err := strconv.Atoi(name); err == nil {
		return uid, nil
	}
	account, err := user.Lookup(name)
	if err != nil {
		return 0, fmt.Errorf("/etc/passwd has no user %q; -u also takes a number", name)
	}
	return strconv.Atoi(account.Uid)
}

// threadsOf lists the threads that the processes have now.
func threadsOf(pids []int) []Thread {
	var threads []Thread
	for _, pid := range pids {
		for _, tid := range listIDs(fmt.Sprintf("/proc/%d/task", pid)) {
			threads = append(threads, Thread{pid, tid})
		}
	}
	return threads
}

// listIDs returns the numeric entries of a folder in /proc.
func listIDs(dir string) []int {
	entries, _ := os.ReadDir(dir)
	var ids []int
	for _, entry := range entries {
		if id, err := strconv.Atoi(entry.Name()); err == nil {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

type taskStatus struct {
	pid, parent, uid int
	seccomp          bool
}

func readStatus(tid int) (taskStatus, error) {
	fields, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", tid))
	var status taskStatus
	for line := range strings.Lines(string(fields)) {
		switch key, value, _ := strings.Cut(line, ":"); key {
		case "Tgid":
			_, _ = fmt.Sscan(value, &status.pid)
		case "PPid":
			_, _ = fmt.Sscan(value, &status.parent)
		case "Uid":
			_, _ = fmt.Sscan(value, &status.uid, &status.uid) // real, then effective
		case "Seccomp":
			status.seccomp = strings.TrimSpace(value) != "0"
		}
	}
	return status, err
}

// selectCPUs returns the online CPUs, and those of them that the target covers.
func (t *Target) selectCPUs() (online, selected []int, err error) {
	list, err := os.ReadFile("/sys/devices/system/cpu/online")
	if err != nil {
		return nil, nil, fmt.Errorf("%w; gperf needs /sys to be mounted", err)
	}
	if online, err = text.ParseNumbers(string(list)); err != nil || t.CPUs == "" {
		return online, online, err
	}
	if selected, err = text.ParseNumbers(t.CPUs); err != nil {
		return nil, nil, err
	}
	for _, cpu := range selected {
		if !slices.Contains(online, cpu) {
			return nil, nil, fmt.Errorf("CPU %d is not online; this machine has %s", cpu, strings.TrimSpace(string(list)))
		}
	}
	return online, selected, nil
}

// CgroupDir returns the folder of a cgroup as -G names it: relative to the
// hierarchy that has the perf_event controller, or by its whole path.
func CgroupDir(name string) (string, error) {
	mounts, _ := os.ReadFile("/proc/self/mounts")
	var root string
	for line := range strings.Lines(string(mounts)) {
		fields := strings.Fields(line)
		if len(fields) < 4 {
			continue
		}
		// A version 1 hierarchy takes the controller away from version 2.
		if fields[2] == "cgroup" && slices.Contains(strings.Split(fields[3], ","), "perf_event") || fields[2] == "cgroup2" && root == "" {
			root = fields[1]
		}
	}
	if root == "" {
		return "", errors.New("no cgroup hierarchy with the perf_event controller is mounted; try 'mount -t cgroup2 none /sys/fs/cgroup'")
	}
	dir := filepath.Clean(name)
	if dir != root && !strings.HasPrefix(dir, root+"/") {
		dir = filepath.Join(root, name)
	}
	if err := unix.Access(filepath.Join(dir, "cgroup.procs"), unix.F_OK); err != nil {
		return "", fmt.Errorf("there is no cgroup %q under %s; /proc/PID/cgroup names a process's", name, root)
	}
	return dir, nil
}
