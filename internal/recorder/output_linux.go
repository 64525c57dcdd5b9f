package recorder

import (
	"cmp"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"gperf/format"
	"gperf/internal/capture"
	"gperf/internal/replay"
	"gperf/internal/text"
)

const (
	// defaultWindow is how much --overwrite keeps without -m.
	defaultWindow = 16 << 20
	// flushInterval spares a busy run a flush at each of its many rounds.
	flushInterval = 100 * time.Millisecond
)

// output writes the records into one file, or one file after another.
type output struct {
	*recorder
	piece
	// past follows the records that have gone by, for the start of each later
	// file. It is nil if there is only one.
	past *replay.Machine
	// window holds the latest records under --overwrite.
	window     []byte
	windowSize int
	// partial is set once some records are not in the present file.
	partial bool
	// full is set at --max-size.
	full bool
	// dated lists the files that were set aside, oldest first.
	dated     []string
	lastDate  time.Time
	sizeAside int64

	totalSize    atomic.Int64
	totalSamples atomic.Uint64
}

// piece is the file being written.
type piece struct {
	destination     *Destination
	writer          *format.Writer
	opened, flushed time.Time
	introduced      bool
	// unflushed counts bytes, and unmarked is set until a round marker follows.
	unflushed      int64
	unmarked       bool
	samples, lost  uint64
	flushedSamples uint64
	first, last    uint64
}

func newOutput(r *recorder) *output {
	o := &output{recorder: r, windowSize: cmp.Or(r.Capture.RingSize*len(r.session.CPUs), defaultWindow)}
	if r.Split() {
		o.past = replay.NewMachine(r.store)
		o.past.ForgetExited = true
	}
	return o
}

func (o *output) open() (err error) {
	o.piece = piece{opened: time.Now()}
	if o.destination, err = OpenDestination(o.Output); err != nil {
		return err
	}
	if o.destination.stream && o.Split() {
		return fmt.Errorf("%s is not a file, and --switch-output and --overwrite write several", o.Output)
	}
	if o.writer, err = o.destination.newWriter(o.layout, o.session.Features(), o.CompressionLevel); err != nil {
		return o.destination.explain(err)
	}
	return nil
}

func (o *output) close() {
	if o.destination != nil {
		_ = o.destination.Close() // finish has reported on a file that matters
	}
}

func (o *output) write(records []byte) error {
	if !o.Overwrite {
		return o.put(records)
	}
	for o.window = append(o.window, records...); len(o.window) > o.windowSize; o.partial = true {
		var oldest format.Record
		oldest, o.window, _ = format.Split(o.window)
		o.follow(oldest)
	}
	return nil
}

func (o *output) follow(record format.Record) {
	if o.past != nil && record.Type != format.RecordSample {
		body, _, _ := o.layout.Decode(record)
		o.past.Apply(body, record.Misc)
	}
}

