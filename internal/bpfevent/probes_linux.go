package bpfevent

import (
	"fmt"
	"strings"

	"gperf/internal/event"
	"gperf/internal/tracefs"
	"gperf/probe"
)

// plainProbe is a kprobe: or uprobe: event. With no program, it has to be one
// of tracefs's lasting probes: only those can be inherited by child tasks. In
// return, a uprobe slows no process but the target.
type plainProbe struct {
	spec   *event.Spec
	name   string
	parsed probe.Spec
	sites  []probe.Site
}

func (s *Sources) addProbe(spec *event.Spec, resolver *probe.Resolver) error {
	parsed, err := probe.Parse(spec.Point)
	if err != nil {
		return spec.Errorf("%w", err)
	}
	kind := "kprobe"
	if spec.Kind == event.Uprobe {
		kind, parsed.Exec = "uprobe", spec.Name
	}
	sites, err := resolver.Resolve(parsed)
	if err != nil {
		return err
	}
	// These names only go into the recording, where they may repeat.
	parsed.Group = kind
	plan, err := probe.NewPlan(parsed, sites, nil, false)
	if err != nil {
		return err
	}
	for i, planned := range plan.Events {
		s.probes = append(s.probes, &plainProbe{spec: spec, name: planned.String(), parsed: parsed, sites: plan.Sites[i]})
	}
	return nil
}

// createProbes creates the probes in a group that no other run has.
func (r *run) createProbes() (err error) {
	if len(r.probes) == 0 {
		return nil
	}
	for _, p := range r.probes {
		if err := p.sites[0].Supported(); err != nil {
			return err
		}
	}
	dir, err := tracefs.Open()
	if err != nil {
		return err
	}
	deleteAbandoned()
	group := newGroup()
	if r.guard, err = startGuard(group); err != nil {
		return err
	}
	created := map[*event.Spec]bool{}
	refusals := map[*event.Spec][]error{}
	for i, p := range r.probes {
		err := r.createProbe(dir, p, group, fmt.Sprintf("p%d", i))
		switch {
		case err == nil:
			created[p.spec] = true
		case probe.IsRefusal(err):
			refusals[p.spec] = append(refusals[p.spec], err)
		default:
			return err
		}
	}
	// A pattern may fit some functions that cannot be probed.
	for spec, errs := range refusals {
		if !created[spec] {
			return errs[0]
		}
		for _, err := range errs {
			r.skip(err)
		}
	}
	return nil
}

func (r *run) createProbe(dir tracefs.FS, p *plainProbe, group, name string) error {
	private := p.parsed
	private.Group, private.Name = group, name
	plan, err := probe.NewPlan(private, p.sites, nil, false)
	if err != nil {
		return err
	}
	if _, err := plan.Add(r.skip); err != nil {
		return err
	}
	tracepoint, err := dir.Tracepoint(group, name)
	if err != nil {
		return err
	}
	tracepoint.System, tracepoint.Name, _ = strings.Cut(p.name, ":")
	tracepoint.Format = strings.Replace(tracepoint.Format, "name: "+name+"\n", "name: "+tracepoint.Name+"\n", 1)
	e, err := event.FromTracepoint(tracepoint, p.spec)
	if err == nil {
		r.session.Add(e)
	}
	return err
}
