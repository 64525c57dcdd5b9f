package replay

import "gperf/format"

// Item is one record in its place in time. A sample that reads a group gives
// an Item for each member that counted.
type Item struct {
	format.Record
	// Origin is zero for the recorder's own records, which have none.
	format.Origin
	// Thread is nil where Origin is zero.
	Thread *Thread
	// Decoded is the record's content, unless it is a sample or of an unknown
	// type.
	Decoded format.Body
	// Binary is what an Mmap or a Ksymbol maps.
	Binary *Binary

	// offset is where the record is in its file, for errors.
	offset int64
	view   view
	// counted is the change in Event's counter, for a sample that reads it.
	counted uint64
	// userChain completes a deferred callchain.
	userChain []uint64
	chunk     *chunk
}

// subject returns the thread that the record is about. A synthesized record
// names it only in its body.
func (item *Item) subject() (pid, tid int32) {
	switch r := item.Decoded.(type) {
	case *format.Comm:
		return r.PID, r.TID
	case *format.Mmap:
		if r.PID != -1 {
			return r.PID, r.TID
		}
	}
	return item.PID, item.TID
}

// Batch is a run of consecutive Items. It and all that it points to, apart
// from Threads and Binaries, is reused after the in-order callback returns.
type Batch struct {
	Items []Item
	// First is the number of Items before this batch.
	First uint64
	// EndsRound is true if a round marker followed; only a live replay says.
	EndsRound bool
	// Out starts empty. It carries a worker's result to the in-order callback.
	Out []byte

	layout *format.Layout
	bytes  int
	damage damage
	done   chan struct{}
}

// Sample decodes item into s. It returns false if item is no sample, or is a
// damaged one, which the replay then counts and reports.
func (b *Batch) Sample(item *Item, s *format.Sample) bool {
	if item.Type != format.RecordSample {
		return false
	}
	if err := b.layout.DecodeSample(item.Record, s); err != nil {
		b.damage.skip(item.offset, err)
		return false
	}
	if item.counted != 0 {
		s.Event, s.ID, s.Period = item.Event, item.ID, item.counted
	}
	if item.userChain != nil {
		s.Callchain = append(s.Callchain[:len(s.Callchain)-2], format.ContextUser)
		s.Callchain = append(s.Callchain, item.userChain...)
	}
	return true
}

// damage counts records that could not be decoded.
type damage struct {
	records uint64
	first   error
}

// skip counts one record. Its offset is 0 if it is from no file.
func (d *damage) skip(offset int64, err error) {
	if offset != 0 {
		err = &format.Error{Offset: offset, Err: err}
	}
	d.add(damage{1, err})
}

func (d *damage) add(more damage) {
	d.records += more.records
	if d.first == nil {
		d.first = more.first
	}
}

// chunk holds copies of records from when they are read until their batch is
// done.
type chunk struct {
	data []byte
	// users counts the records in data that are still needed.
	users int
}

const chunkSize = 256 << 10

// arena hands out and recycles chunks. Only the reading goroutine uses it.
type arena struct {
	current *chunk
	free    []*chunk
}

func (a *arena) store(body []byte) ([]byte, *chunk) {
	if a.current == nil || len(a.current.data)+len(body) > chunkSize {
		a.replaceCurrent()
	}
	c := a.current
	start := len(c.data)
	c.data = append(c.data, body...)
	c.users++
	return c.data[start:len(c.data):len(c.data)], c
}

func (a *arena) replaceCurrent() {
	a.release(a.current)
	if n := len(a.free); n > 0 {
		a.current, a.free = a.free[n-1], a.free[:n-1]
	} else {
		a.current = &chunk{data: make([]byte, 0, chunkSize)}
	}
	// The arena counts as a user of the chunk that it is filling.
	*a.current = chunk{data: a.current.data[:0], users: 1}
}

func (a *arena) release(c *chunk) {
	if c == nil {
		return
	}
	if c.users--; c.users == 0 {
		a.free = append(a.free, c)
	}
}
