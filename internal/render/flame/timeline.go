package flame

import "gperf/internal/aggregate"

// maxBuckets gives the strip about as many steps as a screen has pixels.
const maxBuckets = 2000

// timeline finds the recorded samples behind each of a profile's Samples.
type timeline struct {
	profile                 *aggregate.Profile
	bucketCount, bucketTime uint64
	// The indexes into Timeline of sample i are ticks[starts[i]:starts[i+1]].
	ticks, starts []uint32
}

func newTimeline(profile *aggregate.Profile) *timeline {
	t := &timeline{profile: profile, bucketCount: 1}
	var end uint64
	for _, tick := range profile.Timeline {
		end = max(end, tick.Time)
	}
	if end == 0 {
		return t
	}
	// A round length gives round ends to the ranges that users select.
	for power := uint64(1); t.bucketTime == 0; power *= 10 {
		for _, length := range [...]uint64{5 * power, 2 * power, power} {
			if end/length < maxBuckets {
				t.bucketTime, t.bucketCount = length, end/length+1
			}
		}
	}
	t.ticks, t.starts = make([]uint32, len(profile.Timeline)), make([]uint32, len(profile.Samples)+1)
	for _, tick := range profile.Timeline {
		t.starts[tick.Sample]++
	}
	for i := range profile.Samples {
		t.starts[i+1] += t.starts[i]
	}
	for i, tick := range profile.Timeline {
		t.starts[tick.Sample]--
		t.ticks[t.starts[tick.Sample]] = uint32(i)
	}
	return t
}

func (t *timeline) appendCells(dst []cell, index uint32) []cell {
	sample := t.profile.Samples[index]
	c := cell{count: sample.Count, period: sample.Period, thread: sample.Thread, event: sample.Event}
	if t.bucketTime == 0 {
		return append(dst, c)
	}
	for _, i := range t.ticks[t.starts[index]:t.starts[index+1]] {
		tick := &t.profile.Timeline[i]
		c.count, c.period, c.bucket = 1, tick.Period, uint16(tick.Time/t.bucketTime)
		dst = append(dst, c)
	}
	return dst
}
