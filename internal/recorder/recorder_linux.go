// Package recorder turns a capture session into perf.data.
//
// The session's records go through a live replay. Its workers unwind the
// copied stacks into plain callchains and note which addresses were hit; its
// in-order callback writes. At the end the names of those addresses are stored,
// so that the file stands alone. Where nothing is to be unwound, changed or
// split, the records are written before the replay, not after it.
package recorder

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gperf/format"
	"gperf/internal/capture"
	"gperf/internal/cli"
	"gperf/internal/replay"
	"gperf/internal/symbol"
	"gperf/internal/text"
)

// Options says what to record, and where.
type Options struct {
	// Capture's Mapped and Stdout are set by Run.
	Capture capture.Config
	// Stages see the records one after another, in this order.
	Stages []Stage

	// Output is a path, or "-" for standard output.
	Output           string
	CompressionLevel int
	// MaxSize, if set, ends the run once that many bytes are written.
	MaxSize int64
	Switch  Switch
	// Overwrite keeps only the latest records, in memory, and writes them on
	// SIGUSR2 and at the end.
	Overwrite bool

	// Quiet leaves out the live line and the summary on standard error.
	Quiet bool
}

// Switch says when to set the output aside under a dated name and start anew.
type Switch struct {
	OnSignal bool
	Size     int64
	Age      time.Duration
	// MaxFiles, if set, limits the dated files; the oldest is deleted.
	MaxFiles int
}

func (s Switch) enabled() bool { return s.OnSignal || s.Size > 0 || s.Age > 0 }

// Split reports whether the run may write several files.
func (o *Options) Split() bool { return o.Overwrite || o.Switch.enabled() }

// Stage changes the records on their way to the file. It sees them in time
// order, after unwinding, and may hold, drop, change or add any.
type Stage interface {
	// Start gives the layout of the file. Its events have the Index of the
	// session's.
	Start(*format.Layout)
	// Filter appends to dst what takes the place of record, which has its
	// header and is valid only during the call.
	Filter(dst, record []byte) []byte
	// Finish appends what is still held when the run ends, at time now.
	Finish(dst []byte, now uint64) []byte
}

type recorder struct {
	Options
	session *capture.Session
	store   *symbol.Store
	hits    hits
	// layout is the file's, in which unwound samples have no stack bytes.
	layout *format.Layout
	output *output
	// staged holds each Stage's output.
	staged [][]byte
	// switchAt is the round at which a SIGUSR2 takes effect, or 0.
	switchAt atomic.Uint64
	rounds   uint64
}

// Run records until the session ends, and returns the workload's exit status.
func Run(options Options) (status int, err error) {
	clock := cmp.Or(options.Capture.Clock, new(int32(unix.CLOCK_MONOTONIC)))
	r := &recorder{Options: options, store: symbol.NewStore(symbol.Options{Live: true, Monotonic: *clock == unix.CLOCK_MONOTONIC})}
	defer r.store.Close()
	r.Capture.Mapped = r.store.Hold
	if isStdout(r.Output) {
		r.Capture.Stdout = os.Stderr
	}
	if r.session, err = capture.Open(r.Capture); err != nil {
		return 0, err
	}
	r.layout = fileLayout(r.session)
	r.output = newOutput(r)
	defer r.output.close()
	err = r.record()
	status = r.session.Wait()
	if err = errors.Join(err, r.session.Close()); err != nil {
		return 0, err
	}
	summary := r.session.Summary()
	for _, note := range summary.Notes {
		r.sayf("%s", note)
	}
	if r.output.full {
		r.sayf("stopped at the --max-size of %s", text.Size(r.MaxSize))
	}
	r.output.announce(summary.Lost)
	return status, nil
}

func (r *recorder) sayf(format string, args ...any) {
	if !r.Quiet {
		fmt.Fprintf(os.Stderr, "gperf: "+format+"\n", args...)
	}
}

func (r *recorder) record() error {
	defer r.session.Stop()
	if r.Overwrite || r.Switch.OnSignal {
		defer r.watchSignal()()
	}
	for _, stage := range r.Stages {
		stage.Start(r.layout)
	}
	r.staged = make([][]byte, len(r.Stages))
	if err := r.output.open(); err != nil {
		return err
	}
	if err := r.session.Start(); err != nil {
		return err
	}
	if err := r.output.destination.Publish(); err != nil {
		return err
	}
	if !r.Quiet {
		defer r.showProgress()()
	}
	var source replay.Source = r.session.Source()
	inOrder := r.write
	if !r.needsOrder() {
		source, inOrder = r.newTee(), nil
	}
	player := replay.NewPlayer(source, r.session.Features(), r.store)
	player.Live, player.ForgetExited = true, true
	err := player.Run(func() func(*replay.Batch) { return r.newWorker(player).work }, inOrder)
	if err == nil {
		err = r.finish()
	}
	if err != nil {
		return r.output.explain(err)
	}
	return errors.Join(player.Faults...)
}

func (r *recorder) showProgress() (erase func()) {
	start := time.Now()
	return cli.ShowProgress(func() string {
		// The return lets the workload's output replace the line.
		return fmt.Sprintf("gperf: %v, %s, %d samples, %d lost\r", time.Since(start).Truncate(time.Second),
			text.Size(r.output.totalSize.Load()), r.output.totalSamples.Load(), r.session.Lost())
	})
}

func (r *recorder) watchSignal() (stop func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR2)
	go func() {
		for range signals {
			// The file must hold all that happened before the signal. A round
			// may be under way, the next drains the rest, and the replay
			// releases that one round later.
			r.switchAt.CompareAndSwap(0, r.session.Rounds()+3)
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
	}
}

// write is the replay's in-order callback.
func (r *recorder) write(batch *replay.Batch) error {
	if err := r.output.write(r.filter(batch.Out, 0)); err != nil || !batch.EndsRound {
		return err
	}
	r.rounds++
	at := r.switchAt.Load()
	asked := at != 0 && r.rounds >= at
	if asked {
		r.switchAt.Store(0)
	}
	return r.output.endRound(asked)
}

// filter takes records through the stages from first on.
func (r *recorder) filter(records []byte, first int) []byte {
	for i := first; i < len(r.Stages); i++ {
		out := r.staged[i][:0]
		for len(records) > 0 {
			_, rest, _ := format.Split(records)
			out, records = r.Stages[i].Filter(out, records[:len(records)-len(rest)]), rest
		}
		r.staged[i], records = out, out
	}
	return records
}

func (r *recorder) finish() error {
	for i, stage := range r.Stages {
		if err := r.output.write(r.filter(stage.Finish(nil, r.session.Summary().End), i+1)); err != nil {
			return err
		}
	}
	// A signal just before the end still gets its own file.
	if r.switchAt.Load() != 0 && r.Overwrite {
		if err := r.output.endRound(true); err != nil {
			return err
		}
	}
	return r.output.finish(r.Switch.enabled())
}
