package calltree

import (
	"fmt"
	"math"
	"strings"

	"gperf/internal/aggregate"
	"gperf/internal/selection"
	"gperf/internal/text"
)

// The sides of a Comparison.
const (
	Before = iota
	After
)

// Weights holds a summed period for each side.
type Weights [2]uint64

// Change returns by how much the weight grew.
func (w Weights) Change() float64 { return float64(w[After]) - float64(w[Before]) }

// Growth writes the change as a percentage of the earlier weight.
func (w Weights) Growth() string {
	switch {
	case w[Before] == 0:
		return "new"
	case w[After] == 0:
		return "gone"
	}
	return fmt.Sprintf("%+.1f%%", 100*w.Change()/float64(w[Before]))
}

// Comparison holds the stacks of one event in two profiles. Functions are the
// same if their names are, since a new build often has a new path.
type Comparison struct {
	*Stacks
	Events [2]aggregate.Event
	// Totals sums Weight over each side.
	Totals Weights

	firstAfter int
	scale      float64
}

// Compare pairs the first event that has samples in both profiles. normalize
// scales after to before's total, which compares shares instead of amounts.
func Compare(before, after *aggregate.Profile, normalize bool) (*Comparison, error) {
	for i, a := range before.Events {
		for j, b := range after.Events {
			if a.Samples > 0 && b.Samples > 0 && sameMeasure(a.Name, b.Name) {
				return newComparison(Source{before, i}, Source{after, j}, normalize), nil
			}
		}
	}
	return nil, fmt.Errorf("the recordings have no sampled event in common (%s, against %s); record both with the same -e",
		sampledEvents(before), sampledEvents(after))
}

// sameMeasure reports whether two events differ at most in their modifiers or terms.
func sameMeasure(a, b string) bool {
	bare := func(name string) string {
		name = selection.WithoutModifiers(name)
		if event, terms, _ := strings.Cut(name, "/"); strings.Contains(terms, "=") && !strings.Contains(terms, "event=") && !strings.Contains(terms, "config=") {
			return event
		}
		return name
	}
	return bare(a) == bare(b)
}

func sampledEvents(profile *aggregate.Profile) string {
	var names []string
	for _, event := range profile.Events {
		if event.Samples > 0 {
			names = append(names, text.Safe(event.Name))
		}
	}
	if names == nil {
		return "no samples"
	}
	return strings.Join(names, " ")
}

func newComparison(before, after Source, normalize bool) *Comparison {
	c := &Comparison{Stacks: Build(byName, before, after), scale: 1}
	c.Events = [2]aggregate.Event{before.Profile.Events[before.Event], after.Profile.Events[after.Event]}
	for range before.samples() {
		c.firstAfter++
	}
	if normalize {
		c.scale = float64(c.Events[Before].Period) / float64(max(c.Events[After].Period, 1))
	}
	for i := range c.Samples {
		c.Totals[c.Side(i)] += c.Weight(i)
	}
	return c
}

func byName(f Frame) Frame {
	if f.Kind == Command {
		return Frame{Name: "all", Kind: Command}
	}
	return Frame{Name: f.Name}
}

// Side returns Before or After.
func (c *Comparison) Side(sample int) int {
	if sample < c.firstAfter {
		return Before
	}
	return After
}

// Weight returns a sample's period, scaled if the comparison is normalized.
func (c *Comparison) Weight(sample int) uint64 {
	if c.Side(sample) == Before {
		return c.Samples[sample].Period
	}
	return uint64(math.Round(float64(c.Samples[sample].Period) * c.scale))
}

// Paths returns every sample's whole stack, weighted by Weight.
func (c *Comparison) Paths() []Path {
	paths := c.Stacks.Paths()
	for i := range paths {
		paths[i].Weight = c.Weight(i)
	}
	return paths
}

// Amount writes a weight in the event's unit.
func (c *Comparison) Amount(weight uint64) string { return Amount(weight, c.Events[Before].Unit) }

// Summary says in a line what is compared and how the total changed.
func (c *Comparison) Summary() string {
	a, b := c.Events[Before], c.Events[After]
	summary := fmt.Sprintf("%s: %s in %d samples before, %s in %d after (%s)", text.Safe(a.Name),
		c.Amount(a.Period), a.Samples, c.Amount(b.Period), b.Samples, Weights{a.Period, b.Period}.Growth())
	if c.scale != 1 {
		summary += fmt.Sprintf("; after is scaled by %.3g", c.scale)
	}
	return summary
}
