//go:build linux

package main

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
)

// A comparison holds a row's runs. Those with one index ran in turn.
type comparison struct {
	ours, peer, bare []measurement
	peerOnce         bool
	peerError        error
}

func printHeader(runs int, scale float64) {
	fmt.Printf("Medians of %d runs at scale %g on %d cores. The ratio is the peer's time over gperf's. "+
		"A recorder's CPU time and peak memory are its own, without its workload's.\n\n", runs, scale, runtime.NumCPU())
	printCells("Job", "Peer", "Ratio", "Goal", "Time", "CPU", "Peak", "Peer's time", "CPU", "Peak", "Notes")
	fmt.Println("|---|---|--:|---|--:|--:|--:|--:|--:|--:|---|")
}

func printCells(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func printUnmeasured(r row, why string) {
	printCells(r.name, r.peerName, "", r.goal, "", "", "", "", "", "", why)
}

func (c *comparison) print(r row) {
	var ratio string
	var notes []string
	if _, absent := errors.AsType[absentError](c.peerError); absent {
		ratio = "absent"
	} else if c.peerError != nil {
		ratio, c.peer = "peer failed", nil
	} else if len(c.peer) > 0 {
		ratio = fmt.Sprintf("%.1fx", median(len(c.peer), func(i int) float64 { return c.peer[i].wall / c.ours[i].wall }))
		if c.peer[0].stopped {
			ratio = "over " + ratio
		}
	}
	for _, side := range []struct {
		name string
		runs []measurement
	}{{"gperf", c.ours}, {"peer", c.peer}} {
		if facts := c.facts(side.runs); len(facts) > 0 {
			notes = append(notes, side.name+": "+strings.Join(facts, ", "))
		}
	}
	if r.runs > 1 {
		notes = append(notes, fmt.Sprint(r.runs, " runs"))
	}
	if c.peerOnce {
		notes = append(notes, "peer ran once")
	}
	printCells(slices.Concat([]string{r.name, r.peerName, ratio, r.goal}, costs(c.ours), costs(c.peer), []string{strings.Join(notes, "; ")})...)
}

func costs(runs []measurement) []string {
	if len(runs) == 0 {
		return []string{"", "", ""}
	}
	return []string{
		seconds(median(len(runs), func(i int) float64 { return runs[i].wall })),
		seconds(median(len(runs), func(i int) float64 { return runs[i].cpu })),
		fmt.Sprintf("%.0f MiB", median(len(runs), func(i int) float64 { return runs[i].peak })/(1<<20)),
	}
}

// facts describes what a recorder did to its workload and what it kept.
func (c *comparison) facts(runs []measurement) (facts []string) {
	if len(runs) == 0 {
		return nil
	}
	if runs[0].stopped {
		return []string{"stopped at the time limit"}
	}
	if len(c.bare) == 0 {
		return nil
	}
	facts = append(facts, fmt.Sprintf("workload takes %.2fx", median(len(runs), func(i int) float64 { return runs[i].workload / c.bare[i].workload })))
	if written := median(len(runs), func(i int) float64 { return runs[i].written }); written > 0 {
		facts = append(facts, fmt.Sprintf("%.1f MB", written/1e6))
	}
	for _, run := range runs { // a median would hide a loss
		if run.lost != "" && !slices.Contains(facts, run.lost) {
			facts = append(facts, run.lost)
		}
	}
	return facts
}

func seconds(value float64) string {
	if value < 1 {
		return fmt.Sprintf("%.0f ms", 1000*value)
	}
	return fmt.Sprintf("%.2f s", value)
}

func median(n int, value func(int) float64) float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = value(i)
	}
	slices.Sort(values)
	return (values[(n-1)/2] + values[n/2]) / 2
}
