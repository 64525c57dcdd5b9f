package bpfevent

import (
	"os"
	"strconv"
	"strings"

	"gperf/internal/event"
	"gperf/internal/tracefs"
	"gperf/probe"
)

// plainProbe is a kprobe: or uprobe: event. With no program, it has to be one
// of tracefs's lasting probes: only those can be inherited by child tasks. In
// return, a uprobe slows no process but the target.
type plainProbe struct {
	spec  *event.Spec
	name  string
	sites []probe.Site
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
		s.probes = append(s.probes, &plainProbe{spec: spec, name: planned.String(), sites: plan.Sites[i]})
	}
	return nil
}

func (r *run) createProbes() error {
	created := map[*event.Spec]bool{}
	refusals := map[*event.Spec][]error{}
	for _, p := range r.probes {
		err := r.createProbe(p)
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

func (r *run) createProbe(p *plainProbe) error {
	tracepoint, err := r.addGuarded(p.sites)
	if err != nil {
		return err
	}
	private := tracepoint.Name
	tracepoint.System, tracepoint.Name, _ = strings.Cut(p.name, ":")
	tracepoint.Format = strings.Replace(tracepoint.Format, "name: "+private+"\n", "name: "+tracepoint.Name+"\n", 1)
	e, err := event.FromTracepoint(tracepoint, p.spec)
	if err == nil {
		r.session.Add(e)
	}
	return err
}

// openProbe creates a program's probe. A kernel return probe on a descriptor
// would miss returns as soon as a few tasks sleep in the function, so it is a
// lasting one wherever tracefs may be written.
func (r *run) openProbe(site probe.Site) (*os.File, error) {
	if site.Return && site.Path == "" {
		site.Fetches = nil // the program's wrapper fetches them
		if tracepoint, err := r.addGuarded([]probe.Site{site}); err == nil {
			return probe.OpenTracepoint(tracepoint.ID)
		}
	}
	return site.Open()
}

// addGuarded adds a lasting probe that ends with the run, in a group that no
// other run has.
func (r *run) addGuarded(sites []probe.Site) (tracepoint tracefs.Tracepoint, err error) {
	if err := sites[0].Supported(); err != nil {
		return tracepoint, err
	}
	dir, err := tracefs.Open()
	if err == nil && r.guard == nil {
		deleteAbandoned()
		r.guard, err = startGuard(newGroup())
	}
	if err != nil {
		return tracepoint, err
	}
	r.guarded++
	spec := probe.Spec{Group: r.guard.group, Name: "p" + strconv.Itoa(r.guarded), Exec: sites[0].Path}
	plan, err := probe.NewPlan(spec, sites, nil, false)
	if err == nil {
		_, err = plan.Add(r.skip)
	}
	if err != nil {
		return tracepoint, err
	}
	return dir.Tracepoint(spec.Group, spec.Name)
}
