package trace

import (
	"fmt"
	"os"
	"slices"

	"gperf/format"
	"gperf/internal/capture"
	"gperf/internal/event"
	"gperf/internal/recorder"
	"gperf/internal/syscalls"
)

// Record writes what the target does to perf.data, and returns the workload's
// exit status. file needs only what concerns the file itself.
func Record(options Options, file recorder.Options) (status int, err error) {
	calls := &source{config: programConfig{send: true}}
	if options.Output == "-" {
		calls.output = os.Stdout
	}
	if file.Capture, err = options.configure(calls); err != nil {
		return 0, err
	}
	stage := &callStage{calls: calls}
	file.Capture.Extensions = append(file.Capture.Extensions, capture.Extension{Prepare: stage.prepare, Notes: stage.notes})
	file.Output, file.Stages = options.Output, []recorder.Stage{stage}
	return recorder.Run(file)
}

// callStage makes the calls into a profile that any reader understands: each
// is one sample of callEvent, at the place in the program that made it, whose
// period is its duration.
type callStage struct {
	calls   *source
	blocked *capture.Event
	layout  *format.Layout
	sample  format.Sample
	call    syscalls.Call
}

func (c *callStage) prepare(session *capture.Session) error {
	rich := c.calls.rich
	if rich == nil {
		return nil
	}
	rich.SampleType |= format.SamplePeriod
	// Announcements would count as calls, so they get an event of their own.
	c.blocked = addOutput(session, blockedEvent, event.CallGraph{Mode: event.StacksNone})
	c.blocked.Virtual = true
	return nil
}

func (c *callStage) notes() []string {
	if c.calls.programs == nil || c.calls.programs.counter("plain") == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%d calls are plain, without strings or stacks, because the ring was full; a larger -m keeps more",
		c.calls.programs.counter("plain"))}
}

func (c *callStage) Start(layout *format.Layout) { c.layout = layout }

func (c *callStage) Filter(dst, encoded []byte) []byte {
	record, _, _ := format.Split(encoded)
	sample := &c.sample
	if record.Type == format.RecordSample && c.layout.DecodeSample(record, sample) == nil {
		if c.calls.tasks.Excluded(sample.PID, sample.TID) {
			return dst
		}
		if carriesCalls(sample.Event) && c.call.Decode(sample.Raw) == nil {
			dst, _ = c.layout.AppendSample(dst, c.rewrite(sample))
			return dst
		}
	}
	return append(dst, encoded...)
}

func (c *callStage) rewrite(sample *format.Sample) *format.Sample {
	as := c.calls.rich
	if c.call.Flags&syscalls.Unfinished != 0 {
		as = c.blocked
	}
	sample.Event, sample.Period = c.layout.Events[as.Index], c.call.Duration
	if !slices.Contains(as.IDs, sample.ID) {
		sample.ID = as.IDs[0]
	}
	if user := slices.Index(sample.Callchain, format.ContextUser); user >= 0 && user+1 < len(sample.Callchain) {
		sample.Callchain = slices.Delete(sample.Callchain, 0, user)
		sample.IP, sample.Misc = sample.Callchain[1], format.ModeUser
	}
	return sample
}

func (*callStage) Finish(dst []byte, _ uint64) []byte { return dst }
