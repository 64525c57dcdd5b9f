package format

import (
	"cmp"
	"io"
)

// fileContainer writes file mode so that every state it passes through is a
// valid recording.
//
// perf looks for the feature table right after the data, so each write of data
// destroys it. The header therefore disowns the features during a write, and a
// new table, which points into the preamble, is put behind the new data.
type fileContainer struct {
	file     io.WriterAt
	layout   *Layout
	header   fileHeader
	preamble preamble
	// earlyTable locates the preamble's sections.
	earlyTable []byte
	end        int64
}

func startFile(file io.WriterAt, layout *Layout, features *Features) (*fileContainer, error) {
	f := &fileContainer{file: file, layout: layout}
	early, set := layOutFeatures(layout, features, fileHeaderSize+preambleSize)
	f.preamble.features, f.earlyTable = set, early[:sectionSize*set.len()]

	c := layout.encoder(make([]byte, fileHeaderSize+preambleSize))
	c.array(early)
	c.pad(-len(c.buf) & 7)
	ids := make([]section, len(layout.Events))
	for i, event := range layout.Events {
		ids[i] = section{uint64(len(c.buf)), uint64(8 * len(event.IDs))}
		c.words(&event.IDs, len(event.IDs))
	}
	attrSize, attrsStart := attrSizeOf(layout.Events), len(c.buf)
	for i, event := range layout.Events {
		c.attr(&event.Attr, attrSize)
		c.section(&ids[i])
	}
	f.header = fileHeader{
		size:          fileHeaderSize,
		attrEntrySize: uint64(attrSize + sectionSize),
		attrs:         section{uint64(attrsStart), uint64(len(c.buf) - attrsStart)},
		data:          section{offset: uint64(len(c.buf))},
	}
	if _, err := file.WriteAt(c.buf, 0); err != nil {
		return nil, err
	}
	// perf takes a file without data for the work of a killed recorder.
	return f, f.write(layout.AppendRecord(nil, Record{Type: RecordFinishedRound}))
}

// layOutFeatures returns the table and its sections, to be stored at offset.
func layOutFeatures(layout *Layout, features *Features, offset uint64) (data []byte, set featureSet) {
	sections := features.encode(layout.BigEndian)
	c := layout.encoder(nil)
	offset += uint64(sectionSize * len(sections))
	for _, feature := range sections {
		set.add(feature.id)
		c.section(&section{offset, uint64(len(feature.data))})
		offset += uint64(len(feature.data))
	}
	for _, feature := range sections {
		c.array(feature.data)
	}
	return c.buf, set
}

func (f *fileContainer) dataEnd() uint64 { return f.header.data.offset + f.header.data.size }

func (f *fileContainer) writeHeader(features featureSet) error {
	f.header.features = features
	c := f.layout.encoder(nil)
	c.fileHeader(&f.header)
	c.preamble(&f.preamble)
	_, err := f.file.WriteAt(c.buf, 0)
	return err
}

// replaceTable overwrites the feature table with data.
func (f *fileContainer) replaceTable(data []byte) error {
	if err := f.writeHeader(featureSet{}); err != nil {
		return err
	}
	if _, err := f.file.WriteAt(data, int64(f.dataEnd())); err != nil {
		return err
	}
	f.end = int64(f.dataEnd()) + int64(len(data))
	return nil
}

// restoreTable makes the early features visible to perf again. After a failed
// write it reuses the old table's space, so a full disk does not stop it.
func (f *fileContainer) restoreTable() error {
	if _, err := f.file.WriteAt(f.earlyTable, int64(f.dataEnd())); err != nil {
		return cmp.Or(f.writeHeader(featureSet{}), err)
	}
	return f.writeHeader(f.preamble.features)
}

func (f *fileContainer) write(records []byte) error {
	err := f.replaceTable(records)
	if err == nil {
		f.header.data.size += uint64(len(records))
	}
	return cmp.Or(err, f.restoreTable())
}

func (f *fileContainer) finish(features *Features) error {
	data, set := layOutFeatures(f.layout, features, f.dataEnd())
	if err := f.replaceTable(data); err != nil {
		return cmp.Or(err, f.restoreTable())
	}
	f.preamble.finished = 1
	return f.writeHeader(set)
}

func (f *fileContainer) size() int64 { return f.end }
