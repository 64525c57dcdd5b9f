package script

import (
	"slices"

	"gperf/format"
	"gperf/internal/replay"
	"gperf/internal/symbol"
	"gperf/internal/tracefmt"
)

// worker is the state of one core.
type worker struct {
	*printer
	stacker *replay.Stacker
	item    *replay.Item
	sample  format.Sample
	// kernelSymbols is made once, since a method value allocates.
	kernelSymbols tracefmt.Symbols
	// lateStyles are those of events that a pipe describes half-way.
	lateStyles          map[*format.Event]*style
	largest             int // of the batches' texts
	printed, unselected uint64
}

func (p *printer) newWorker() func(*replay.Batch) {
	w := &worker{printer: p, stacker: p.player.NewStacker(), lateStyles: map[*format.Event]*style{}}
	w.kernelSymbols = w.nameKernelAddress
	p.workers = append(p.workers, w)
	return w.print
}

func (w *worker) print(batch *replay.Batch) {
	// Growing by appends would leave several times the size as garbage.
	out := batch.Out
	if cap(out) < w.largest {
		out = make([]byte, 0, 2*w.largest)
	}
	for i := range batch.Items {
		w.item = &batch.Items[i]
		if !batch.Sample(w.item, &w.sample) {
			out = w.appendRecord(out)
			continue
		}
		style := w.styleOf(w.sample.Event)
		if style.fields == 0 || !w.selected() {
			w.unselected++
			continue
		}
		if w.printed++; w.JSON {
			out = w.appendJSON(out, style)
		} else {
			out = w.appendSample(out, style)
		}
	}
	batch.Out, w.largest = out, max(w.largest, len(out))
}

func (w *worker) styleOf(event *format.Event) *style {
	if event.Index < len(w.styles) {
		return w.styles[event.Index]
	}
	if w.lateStyles[event] == nil {
		w.lateStyles[event] = w.newStyle(event)
	}
	return w.lateStyles[event]
}

func (w *worker) selected() bool {
	f := w.filter
	if !f.KeepsOrigin(&w.sample.Origin) || !f.KeepsComm(w.item.Thread.Comm) {
		return false
	}
	if len(f.DSOs)+len(f.Symbols) == 0 {
		return true
	}
	leaf := w.stacker.Leaf(w.item, &w.sample)
	if leaf.Binary == nil {
		return len(f.Symbols) == 0 && f.KeepsBinary(unknown, unknown)
	}
	return f.KeepsBinary(leaf.Binary.Name, leaf.Binary.Path()) && (len(f.Symbols) == 0 ||
		slices.ContainsFunc(w.frames.get(leafKey(leaf, 0)).symbol.Frames, func(frame symbol.Frame) bool { return f.KeepsFunction(frame.Name) }))
}

// place finds an address other than the sample's own, as its thread saw it.
func (w *worker) place(address uint64, mode format.Misc) replay.Frame {
	return w.stacker.Leaf(w.item, &format.Sample{Origin: w.sample.Origin, IP: address, Misc: mode})
}

func (w *worker) nameKernelAddress(address uint64) (name string, offset uint64) {
	found := w.frames.get(leafKey(w.place(address, format.ModeKernel), 0)).symbol
	if len(found.Frames) == 0 {
		return "", 0
	}
	return found.Frames[len(found.Frames)-1].Name, found.Offset
}

// appendStack appends the cached text of each of the sample's frames.
func (w *worker) appendStack(dst []byte, fields fieldSet) (_ []byte, truncated bool) {
	frames, truncated := w.stacker.Frames(w.item, &w.sample)
	if w.MaxStack > 0 && len(frames) > w.MaxStack {
		frames, truncated = frames[:w.MaxStack], false
	}
	return w.frames.appendStack(dst, frames, fields, len(w.sample.Stack) > 0), truncated
}
