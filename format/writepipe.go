package format

import (
	"fmt"
	"io"
)

// pipeFeatureEnd closes the list of features in a pipe. perf 6.1 refuses any
// feature from this one up.
const pipeFeatureEnd Feature = 32

// pipeContainer writes pipe mode, in which the header travels as records.
type pipeContainer struct {
	pipe    io.Writer
	layout  *Layout
	written int64
}

func startPipe(pipe io.Writer, layout *Layout, features *Features) (*pipeContainer, error) {
	c := layout.encoder(nil)
	c.u64(new(uint64(fileMagic)))
	c.u64(new(uint64(pipeHeaderSize)))
	for _, event := range layout.Events {
		start := c.beginRecord(RecordAttr, 0)
		c.attr(&event.Attr, attrSizeOf(layout.Events))
		c.words(&event.IDs, len(event.IDs))
		if !c.endRecord(start) {
			return nil, fmt.Errorf("%s is open %d times, more than pipe mode can describe; write to a file", event.Name, len(event.IDs))
		}
	}
	var tracingData []byte
	for _, feature := range features.encode(layout.BigEndian) {
		switch {
		case feature.id == FeatureTracingData:
			tracingData = feature.data
		case feature.id != FeatureBuildID && feature.id < pipeFeatureEnd:
			c.pipeFeature(feature)
		}
	}
	c.pipeFeature(encodedFeature{id: pipeFeatureEnd})
	if tracingData != nil {
		padded := alignUp(len(tracingData), 8)
		start := c.beginRecord(RecordTracingData, 0)
		c.size32(padded)
		c.pad(4)
		c.endRecord(start)
		c.bytes(&tracingData, padded)
	}
	// The description of many events outgrows a record; their names do not.
	for _, event := range layout.Events {
		if len(event.IDs) > 0 {
			name := &EventUpdate{UpdateName, event.IDs[0], append([]byte(event.Name), 0)}
			c.buf = layout.Append(c.buf, name, 0, Origin{})
		}
	}
	p := &pipeContainer{pipe: pipe, layout: layout}
	if err := p.write(c.buf); err != nil {
		return nil, err
	}
	return p, p.finish(features)
}

// pipeFeature writes a feature as a record, unless it is too large for one.
func (c *codec) pipeFeature(feature encodedFeature) {
	start := c.beginRecord(RecordFeature, 0)
	c.u64(new(uint64(feature.id)))
	c.bytes(&feature.data, alignUp(len(feature.data), 8))
	c.endRecord(start)
}

func (p *pipeContainer) write(records []byte) error {
	n, err := p.pipe.Write(records)
	p.written += int64(n)
	return err
}

func (p *pipeContainer) finish(features *Features) error {
	var records []byte
	for _, id := range features.BuildIDs {
		records = p.layout.Append(records, &id, 0, Origin{})
	}
	if len(records) == 0 {
		return nil
	}
	return p.write(records)
}

func (p *pipeContainer) size() int64 { return p.written }
