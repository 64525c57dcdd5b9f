package bpfloader

import (
	"errors"
	"io"
	"os"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"gperf/probe"
)

// attachment keeps a wrapper on one hook until it is closed.
type attachment struct {
	hook *hook
	link *link.RawLink
	io.Closer
}

// SetCarrier gives an event's records on one CPU to fd: a bpf-output perf
// event, open for all tasks on that CPU.
func (l *Loaded) SetCarrier(event *Event, cpu, fd int) error {
	if err := l.carriers[event].Put(uint32(cpu), uint32(fd)); err != nil {
		return l.fail(StageAttach, event.Program, err, "")
	}
	return nil
}

// SetOutput puts a perf event in one CPU's place in a perf event array.
func (l *Loaded) SetOutput(name string, cpu, fd int) error {
	if l.Map(name) == nil {
		return l.fail(StageParse, nil, ErrNoMap, "%s", name)
	}
	if err := l.Map(name).Put(uint32(cpu), uint32(fd)); err != nil {
		return l.fail(StageAttach, nil, err, "putting an event in %s[%d]", name, cpu)
	}
	return nil
}

// Attach creates the probes and starts every program but the Sampler. Sites
// that only a pattern or inlining brought in, and that the kernel refuses, go
// to skipped. On failure nothing stays attached.
func (l *Loaded) Attach(skipped func(error)) error {
	refusals := map[*Program][]error{}
	for _, h := range l.hooks {
		var err error
		if len(h.sites) == 0 {
			err = l.attach(h)
		}
		for _, site := range h.sites {
			if err = l.attachProbe(h, site); site.Optional && probe.IsRefusal(err) {
				refusals[h.program], err = append(refusals[h.program], err), nil
			} else if err != nil {
				break
			}
		}
		if err != nil {
			return errors.Join(err, l.Detach())
		}
	}
	for _, program := range l.Programs {
		attached := false
		for _, a := range l.attachments {
			attached = attached || a.hook.program == program
		}
		for _, refusal := range refusals[program] {
			if !attached {
				return errors.Join(l.fail(StageProbe, program, refusal, ""), l.Detach())
			}
			skipped(refusal)
		}
	}
	return nil
}

func (l *Loaded) attach(h *hook) error {
	var attached link.Link
	var err error
	switch h.program.Kind {
	case Tracepoint:
		event, err := probe.OpenTracepoint(uint64(h.event.ID))
		if errors.Is(err, unix.EACCES) { // from here on it would mean something else
			err = unix.EPERM
		}
		if err != nil {
			return l.fail(StageAttach, h.program, err, "")
		}
		return l.attachTo(h, event)
	case RawTracepoint:
		attached, err = link.AttachRawTracepoint(link.RawTracepointOptions{Name: h.program.Target, Program: h.wrapper})
	default:
		attached, err = link.AttachTracing(link.TracingOptions{Program: h.wrapper})
	}
	if err != nil {
		return l.fail(StageAttach, h.program, err, "")
	}
	l.attachments = append(l.attachments, attachment{hook: h, Closer: attached})
	return nil
}

func (l *Loaded) attachProbe(h *hook, site probe.Site) error {
	event, err := l.options.OpenProbe(site)
	if err != nil && site.Optional && probe.IsRefusal(err) {
		return err
	}
	if err != nil {
		return l.fail(StageProbe, h.program, err, "")
	}
	return l.attachTo(h, event)
}

// attachTo hands a perf event over to a link, which keeps it open.
func (l *Loaded) attachTo(h *hook, event *os.File) error {
	defer event.Close()
	attached, err := link.AttachRawLink(link.RawLinkOptions{Target: int(event.Fd()), Program: h.wrapper, Attach: ebpf.AttachPerfEvent})
	if err != nil {
		return l.fail(StageAttach, h.program, err, "")
	}
	l.attachments = append(l.attachments, attachment{hook: h, link: attached, Closer: attached})
	return nil
}

// Detach stops the programs and removes the probes. The maps stay readable.
func (l *Loaded) Detach() error {
	// Each close waits until no CPU runs the program, and the waits can overlap.
	var closing errgroup.Group
	closing.SetLimit(64)
	for _, a := range l.attachments {
		closing.Go(a.Close)
	}
	l.attachments = nil
	return closing.Wait()
}

// Close detaches, and releases the programs and maps.
func (l *Loaded) Close() error {
	err := l.Detach()
	for _, owned := range l.owned {
		err = errors.Join(err, owned.Close())
	}
	if l.maps != nil {
		l.maps.Close()
	}
	l.owned, l.maps = nil, nil
	return err
}
