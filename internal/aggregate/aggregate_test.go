package aggregate

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"gperf/format"
	"gperf/internal/input"
)

func TestForkExecAndRemapping(t *testing.T) {
	s := newScript()
	s.add(1, &format.Fork{PID: 2, TID: 2, ParentPID: 1, ParentTID: 1}, 0)
	s.mmap(1, 0x1000, "/no/b")
	s.sample(1, 0x1010)
	// A return address at the very end of a mapping belongs to it.
	s.sample(2, 0x1010, 0x2000, 0)
	s.add(2, &format.Comm{PID: 2, TID: 2, Name: "new"}, format.MiscCommExec)
	s.put(s.newSample(2, format.ContextKernel, kernelStart+1, format.ContextUser, 0x1020))
	s.mmap(2, 0x7000, "/no/a")
	s.sample(2, 0x7010, 0x1031)
	s.sample(3, 0x1010)
	s.add(3, &format.Comm{PID: 3, TID: 3, Name: "late"}, 0)
	requireStacks(t, s.load(t, Options{}), map[string]uint64{
		"init: b+10": 10, "init: a+10 a+fff": 10, "new: k+1 a+20": 10, "new: a+10 ?1030": 10, "late: ?1010": 10,
	})
}

func TestRecordsTakeEffectInTimeOrder(t *testing.T) {
	s := newScript()
	s.now = 9000
	s.sample(1, 0x1010)
	s.records = s.layout.AppendRecord(s.records, format.Record{Type: format.RecordFinishedRound})
	s.now = 5000
	s.mmap(1, 0x1000, "/no/b")
	requireStacks(t, s.load(t, Options{}), map[string]uint64{"init: b+10": 10})
}

func TestBPFProgramsAreNamedWhileLoaded(t *testing.T) {
	s := newScript()
	program := format.Ksymbol{Addr: 0xffffffffc0000000, Size: 0x100, Kind: format.KsymbolBPF, Name: "bpf_prog_0_count"}
	s.add(1, &program, 0)
	s.put(s.newSample(1, format.ContextKernel, program.Addr+8))
	program.Flags = format.KsymbolUnregister
	s.add(1, &program, 0)
	s.put(s.newSample(1, format.ContextKernel, program.Addr+8))
	requireStacks(t, s.load(t, Options{}), map[string]uint64{"init: bpf_prog_0_count": 10, "init: ?ffffffffc0000008": 10})
}

func TestDeferredCallchains(t *testing.T) {
	s := newScript()
	for _, cookie := range []uint64{7, 7, 6} {
		s.put(s.newSample(1, format.ContextKernel, kernelStart+cookie, format.ContextUserDeferred, cookie))
	}
	s.add(1, &format.DeferredCallchain{Cookie: 7, Callchain: []uint64{0x1010, 0x1021}}, 0)
	s.put(s.newSample(1, format.ContextKernel, kernelStart+8, format.ContextUserDeferred, 8))
	requireStacks(t, s.load(t, Options{}), map[string]uint64{
		"init: k+7 a+10 a+20": 20, "init: k+6 [truncated]": 10, "init: k+8 [truncated]": 10,
	})
}

func TestGroupReadGivesEachMemberItsChange(t *testing.T) {
	leader := clockEvent("leader", 1)
	leader.SampleType |= format.SampleRead
	leader.ReadFormat = format.ReadGroup | format.ReadID
	s := newScript(leader, clockEvent("member", 2))
	for i, values := range [][2]uint64{{5, 100}, {12, 100}, {20, 350}} {
		sample := s.newSample(1, format.ContextUser, 0x1000+uint64(i))
		sample.Read.Counters = []format.Counter{{Value: values[0], ID: 1}, {Value: values[1], ID: 2}}
		s.put(sample)
	}
	requireStacks(t, s.load(t, Options{}), map[string]uint64{
		"init: a+0": 5, "init: a+1": 7, "init: a+2": 8, "member init: a+0": 100, "member init: a+2": 250,
	})
}

