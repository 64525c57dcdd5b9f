package capture

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"gperf/format"
	"gperf/internal/event"
	"gperf/internal/text"
)

const (
	sideRingSize = 512 << 10
	minRingSize  = 512 << 10
	// stormRingSize suits an event whose rate nobody knows.
	stormRingSize = 16 << 20
	maxRingSize   = 1 << 30
)

// ParseRingSize reads the value of -m: a number of pages, or a size that ends
// in B, K, M or G. It returns bytes, rounded up to a power of two pages.
func ParseRingSize(value string) (int, error) {
	size, err := ParseSize(value)
	if _, bad := strconv.Atoi(value); bad == nil {
		size = min(size, maxRingSize) * int64(os.Getpagesize())
	}
	if err != nil || size > maxRingSize {
		return 0, fmt.Errorf("%q is neither a number of pages nor a size such as 4M, up to 1G", value)
	}
	return roundRingSize(int(size)), nil
}

// ParseSize reads a positive number of bytes, such as 4096, 512K or 1.5GiB.
func ParseSize(value string) (int64, error) {
	number := strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(value), "IB"), "B")
	shift := 0
	if i := strings.IndexAny(number, "KMGT"); i >= 0 && i == len(number)-1 {
		number, shift = number[:i], 10+10*strings.IndexByte("KMGT", number[i])
	}
	size, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if size *= float64(int64(1) << shift); err != nil || !(size >= 1 && size < 1<<62) {
		return 0, fmt.Errorf("%q is not a size such as 500K, 100M or 2G", value)
	}
	return int64(size), nil
}

func roundRingSize(size int) int { return max(1<<bits.Len(uint(size-1)), os.Getpagesize()) }

// ringSizeFor returns room for what events write on one CPU in an eighth of a
// second, which is longer than the drain waits for its turn on a busy machine.
func ringSizeFor(events []*Event) int {
	const sampleSize = 256 // without the stack's copy
	var size, least uint64 = 0, minRingSize
	for _, e := range events {
		var rate uint64
		switch {
		case e.watcher || e.Period == 0:
		case e.Has(format.FlagFreq):
			rate = e.Period
		case e.IsClock():
			rate = 1e9 / e.Period
		default:
			least = stormRingSize
		}
		size += rate * uint64(sampleSize+e.StackUser) / 8
	}
	return roundRingSize(int(min(max(size, least), 2*stormRingSize)))
}

// ringSet is the events that share a ring on each CPU.
type ringSet struct {
	events []*Event
	size   int
	// side marks the rings for tasks and mappings.
	side bool
}

func (s *Session) planRings() []ringSet {
	sets := []ringSet{{side: true, size: sideRingSize}, {}}
	for _, e := range slices.Concat(s.Events, s.watchers) {
		switch {
		case e.Virtual:
		case e.OwnRing:
			sets = append(sets, ringSet{events: []*Event{e}, size: e.RingSize})
		case e.watcher && !e.Has(format.FlagContextSwitch):
			sets[0].events = append(sets[0].events, e)
		default:
			sets[1].events = append(sets[1].events, e)
		}
	}
	sets = slices.DeleteFunc(sets, func(set ringSet) bool { return len(set.events) == 0 })
	// Left to itself, gperf locks no more than a small share of memory.
	share := roundRingSize(max(int(totalMemory()/32)/len(s.CPUs)/len(sets), minRingSize))
	for i, set := range sets {
		sets[i].size = roundRingSize(cmp.Or(set.size, s.config.RingSize, min(ringSizeFor(set.events), share)))
	}
	return sets
}

// mapRings creates the rings, halving the largest until all fit in the memory
// that this user may lock. Only trying tells: other processes of the same user
// draw on the same allowance.
func (s *Session) mapRings() error {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) == nil {
		_ = unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: limit.Max, Max: limit.Max})
	}
	sets := s.planRings()
	for largest := slices.MaxFunc(sets, func(a, b ringSet) int { return a.size - b.size }).size; ; largest = s.shrunkTo {
		err := s.mapRingsUpTo(sets, largest)
		if !errors.Is(err, errNoRoom) {
			s.config.Logf("rings of up to %s on each CPU", text.Size(int64(largest)))
			return cmp.Or(err, s.fitStacks())
		}
		s.unmapRings()
		if s.shrunkTo = largest / 2; largest == os.Getpagesize() {
			return fmt.Errorf("%w; raise 'ulimit -l' or the sysctl kernel.perf_event_mlock_kb, or end your other recordings", err)
		}
	}
}

func (s *Session) mapRingsUpTo(sets []ringSet, largest int) error {
	for _, set := range sets {
		size, list := min(set.size, largest), &s.rings
		if set.side {
			list = &s.sideRings
			if s.shrunkTo > 0 {
				size = min(size, max(largest/16, 32<<10))
			}
		}
		byCPU := map[int]*ring{}
		for _, e := range set.events {
			e.rings = byCPU
			for _, cpu := range s.cpusOf(e) {
				if byCPU[cpu] != nil {
					continue
				}
				r, err := s.newRing(cpu, size, set.side)
				if err != nil {
					return err
				}
				r.ownLoss = e.OwnRing && e.CountLost != nil
				byCPU[cpu], *list = r, append(*list, r)
			}
		}
	}
	return nil
}

func (s *Session) unmapRings() {
	for _, r := range slices.Concat(s.rings, s.sideRings) {
		r.close()
	}
	s.rings, s.sideRings = nil, nil
}

// fitStacks copies less of each stack where a ring would otherwise hold only a
// few samples: a shorter stack is better than a lost one.
func (s *Session) fitStacks() error {
	for _, e := range s.Events {
		for _, r := range e.rings {
			size := uint32(len(r.data))
			if e.CallGraph.Mode == event.StacksUnwind && e.CallGraph.StackSize == 0 {
				if room := max(size/16, min(size/4, 8192)); room < e.StackUser {
					e.StackUser = room
					s.notef("stacks deeper than %s may be cut short, to suit rings of %s; %s",
						text.Size(int64(room)), text.Size(int64(size)), s.ringAdvice())
				}
			}
			if e.StackUser >= size {
				return fmt.Errorf("a sample with %d bytes of stack does not fit in a ring of %s; raise -m or 'ulimit -l', or copy less stack",
					e.StackUser, text.Size(int64(size)))
			}
		}
	}
	return nil
}

// ringAdvice says how to get larger rings.
func (s *Session) ringAdvice() string {
	if s.shrunkTo > 0 {
		return "raise 'ulimit -l', the limit on locked memory"
	}
	return "use a larger -m"
}
