package recorder

import (
	"bytes"
	"cmp"
	"slices"
	"sync"

	"gperf/format"
	"gperf/internal/replay"
	"gperf/internal/symbol"
)

type hit struct {
	binary *replay.Binary
	offset uint64
}

// hitNotes collects one worker's hits. Nearly all are repeats, and a small
// table of recent ones spares them the shared map.
type hitNotes struct {
	recent [1 << 13]hit
	fresh  []hit
}

func (n *hitNotes) note(frame *replay.Frame) {
	h := hit{frame.Binary, frame.Offset}
	if slot := &n.recent[h.offset*0x9e3779b97f4a7c15>>51]; *slot != h && h.binary != nil {
		*slot, n.fresh = h, append(n.fresh, h)
	}
}

// hits is the set of addresses that a report of the recording will look up.
type hits struct {
	mu  sync.Mutex
	set map[hit]struct{}
}

func (h *hits) add(notes *hitNotes) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.set == nil {
		h.set = map[hit]struct{}{}
	}
	for _, fresh := range notes.fresh {
		h.set[fresh] = struct{}{}
	}
	notes.fresh = notes.fresh[:0]
}

func (h *hits) byBinary() map[*symbol.Binary][]uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	offsets := map[*symbol.Binary][]uint64{}
	for hit := range h.set {
		offsets[hit.binary.Binary] = append(offsets[hit.binary.Binary], hit.offset)
	}
	return offsets
}

// finalFeatures adds to the session's features the build IDs of the binaries
// that were hit and, if the output has room for them, their names.
func (r *recorder) finalFeatures(withNames bool) *format.Features {
	features, offsets := r.session.Features(), r.hits.byBinary()
	if withNames {
		features.Other = map[format.Feature][]byte{format.FeatureNames: r.store.Export(offsets)}
	} else {
		features.BuildIDs = nil // a pipe has sent the kernel's already
	}
	var ids []format.BuildID
	for binary := range offsets {
		if kind := binary.Ref.Kind; (kind == symbol.File || kind == symbol.VDSO) && len(binary.BuildID()) > 0 {
			ids = append(ids, format.BuildID{PID: -1, Mode: format.ModeUser, ID: binary.BuildID(), Path: binary.Path()})
		}
	}
	order := func(a, b format.BuildID) int { return cmp.Or(cmp.Compare(a.Path, b.Path), bytes.Compare(a.ID, b.ID)) }
	slices.SortFunc(ids, order)
	features.BuildIDs = append(features.BuildIDs, slices.CompactFunc(ids, func(a, b format.BuildID) bool { return order(a, b) == 0 })...)
	return features
}
