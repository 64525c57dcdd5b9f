package report

import (
	"fmt"
	"strings"

	"gperf/internal/render/pprof"
)

// labelsFlag is --labels. Alone, "cpu" adds to the usual labels; any other
// list replaces them.
type labelsFlag struct{ pprof.Labels }

func defaultLabels() labelsFlag { return labelsFlag{pprof.DefaultLabels()} }

func (l *labelsFlag) Type() string   { return "list" }
func (l *labelsFlag) String() string { return "" }

func (l *labelsFlag) Set(list string) error {
	if strings.TrimSpace(list) != "cpu" {
		l.Labels = pprof.Labels{}
	}
	switches := map[string]*bool{
		"comm": &l.Comm, "pid": &l.PID, "tid": &l.TID, "cpu": &l.CPU, "host": &l.Host,
		"none": new(bool), "off": new(bool), "": new(bool),
	}
	for name := range strings.SplitSeq(list, ",") {
		on := switches[strings.TrimSpace(name)]
		if on == nil {
			return fmt.Errorf("there is no label %q; choose from comm, pid, tid, cpu and host, or none", name)
		}
		*on = true
	}
	return nil
}
