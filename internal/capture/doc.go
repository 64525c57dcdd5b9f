// Package capture runs one session of perf events on a target, for record and
// trace alike. It starts the workload, opens the events, sizes and drains
// their rings, counts what was lost, and describes what existed before.
//
// A session goes through these calls, in this order:
//
//	s, err := capture.Open(config) // all is ready; nothing is sampled yet
//	defer s.Close()
//	err = s.Start()                // events are on, and the workload runs
//	for {
//		block, err := s.Read()     // whole records, until io.EOF
//	}
//	summary := s.Summary()
//	status := s.Wait()
//
// The records are those of a perf.data file with the events of Session.Layout.
// The run ends when the workload or every attached task does, when the
// duration is over, on SIGINT, SIGTERM or SIGHUP, or at Session.Stop.
//
// Each CPU has one ring for samples and a small one for tasks and mappings, so
// that a flood of samples never costs a name. Everything that needs BPF joins
// a session as an Extension.
package capture
