package table

import (
	"cmp"
	"fmt"
	"path"
	"strconv"

	"gperf/internal/aggregate"
	"gperf/internal/render/calltree"
	"gperf/internal/text"
)

// cells holds a value for each sort key in use.
type cells [len(keyNames)]string

const inlinedMark = " (inlined)"

// tableFrame spells a frame as perf's table does.
func tableFrame(withLines bool) func(calltree.Frame) calltree.Frame {
	return func(f calltree.Frame) calltree.Frame {
		if f.Binary = cmp.Or(f.Binary, "[unknown]"); f.Unnamed {
			f.Name = fmt.Sprintf("0x%016x", f.Address)
		} else if f.Kind == calltree.Inlined {
			f.Name += inlinedMark
		}
		if !withLines {
			f.File, f.Line = "", 0
		}
		return f
	}
}

func frameCell(key sortKey, f calltree.Frame) string {
	switch {
	case key == keyDSO:
		return f.Binary
	case key == keySymbol && f.InKernel:
		return "[k] " + f.Name
	case key == keySymbol:
		return "[.] " + f.Name
	case f.File == "":
		return f.Name
	}
	return path.Base(f.File) + ":" + strconv.Itoa(f.Line)
}

// taskNames gives each thread the last name under which it was sampled, since
// one row stands for it before and after an exec or a rename.
type taskNames map[taskID]string

type taskID struct {
	tid  int32
	host string
}

func nameTasks(profile *aggregate.Profile) taskNames {
	names := taskNames{}
	// A process goes by its main thread's name, or failing that by another's.
	for _, t := range profile.Threads {
		names[taskID{t.PID, t.Host}] = text.Safe(t.Comm)
	}
	for _, t := range profile.Threads {
		names[taskID{t.TID, t.Host}] = text.Safe(t.Comm)
	}
	return names
}

func (names taskNames) cell(key sortKey, t aggregate.Thread, cpu int16) string {
	switch key {
	case keyPID, keyTID:
		return fmt.Sprintf("%7d:%s", t.TID, names[taskID{t.TID, t.Host}])
	case keyTGID:
		return fmt.Sprintf("%7d:%s", t.PID, names[taskID{t.PID, t.Host}])
	case keyCPU:
		return fmt.Sprintf("%03d", cpu)
	case keyHost:
		return text.Safe(cmp.Or(t.Host, "[unknown]"))
	}
	return text.Safe(t.Comm)
}
