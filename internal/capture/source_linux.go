package capture

import "gperf/format"

// Source delivers a session's records one at a time, as a format.Reader does
// those of a file. It takes the place of Session.Read.
type Source struct {
	session *Session
	rest    []byte
}

// Source returns the session's records in the form that a replay takes.
func (s *Session) Source() *Source { return &Source{session: s} }

// Layout describes the records.
func (s *Source) Layout() *format.Layout { return s.session.Layout }

// Next returns a record that stays valid until the next call, or io.EOF.
func (s *Source) Next() (record format.Record, err error) {
	for ok := false; err == nil; s.rest, err = s.session.Read() {
		if record, s.rest, ok = format.Split(s.rest); ok {
			break
		}
	}
	return record, err
}
