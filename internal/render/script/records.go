package script

import (
	"fmt"

	"gperf/format"
	"gperf/internal/replay"
	"gperf/internal/text"
)

// Show chooses the records that are printed besides samples.
type Show struct {
	Lost, Task, Mmap, BPF, Switch bool
}

// describe returns perf's text for a record, or "" if it is not to be shown.
func (show Show) describe(item *replay.Item) string {
	switch r := item.Decoded.(type) {
	case *format.Lost:
		return when(show.Lost, " lost %d", r.Count)
	case *format.LostSamples:
		// Without a time, it is a recorder's total of the losses shown already.
		return when(show.Lost && item.Time != 0, " lost %d", r.Count)
	case *format.Comm:
		return when(show.Task, "%s: %s:%d/%d", when(item.Misc&format.MiscCommExec != 0, " exec"), r.Name, r.PID, r.TID)
	case *format.Fork:
		return when(show.Task, "(%d:%d):(%d:%d)", r.PID, r.TID, r.ParentPID, r.ParentTID)
	case *format.Exit:
		return when(show.Task, "(%d:%d):(%d:%d)", r.PID, r.TID, r.ParentPID, r.ParentTID)
	case *format.Mmap:
		if show.Mmap {
			return describeMmap(r, item.Misc)
		}
	case *format.Ksymbol:
		return when(show.BPF, " addr %x len %d type %d flags 0x%x name %s", r.Addr, r.Size, r.Kind, r.Flags, r.Name)
	case *format.BPFEvent:
		return when(show.BPF, " type %d, flags %d, id %d", r.Kind, r.Flags, r.ID)
	case *format.Switch:
		if show.Switch {
			return describeSwitch(r, item.Misc)
		}
	}
	return ""
}

func when(shown bool, layout string, args ...any) string {
	if !shown {
		return ""
	}
	return text.Safe(fmt.Sprintf(layout, args...))
}

// alternateHex is C's %#x, which gives 0 no prefix.
func alternateHex(n uint64) string {
	if n == 0 {
		return "0"
	}
	return fmt.Sprintf("%#x", n)
}

func describeMmap(r *format.Mmap, misc format.Misc) string {
	var identity, access string
	switch {
	case r.Plain && misc&format.MiscMmapData != 0:
		access = "r"
	case r.Plain:
		access = "x"
	default:
		const mapShared = 1
		letters := []byte("rwxs")
		for i := range 3 {
			if r.Prot&(1<<i) == 0 {
				letters[i] = '-'
			}
		}
		if r.Flags&mapShared == 0 {
			letters[3] = 'p'
		}
		access = string(letters)
		if identity = fmt.Sprintf(" <%x>", r.BuildID); len(r.BuildID) == 0 {
			identity = fmt.Sprintf(" %02x:%02x %d %d", r.Major, r.Minor, r.Inode, r.Generation)
		}
	}
	return fmt.Sprintf(" %d/%d: [%s(%s) @ %s%s]: %s %s", r.PID, r.TID,
		alternateHex(r.Start), alternateHex(r.Size), alternateHex(r.Offset), identity, access, text.Safe(r.Path))
}

func describeSwitch(r *format.Switch, misc format.Misc) string {
	direction, other := "IN", "prev"
	if misc&format.MiscSwitchOut != 0 {
		direction, other = "OUT"+when(misc&format.MiscSwitchPreempt != 0, " preempt"), "next"
	}
	return fmt.Sprintf(" %-11s%s", direction, when(r.CPUWide, "  %s pid/tid: %5d/%-5d", other, r.OtherPID, r.OtherTID))
}
