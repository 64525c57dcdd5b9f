package flame

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"html"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"

	"gperf/internal/aggregate"
	"gperf/internal/render/calltree"
	"gperf/internal/text"
)

//go:embed page
var page embed.FS

func pageFile(name string) string {
	content, _ := page.ReadFile("page/" + name) // embedded, so it is there
	return string(content)
}

// WriteHTML writes a page that needs no other file and no network. It holds
// every event and thread, and shows samples over time if the profile has a
// Timeline.
func WriteHTML(w io.Writer, profile *aggregate.Profile, options Options) error {
	script := "\"use strict\";\n" + pageFile("model.js") + pageFile("canvas.js") + pageFile("controls.js")
	hash := sha256.Sum256([]byte(script))
	fill := strings.NewReplacer("{{title}}", html.EscapeString(text.Safe(options.Title)), "{{style}}", pageFile("page.css"),
		"{{script}}", script, "{{hash}}", base64.StdEncoding.EncodeToString(hash[:]))
	before, after, _ := strings.Cut(pageFile("page.html"), "{{data}}")
	if _, err := fill.WriteString(w, before); err != nil {
		return err
	}
	// In base64, no name can end the element that holds it.
	letters := base64.NewEncoder(base64.StdEncoding, w)
	packed, _ := gzip.NewWriterLevel(letters, 6)
	if err := cmp.Or(encode(packed, profile, options), packed.Close(), letters.Close()); err != nil {
		return err
	}
	_, err := fill.WriteString(w, after)
	return err
}

// header is the page's data, but for its columns.
type header struct {
	Notes    []string     `json:"notes"`
	Kinds    []palette    `json:"kinds"`
	Events   []pageEvent  `json:"events"`
	Event    int          `json:"firstEvent"`
	Threads  []pageThread `json:"threads"`
	Binaries []string     `json:"binaries"`
	// These have an entry for each frame.
	Names    []string `json:"names"`
	KindOf   []int    `json:"kindOf"`
	BinaryOf []int    `json:"binaryOf"`
	Shades   []int    `json:"shades"`

	NodeCount   int    `json:"nodeCount"`
	CellCount   int    `json:"cellCount"`
	BucketCount uint64 `json:"bucketCount"`
	BucketTime  uint64 `json:"bucketTime"` // nanoseconds; 0 without a timeline
}

type pageEvent struct {
	Name    string `json:"name"`
	Unit    string `json:"unit"`
	Samples uint64 `json:"samples"`
}

type pageThread struct {
	Comm string `json:"comm"`
	Host string `json:"host"`
	PID  int32  `json:"pid"`
	TID  int32  `json:"tid"`
}

func newHeader(profile *aggregate.Profile, frames []calltree.Frame, options Options) *header {
	h := &header{Kinds: palettes[:], Event: options.Event, Notes: []string{}}
	for _, note := range options.Notes {
		h.Notes = append(h.Notes, text.Safe(note))
	}
	for _, e := range profile.Events {
		h.Events = append(h.Events, pageEvent{text.Safe(e.Name), e.Unit, e.Samples})
	}
	for _, t := range profile.Threads {
		h.Threads = append(h.Threads, pageThread{text.Safe(t.Comm), text.Safe(t.Host), t.PID, t.TID})
	}
	binaries := map[string]int{}
	for _, f := range frames {
		if _, seen := binaries[f.Binary]; !seen {
			binaries[f.Binary], h.Binaries = len(h.Binaries), append(h.Binaries, f.Binary)
		}
		h.Names, h.KindOf = append(h.Names, f.Name), append(h.KindOf, int(f.Kind))
		h.BinaryOf, h.Shades = append(h.BinaryOf, binaries[f.Binary]), append(h.Shades, int(shade(f.Name)))
	}
	return h
}

// The columns, in the order in which load in model.js reads them. Like values
// side by side compress well, and typed arrays hold millions of them cheaply.
const (
	nodeClimb = iota // how many levels up from the last node its parent is
	nodeFrame
	cellNode // as the step from the last cell's
	cellEvent
	cellThread
	cellBucket
	cellCount
	cellPeriod
	columnCount
)

// cell sums the samples that share a stack, an event, a thread and a time bucket.
type cell struct {
	count, period uint64
	thread        uint32
	event, bucket uint16
}

func compareCells(a, b cell) int {
	return cmp.Or(cmp.Compare(a.event, b.event), cmp.Compare(a.thread, b.thread), cmp.Compare(a.bucket, b.bucket))
}

// encode writes the header as a line of JSON, and then the columns as varints.
func encode(w io.Writer, profile *aggregate.Profile, options Options) error {
	stacks := calltree.Build(calltree.ByFunction, calltree.Source{Profile: profile, Event: calltree.AllEvents})
	h, times := newHeader(profile, stacks.Frames, options), newTimeline(profile)
	h.BucketCount, h.BucketTime = times.bucketCount, times.bucketTime

	var columns [columnCount][]byte
	put := func(column int, value uint64) { columns[column] = binary.AppendUvarint(columns[column], value) }
	put(nodeClimb, 0)
	put(nodeFrame, 0)
	h.NodeCount = 1
	lastDepth, lastNode := -1, 0
	var cells []cell
	stacks.Walk(calltree.Root(stacks.Paths()), func(node calltree.Node, depth int) bool {
		put(nodeClimb, uint64(lastDepth+1-depth))
		put(nodeFrame, uint64(node.Frame))
		cells = cells[:0]
		for _, path := range node.Paths[:node.Ended] {
			cells = times.appendCells(cells, path.Sample)
		}
		for _, c := range mergeCells(cells) {
			put(cellNode, uint64(h.NodeCount-lastNode))
			put(cellEvent, uint64(c.event))
			put(cellThread, uint64(c.thread))
			put(cellBucket, uint64(c.bucket))
			put(cellCount, c.count)
			put(cellPeriod, c.period)
			h.CellCount, lastNode = h.CellCount+1, h.NodeCount
		}
		h.NodeCount, lastDepth = h.NodeCount+1, depth
		return true
	})
	if err := json.NewEncoder(w).Encode(h); err != nil {
		return err
	}
	for _, column := range columns {
		if _, err := w.Write(column); err != nil {
			return err
		}
	}
	return nil
}

func mergeCells(cells []cell) []cell {
	slices.SortFunc(cells, compareCells)
	merged := cells[:0]
	for _, c := range cells {
		if last := len(merged) - 1; last >= 0 && compareCells(merged[last], c) == 0 {
			merged[last].count += c.count
			merged[last].period += c.period
		} else {
			merged = append(merged, c)
		}
	}
	return merged
}
