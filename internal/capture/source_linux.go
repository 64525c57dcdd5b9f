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
	for len(s.rest) == 0 {
		if s.rest, err = s.session.Read(); err != nil {
			return record, err
		}
	}
	record, s.rest, _ = format.Split(s.rest)
	return record, nil
}
