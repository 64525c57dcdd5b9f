package trace

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"gperf/internal/replay"
	"gperf/internal/syscalls"
)

func TestPercentilesAreWithinAnEighth(t *testing.T) {
	random, tables := rand.New(rand.NewPCG(1, 2)), syscalls.NewTables()
	for range 200 {
		calls := summary{}
		durations := make([]uint64, 1+random.IntN(500))
		for i := range durations {
			durations[i] = random.Uint64N(1 << random.IntN(40))
			calls.addCall(&syscalls.Call{Duration: durations[i], Result: -int64(i % 3)})
		}
		slices.Sort(durations)
		n, row := len(durations), calls.rows(tables)[0]
		if row.Calls != uint64(n) || row.Errors != uint64(n-(n+2)/3) || row.Min != durations[0] || row.Max != durations[n-1] {
			t.Fatalf("%+v from %v", row, durations)
		}
		for percent, got := range map[int]uint64{50: row.P50, 90: row.P90, 99: row.P99} {
			if want := durations[(n*percent+99)/100-1]; max(got, want)-min(got, want) > want/8 {
				t.Fatalf("p%d is %d, want %d", percent, got, want)
			}
		}
	}
}

func TestMilliseconds(t *testing.T) {
	for _, ns := range []uint64{0, 999, 1000, 999_999, 1_000_000, 123_456_789_000, 1<<64 - 1} {
		want := fmt.Sprintf("%6d.%03d", ns/1e6, ns/1e3%1e3)
		if got := string(appendMilliseconds(nil, ns, 10)); got != want {
			t.Errorf("%d ns: got %q, want %q", ns, got, want)
		}
	}
}

func TestOnlyBriefUninterruptedWaitsTakeOneLine(t *testing.T) {
	var output strings.Builder
	p, batch := &printer{output: &output}, &replay.Batch{Out: []byte(" wait\n end\n other\n")}
	wait := func(time uint64) line { return line{time: time, end: 6, flags: syscalls.Unfinished} }
	end := func(time uint64) line {
		return line{time: time, start: 6, resumed: 7, end: 11, flags: syscalls.Resumed}
	}
	p.pageOf(batch).lines = []line{
		wait(1e6), end(2e6),
		wait(3e6), {time: 4e6, start: 11, end: 18, tid: 1}, end(5e6),
		wait(6e6), end(50e6),
		{time: 49e6, kind: lineLostCalls, lost: 7},
	}
	const want = `     0.000 end
     2.000 wait
     3.000 other
     4.000 <... resumed> end
     5.000 wait
    49.000 <... resumed> end
    49.000 (         ): LOST 7 calls
`
	if err := p.write(batch); err != nil || output.String() != want || p.counts != (Counts{Rich: 4, Lost: 7}) {
		t.Errorf("%v, %+v and\n%s", err, p.counts, &output)
	}
}

func TestChoiceTellsCallsFromEvents(t *testing.T) {
	choice, err := ParseChoice([]string{"trace=read,sched:sched_switch/max-stack=2,call-graph=fp/,open*", "page-faults,{a:bb,c:dd}"})
	if err != nil {
		t.Fatal(err)
	}
	var events []string
	for _, spec := range choice.Events {
		events = append(events, spec.Name)
	}
	has := func(name string) bool { return choice.Calls.Has(&syscalls.Syscall{Name: name}) }
	if strings.Join(events, " ") != "sched page-faults a c" || choice.NoCalls || !has("read") || !has("openat") || has("write") {
		t.Errorf("events %v, choice %+v", events, choice.Filter)
	}
}

func TestChoiceTakesPathsWithCommas(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("größe 1,2.o", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"größe 1,2.o", "./größe 1,2.o"} {
		choice, err := ParseChoice([]string{"read," + path + ",write"})
		if err != nil || len(choice.Events) != 1 || choice.Events[0].Name != path || !choice.Calls.Has(&syscalls.Syscall{Name: "write"}) {
			t.Errorf("%s: %v, %v", path, choice.Events, err)
		}
	}
}

func FuzzParseChoice(f *testing.F) {
	for _, seed := range []string{"", "!", "%%stat,!re[a", "a:b/x,y/,read", "{,", "prog.o,close"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, argument string) {
		if choice, err := ParseChoice([]string{argument}); err == nil && choice.NoCalls && len(choice.Events) == 0 {
			t.Errorf("%q selects nothing", argument)
		}
	})
}