// put writes records, and acts on the limits of size as it passes them.
func (o *output) put(records []byte) error {
	for len(records) > 0 && !o.full {
		if o.Switch.Size > 0 && o.writer.Size() >= o.Switch.Size && o.samples > 0 {
			if err := o.switchFile(); err != nil {
				return err
			}
		}
		// A full disk loses what was not flushed, so keep that to a small share.
		step := min(max(o.writer.Size()/16, 16<<10), 512<<10)
		n, err := o.putUpTo(records, step-o.unflushed)
		if records = records[n:]; err == nil && o.unflushed >= step {
			err = o.flush()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// putUpTo writes records until it has passed limit bytes, and returns how
// many bytes it took.
func (o *output) putUpTo(records []byte, limit int64) (n int, err error) {
	if !o.introduced && o.partial {
		if _, err := o.writer.Write(o.past.AppendSnapshot(nil, o.layout)); err != nil {
			return 0, err
		}
	}
	o.introduced = true
	for skipped := 0; ; {
		record, rest, _ := format.Split(records[n:])
		end := len(records) - len(rest)
		switch record.Type {
		case format.RecordSample:
			at := capture.SampleTime(record)
			o.first, o.last = min(cmp.Or(o.first, at), at), max(o.last, at)
			o.samples++
		case format.RecordLost:
			body, _, _ := o.layout.Decode(record)
			o.lost += body.(*format.Lost).Count
		case format.RecordLostSamples:
			if o.partial { // the totals of the whole run
				skipped = end - n
			}
		default:
			o.follow(record)
		}
		if n = end; skipped > 0 || n == len(records) || int64(n) >= limit {
			o.unflushed, o.unmarked = o.unflushed+int64(n), true
			_, err = o.writer.Write(records[:n-skipped])
			return n, err
		}
	}
}

// flush makes what was written survive the process.
func (o *output) flush() error {
	if err := o.writer.Flush(); err != nil {
		return err
	}
	o.totalSamples.Add(o.samples - o.flushedSamples)
	o.unflushed, o.flushedSamples, o.flushed = 0, o.samples, time.Now()
	o.totalSize.Store(o.sizeAside + o.writer.Size())
	if o.MaxSize > 0 && o.totalSize.Load() >= o.MaxSize {
		o.full = true
		o.session.Stop()
	}
	return nil
}

// endRound marks the round, and flushes or starts a new file if that is due.
func (o *output) endRound(asked bool) error {
	if !o.full && (asked || o.Switch.Age > 0 && time.Since(o.opened) >= o.Switch.Age) {
		return o.switchFile()
	}
	if o.unmarked {
		o.unmarked = false
		if err := o.writer.WriteRecord(format.Record{Type: format.RecordFinishedRound}); err != nil {
			return err
		}
		o.unflushed += format.HeaderSize
	}
	if o.unflushed == 0 || time.Since(o.flushed) < flushInterval {
		return nil
	}
	return o.flush()
}

func (o *output) switchFile() error {
	if err := o.finish(true); err != nil {
		return err
	}
	o.announce(o.lost)
	o.sizeAside, o.partial = o.sizeAside+o.writer.Size(), true
	if err := o.open(); err != nil {
		return err
	}
	return o.destination.Publish()
}

// finish completes the present file, and may give it a dated name.
func (o *output) finish(setAside bool) error {
	if err := o.put(o.window); err != nil {
		return err
	}
	o.window = nil
	// The samples are safe on disk before the slow search for their names.
	if err := o.flush(); err != nil {
		return err
	}
	features := o.finalFeatures(!o.destination.stream)
	features.FirstSample, features.LastSample = o.first, o.last
	if err := cmp.Or(o.writer.Finish(features), o.destination.Close()); err != nil || !setAside {
		return err
	}
	// perf's names: the date to a hundredth of a second.
	const tick = 10 * time.Millisecond
	if now := time.Now().Truncate(tick); now.After(o.lastDate) {
		o.lastDate = now
	} else {
		o.lastDate = o.lastDate.Add(tick)
	}
	name := fmt.Sprintf("%s.%s%02d", o.Output, o.lastDate.Format("20060102150405"), o.lastDate.Nanosecond()/int(tick))
	if err := os.Rename(o.Output, name); err != nil {
		return err
	}
	o.destination.path = name
	if o.Switch.MaxFiles == 0 {
		return nil
	}
	if o.dated = append(o.dated, name); len(o.dated) > o.Switch.MaxFiles {
		_ = os.Remove(o.dated[0]) // its reader may have done so
		o.dated = o.dated[1:]
	}
	return nil
}

func (o *output) announce(lost uint64) {
	o.sayf("wrote %s (%s): %d samples, %d lost", text.Safe(o.destination.path), text.Size(o.writer.Size()), o.samples, lost)
}

// explain adds to a failure of writing what has become of the recording.
func (o *output) explain(err error) error {
	if o.writer == nil { // the next file could not be started
		return err
	}
	if err = o.destination.explain(err); o.destination.stream {
		return err
	}
	return fmt.Errorf("%w\nthe run was stopped; %s (%s) is readable, with the first %d samples",
		err, text.Safe(o.destination.path), text.Size(o.writer.Size()), o.flushedSamples)
}