func TestLeafIsTheSamplesOwnAddress(t *testing.T) {
	event := clockEvent("cycles", 1)
	event.SampleType |= format.SampleBranchStack
	event.BranchType, event.MaxStack = format.BranchCallStack, 3
	s := newScript(event)
	skidded := s.newSample(1, format.ContextUser, 0x1014, 0x1021)
	skidded.IP = 0x1010
	s.put(skidded)
	userOnly := s.newSample(1, format.ContextUser, 0x1030)
	userOnly.IP, userOnly.Misc = kernelStart+2, format.ModeKernel
	s.put(userOnly)
	lbr := s.newSample(1, format.ContextUser, 0x1040)
	lbr.Branches.Entries = []format.Branch{{From: 0x1050, To: 0x103c}, {From: 0x1060, To: 0x1048}}
	s.put(lbr)
	s.sample(1, 0x1001, 0x1003, 0x1004)
	requireStacks(t, s.load(t, Options{}), map[string]uint64{
		"init: a+10 a+20": 10, "init: k+2 a+30": 10, "init: a+40 a+50 a+60": 10, "init: a+1 a+2 a+3 [truncated]": 10,
	})
	requireStacks(t, s.load(t, Options{LeavesOnly: true}), map[string]uint64{
		"init: a+10": 10, "init: k+2": 10, "init: a+40": 10, "init: a+1": 10,
	})
}

func TestPerfsOffCPUSamplesComeAfterTheExit(t *testing.T) {
	offCPU := clockEvent("offcpu-time", 2)
	offCPU.Config = format.SoftwareBPFOutput
	s := newScript(clockEvent("cpu-clock", 1), offCPU)
	s.sample(1, 0x1010)
	s.sample(1, 0x1010)
	s.add(1, &format.Exit{PID: 1, TID: 1}, 0)
	blocked := s.newSample(1, format.ContextUser, 0x1020)
	blocked.Event, blocked.ID, blocked.Time, blocked.Period = offCPU, 2, 0xfffffffe<<32, 5e8
	s.put(blocked)
	p := s.load(t, Options{})
	requireStacks(t, p, map[string]uint64{"init: a+10": 20, "offcpu-time init: a+20": 5e8})
	if p.Events[1].Unit != Nanoseconds || p.Duration != 1000 {
		t.Errorf("unit %s and duration %v", p.Events[1].Unit, p.Duration)
	}
}

func TestLossesAreCountedOnce(t *testing.T) {
	s := newScript()
	s.add(1, &format.Lost{ID: 1, Count: 30}, 0)
	s.add(1, &format.LostSamples{Count: 2}, 0)
	s.records = s.layout.Append(s.records, &format.LostSamples{Count: 35}, 0, format.Origin{})
	s.records = s.layout.Append(s.records, &format.LostSamples{Count: 900}, format.MiscLostToBPFFilter, format.Origin{})
	if lost := s.load(t, Options{}).Lost; lost != 37 {
		t.Errorf("%d lost, want the recorder's 35 and the hardware's 2", lost)
	}
}

func TestUnknownAndDamagedRecordsLoseNothingElse(t *testing.T) {
	s := newScript()
	s.features.Other = map[format.Feature][]byte{30: []byte("future")}
	for _, r := range []format.Record{{Type: 50, Body: make([]byte, 64)}, {Type: 200}, {Type: format.RecordSample, Body: make([]byte, 8)}} {
		s.records = s.layout.AppendRecord(s.records, r)
		s.sample(1, 0x1010)
	}
	p := s.load(t, Options{})
	requireStacks(t, p, map[string]uint64{"init: a+10": 30})
	if len(p.Faults) != 1 || !errors.Is(p.Faults[0], format.ErrCorrupt) || !strings.Contains(p.Faults[0].Error(), "offset") {
		t.Errorf("faults are %v", p.Faults)
	}
}

