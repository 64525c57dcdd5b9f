package bpfloader

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"gperf/format"
	"gperf/internal/testenv"
	"gperf/probe"
)

func madeUpProgram(name string, kind Kind, instructions ...asm.Instruction) *Program {
	instructions[0] = instructions[0].WithSymbol(name)
	return &Program{Name: name, Section: Section{Text: name, Kind: kind}, spec: &ebpf.ProgramSpec{Instructions: instructions, License: "GPL"}}
}

func TestPrepareSampled(t *testing.T) {
	walks := &Plan{Object: &Object{}, Sampler: madeUpProgram("walks", Sampler, asm.FnGetStackid.Call())}
	plain := &Plan{Object: &Object{}, Sampler: madeUpProgram("plain", Sampler, asm.Return())}
	precise := format.Attr{}
	precise.SetPrecise(2)
	whole := precise
	whole.SampleType = format.SampleCallchain
	partial := whole
	partial.Flags |= format.FlagExcludeCallchainUser

	for i, c := range []struct {
		plan       *Plan
		attr, want format.Attr
	}{{walks, precise, whole}, {walks, partial, whole}, {walks, whole, whole}, {walks, format.Attr{}, format.Attr{}}, {plain, precise, precise}} {
		free, fixed := c.attr, c.attr
		if err := c.plan.PrepareSampled(&free, false); err != nil || free != c.want {
			t.Errorf("case %d: got %+v, %v; want %+v", i, free, err, c.want)
		}
		err := c.plan.PrepareSampled(&fixed, true)
		if conflict := c.attr != c.want; fixed != c.attr || errors.Is(err, ErrCallchain) != conflict || errors.Is(err, syscall.EPROTO) != conflict {
			t.Errorf("case %d, fixed by the user: got %+v, %v", i, fixed, err)
		}
	}
}

func TestFailedLoadLeavesNothing(t *testing.T) {
	testenv.BPF(t)
	good := madeUpProgram("good", Tracepoint, asm.Mov.Imm(asm.R0, 0), asm.Return())
	bad := madeUpProgram("bad", Tracepoint, asm.LoadMem(asm.R0, asm.R9, 0, asm.Word), asm.Return())
	good.Target, bad.Target = "syscalls:sys_enter_sync", "syscalls:sys_exit_sync"
	plan, err := (&Object{Programs: []*Program{good, bad}, spec: &ebpf.CollectionSpec{}}).Plan(&probe.Resolver{})
	if err != nil {
		t.Fatal(err)
	}
	before, _ := os.ReadDir("/proc/self/fd")
	_, err = plan.Load(Options{})
	failure, found := errors.AsType[*Error](err)
	if !found || failure.Section != "bad" || len(failure.Log) == 0 || !errors.Is(err, ErrVerifier) || !errors.As(err, new(*ebpf.VerifierError)) {
		t.Errorf("got %v", err)
	}
	if after, _ := os.ReadDir("/proc/self/fd"); len(after) > len(before) {
		t.Errorf("%d descriptors became %d", len(before), len(after))
	}
}

func TestEveryFilterTermLoads(t *testing.T) {
	testenv.BPF(t)
	text := "cpu >= 0"
	for _, name := range []string{"ip", "pid", "uid", "addr", "time", "txn", "weight2", "mem_lvl"} {
		text += ", " + name + " != 010 || " + name + " & 0x8000000000000000"
	}
	filter, err := ParseFilter(text)
	if err != nil {
		t.Fatal(err)
	}
	if got := filter.groups[1][0].value; got != 10 {
		t.Errorf("010 reads as %d", got)
	}
	if want := format.SampleAddr | format.SampleTransaction | format.SampleWeightStruct | format.SampleDataSrc; filter.Fields() != want {
		t.Errorf("the filter asks for %v, want %v", filter.Fields(), want)
	}
	loaded, err := LoadFilter(filter, nil)
	if err != nil {
		t.Fatal(err)
	}
	if err := loaded.Close(); err != nil {
		t.Error(err)
	}
}
