package trace

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"gperf/format"
	"gperf/internal/capture"
	"gperf/internal/event"
	"gperf/internal/taskset"
)

// source joins the task sets and the system call programs to a session.
type source struct {
	options *Options
	config  programConfig
	// output, if set, is the file whose carriers a system-wide trace leaves out.
	output *os.File

	types       *btf.Cache
	tasks       *taskset.Set
	programs    *programs
	rich, plain *capture.Event
	// blocked holds records until the first round.
	blocked   []byte
	stopWatch func()
}

func (s *source) extension() capture.Extension {
	return capture.Extension{Prepare: s.prepare, Attach: s.attach, Reattach: s.connect, Drain: s.drain, Stop: s.stop, Notes: s.notes, Close: s.close}
}

func (s *source) prepare(session *capture.Session) (err error) {
	s.types = btf.NewCache()
	if err := s.openTasks(session); err != nil || s.options.Choice.NoCalls {
		return err
	}
	if s.programs, err = loadPrograms(s.config, s.options.Choice.tables, s.tasks, s.types); err != nil {
		return err
	}
	graph := s.options.CallGraph
	if graph.Mode == event.StacksAuto {
		graph.Mode, graph.StackSize = event.StacksUnwind, cmp.Or(graph.StackSize, autoStackSize)
	}
	s.rich = addOutput(session, callEvent, graph)
	s.rich.CountLost = func(uint64) uint64 { return s.programs.counter("lost") }
	s.plain = addOutput(session, plainEvent, event.CallGraph{Mode: event.StacksNone})
	s.plain.CountLost = func(uint64) uint64 { return 0 }
	if !s.config.send {
		s.rich.RingSize, s.plain.RingSize = os.Getpagesize(), os.Getpagesize()
	} else if s.options.RingSize == 0 {
		s.plain.RingSize = plainRingSize
	}
	return nil
}

const (
	// autoStackSize gets past the C library, whose wrappers have no frame
	// pointer, and is cheap enough for every call. Frame pointers take over from there.
	autoStackSize = 2048
	// plainRingSize holds some 25,000 calls on each CPU.
	plainRingSize = 4 << 20
)

func addOutput(session *capture.Session, name string, graph event.CallGraph) *capture.Event {
	// The kernel's part of the stack would be the tracer itself. Excluding the
	// kernel drops no record, and spares the session from describing it.
	attr := format.Attr{Type: format.TypeSoftware, Config: format.SoftwareBPFOutput, Flags: format.FlagExcludeKernel | format.FlagExcludeCallchainKernel}
	e, _ := event.New(name, attr, nil) // without terms it cannot fail
	e.Spec.Index, e.CallGraph = -1, graph
	added := session.AddCarrier(e)
	added.Everywhere = true
	return added
}

func (s *source) openTasks(session *capture.Session) (err error) {
	target := session.Target
	s.tasks, err = taskset.OpenTarget(session, taskset.Spec{Visible: true, NoInherit: s.options.NoInherit, Types: s.types})
	if err != nil {
		return err
	}
	if len(s.options.FilterPIDs) > 0 {
		if err := s.tasks.Exclude(s.options.FilterPIDs...); err != nil {
			return err
		}
	}
	if !target.SystemWide() && target.User == "" || !s.config.send || s.output == nil {
		return nil
	}
	s.watchCarriers()
	return s.tasks.ExcludeCarriers(s.output)
}

// watchCarriers catches readers that come later, such as a tail -f. The search
// visits every descriptor on the machine, so it is held to 1% of the time.
func (s *source) watchCarriers() {
	stop, stopped := make(chan struct{}), make(chan struct{})
	s.stopWatch = func() {
		close(stop)
		<-stopped
	}
	go func() {
		defer close(stopped)
		for pause := time.Second; ; {
			select {
			case <-stop:
				return
			case <-time.After(pause):
			}
			start := time.Now()
			_ = s.tasks.ExcludeCarriers(s.output) // it worked at the start, and that result stands
			pause = max(time.Second, 100*time.Since(start))
		}
	}()
}

func (s *source) attach(session *capture.Session) error {
	if s.programs == nil {
		return nil
	}
	for _, d := range s.rich.Descriptors {
		if err := s.connect(d.CPU); err != nil {
			return err
		}
	}
	s.blocked = s.announceBlocked(session)
	return s.programs.attach()
}

// connect gives the programs their rings on one CPU.
func (s *source) connect(cpu int) error {
	if s.programs == nil {
		return nil
	}
	for name, output := range map[string]*capture.Event{"rich_output": s.rich, "plain_output": s.plain} {
		for _, d := range output.Descriptors {
			if d.CPU != cpu {
				continue
			}
			// A call that found its ring still off would count as lost.
			err := errors.Join(unix.IoctlSetInt(d.FD, unix.PERF_EVENT_IOC_ENABLE, 0), s.programs.Maps[name].Put(uint32(cpu), uint32(d.FD)))
			if err != nil {
				return fmt.Errorf("connect the system call tracer to its rings: %w", err)
			}
		}
	}
	return nil
}

func (s *source) drain(dst []byte) []byte {
	dst, s.blocked = append(dst, s.blocked...), nil
	return dst
}

func (s *source) stop() {
	if s.programs != nil {
		_ = s.programs.detach() // closing a link does not fail
	}
}

func (s *source) notes() (notes []string) {
	note := func(count uint64, format string) {
		if count > 0 {
			notes = append(notes, fmt.Sprintf(format, count))
		}
	}
	note(s.tasks.Missed(), "the kernel's recursion guard hid %d forks or execs, so some tasks may not have been followed")
	if s.programs != nil {
		note(s.programs.missed(), "the kernel's recursion guard hid %d entries or exits; their calls lack a duration or a result")
		note(s.programs.counter("uncounted"), "the summary overflowed and leaves out %d calls; narrow the trace with -e")
	}
	return notes
}

func (s *source) close() error {
	if s.stopWatch != nil {
		s.stopWatch()
	}
	s.stop()
	if s.programs != nil {
		s.programs.Close()
	}
	if s.tasks == nil {
		return nil
	}
	return s.tasks.Close()
}