func TestSelection(t *testing.T) {
	s := newScript()
	s.add(1, &format.Fork{PID: 2, TID: 2, ParentPID: 1, ParentTID: 1}, 0)
	s.add(2, &format.Comm{PID: 2, TID: 2, Name: "two, too"}, 0)
	s.mmap(2, 0x2000, "/no/b")
	s.now = 1e9
	s.sample(1, 0x1001)
	s.now = 3e9
	second := s.newSample(2, format.ContextUser, 0x2002)
	second.CPU = 3
	s.put(second)
	s.features.FirstSample, s.features.LastSample = 1e9+1000, second.Time
	first, last := map[string]uint64{"init: a+1": 10}, map[string]uint64{"two, too: b+2": 10}
	for arg, want := range map[string]map[string]uint64{
		"--comms=init": first, "--comms=two, too": last, "--pid=2 7\n": last, "--tid=0-1": first, "--cpu=2-3": last,
		"--dsos=b": last, "--dsos=x, /no/a": first, "--time=,2": first, "--time=3.000001,": last, "--time=50%/2": last,
		"--time=0%-10%": first, "--symbols=none": nil,
	} {
		options := Options{Timeline: true}
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		options.Selection.AddFlags(flags)
		if err := flags.Parse([]string{arg}); err != nil {
			t.Fatal(err)
		}
		p := s.load(t, options)
		requireStacks(t, p, want)
		if setsWhole := strings.Contains(arg, "time") || strings.Contains(arg, "cpu"); setsWhole != (p.Events[0].Hidden == 0) {
			t.Errorf("%s hides a period of %d", arg, p.Events[0].Hidden)
		}
		if len(p.Timeline) != len(want) || int(p.Unselected) != 2-len(want) {
			t.Errorf("%s: timeline %v, %d unselected", arg, p.Timeline, p.Unselected)
		}
	}
}

func TestMergeKeepsHostsApartAndAddsPiecesUp(t *testing.T) {
	one, other := newScript(), newScript(clockEvent("faults", 5))
	one.sample(1, 0x1010)
	other.features.Hostname = "h2"
	other.sample(1, 0x1020)
	p, err := Load([]string{one.save(t), other.save(t), one.save(t)}, Options{Timeline: true})
	if err != nil {
		t.Fatal(err)
	}
	requireStacks(t, p, map[string]uint64{"h1init: a+10": 20, "faults h2init: a+20": 10})
	if want := []Tick{{0, 10, 0}, {0, 10, 1}, {0, 10, 0}}; !slices.Equal(p.Timeline, want) || p.SampleCount() != 3 {
		t.Errorf("timeline %v, events %v", p.Timeline, p.Events)
	}
}

func randomScript(seed uint64, samples int) (s *script, periods uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	s = newScript()
	for range samples {
		pid := 1 + random.Int32N(4)
		switch random.IntN(200) {
		case 0:
			s.mmap(pid, 0x800*random.Uint64N(8), "/no/"+string(rune('a'+random.IntN(5))))
		case 1:
			s.records = s.layout.AppendRecord(s.records, format.Record{Type: format.RecordFinishedRound})
		case 2:
			s.add(1, &format.Fork{PID: pid, TID: pid, ParentPID: 1, ParentTID: 1}, 0)
		}
		chain := make([]uint64, 1+random.IntN(4))
		for i := range chain {
			chain[i] = 0x400 * (1 + random.Uint64N(12))
		}
		s.sample(pid, chain...)
		periods += 10
	}
	return s, periods
}

func TestProfileIsTheSameOnAnyNumberOfCores(t *testing.T) {
	s, periods := randomScript(1, 40000)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	want := s.load(t, Options{Timeline: true})
	if want.Events[0].Period != periods {
		t.Errorf("the period is %d, want %d", want.Events[0].Period, periods)
	}
	runtime.GOMAXPROCS(16)
	if got := s.load(t, Options{Timeline: true}); !reflect.DeepEqual(got, want) {
		t.Error("16 cores give another profile than one")
	}
}

func FuzzBuild(f *testing.F) {
	for seed := range uint64(3) {
		s, _ := randomScript(seed, 30)
		f.Add(s.bytes(f))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		reader, err := format.NewReader(bytes.NewReader(data))
		if err != nil {
			return
		}
		defer reader.Close()
		p, err := Build(&input.Recording{Reader: reader}, Options{Timeline: true})
		if err != nil {
			t.Fatalf("damage must give a result with faults, not: %v", err)
		}
		if len(p.Timeline) != int(p.SampleCount()) {
			t.Errorf("%d ticks for %d samples", len(p.Timeline), p.SampleCount())
		}
	})
}
