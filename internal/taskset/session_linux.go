package taskset

import (
	"errors"

	"gperf/internal/capture"
)

// OpenTarget is Open for the target of a session, from an extension's Prepare.
// spec adds what the target does not say: NoInherit, Types, and with Visible,
// that a system-wide target ends at gperf's pid namespace.
func OpenTarget(session *capture.Session, spec Spec) (*Set, error) {
	target := session.Target
	spec.All, spec.Visible = target.SystemWide() && !spec.Visible, target.SystemWide() && spec.Visible
	spec.PIDs, spec.TIDs = session.PIDs, target.TIDs
	if target.CPUs != "" {
		spec.CPUs = session.CPUs
	}
	for _, name := range target.Cgroups {
		dir, err := capture.CgroupDir(name)
		if err != nil {
			return nil, err
		}
		spec.Cgroups = append(spec.Cgroups, dir)
	}
	set, err := Open(spec)
	if err != nil || session.Workload == 0 || target.Attached() {
		return set, err
	}
	if err := set.AddWorkload(session.Workload); err != nil {
		return nil, errors.Join(err, set.Close())
	}
	return set, nil
}
