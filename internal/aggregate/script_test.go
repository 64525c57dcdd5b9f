package aggregate

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gperf/format"
)

// script makes a recording by hand. Each record is one tick later than the
// one before.
type script struct {
	layout   *format.Layout
	features format.Features
	records  []byte
	now      uint64
}

const kernelStart = 0xffffffff81000000

func clockEvent(name string, id uint64) *format.Event {
	return &format.Event{Name: name, IDs: []uint64{id}, Attr: format.Attr{
		Type: format.TypeSoftware, Flags: format.FlagSampleIDAll,
		SampleType: format.SampleIdentifier | format.SampleIP | format.SampleTID | format.SampleTime |
			format.SampleCPU | format.SamplePeriod | format.SampleCallchain,
	}}
}

// newScript starts with a kernel, and a process 1 "init" that maps /no/a at
// 0x1000. Nothing in it has a name, since it is of another architecture.
func newScript(events ...*format.Event) *script {
	if len(events) == 0 {
		events = append(events, clockEvent("cpu-clock", 1))
	}
	s := &script{layout: format.NewLayout(events), features: format.Features{Arch: "s390x", Hostname: "h1"}}
	s.add(-1, &format.Mmap{PID: -1, Start: kernelStart, Size: 0x1000, Offset: kernelStart, Path: "[kernel.kallsyms]_text"}, format.ModeKernel)
	s.add(1, &format.Comm{PID: 1, TID: 1, Name: "init"}, 0)
	s.mmap(1, 0x1000, "/no/a")
	return s
}

func (s *script) origin(pid int32) format.Origin {
	s.now += 1000
	event := s.layout.Events[0]
	return format.Origin{Event: event, ID: event.IDs[0], PID: pid, TID: pid, Time: s.now}
}

func (s *script) add(pid int32, body format.Body, misc format.Misc) {
	s.records = s.layout.Append(s.records, body, misc, s.origin(pid))
}

func (s *script) mmap(pid int32, start uint64, path string) {
	s.add(pid, &format.Mmap{PID: pid, TID: pid, Start: start, Size: 0x1000, Path: path, Prot: 5}, format.ModeUser)
}

// newSample makes a sample whose chain starts with a context marker.
func (s *script) newSample(pid int32, chain ...uint64) *format.Sample {
	sample := &format.Sample{Origin: s.origin(pid), Misc: format.ModeUser, IP: chain[1], Period: 10, Callchain: chain}
	if chain[0] == format.ContextKernel {
		sample.Misc = format.ModeKernel
	}
	return sample
}

func (s *script) put(sample *format.Sample) { s.records, _ = s.layout.AppendSample(s.records, sample) }

func (s *script) sample(pid int32, user ...uint64) {
	s.put(s.newSample(pid, append([]uint64{format.ContextUser}, user...)...))
}

func (s *script) bytes(t testing.TB) []byte {
	t.Helper()
	var out bytes.Buffer
	w, err := format.NewPipeWriter(&out, s.layout, &s.features, format.WriterOptions{})
	if err == nil {
		_, err = w.Write(s.records)
	}
	if err == nil {
		err = w.Finish(nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func (s *script) save(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "perf.data")
	if err := os.WriteFile(path, s.bytes(t), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func (s *script) load(t *testing.T, options Options) *Profile {
	t.Helper()
	p, err := Load([]string{s.save(t)}, options)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// requireStacks compares periods by "comm: binary+offset ...", innermost first.
func requireStacks(t *testing.T, p *Profile, want map[string]uint64) {
	t.Helper()
	got := map[string]uint64{}
	for _, s := range p.Samples {
		thread := p.Threads[s.Thread]
		words := []string{thread.Host + thread.Comm + ":"}
		if s.Event > 0 {
			words[0] = p.Events[s.Event].Name + " " + words[0]
		}
		for _, id := range s.Stack() {
			switch l := p.Locations[id]; {
			case len(l.Frames) > 0:
				words = append(words, l.Frames[0].Name)
			case l.Mapping == NoMapping:
				words = append(words, fmt.Sprintf("?%x", l.Address))
			default:
				m := p.Mappings[l.Mapping]
				if l.Address < m.Start || l.Address >= m.Limit {
					t.Errorf("%#x is outside %+v", l.Address, m)
				}
				words = append(words, fmt.Sprintf("%s+%x", strings.Replace(m.Name, "[kernel.kallsyms]", "k", 1), l.Address-m.Start))
			}
		}
		got[strings.Join(words, " ")] += s.Period
	}
	if !maps.Equal(got, want) {
		t.Errorf("stacks are\n%v, want\n%v", got, want)
	}
}
