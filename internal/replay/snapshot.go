package replay

import (
	"maps"
	"slices"

	"gperf/format"
)

// AppendSnapshot appends the records from which a new recording would learn
// the machine's present state: the kernel's code, and each living thread with
// its name and mappings.
func (m *Machine) AppendSnapshot(dst []byte, layout *format.Layout) []byte {
	add := func(body format.Body, misc format.Misc) { dst = layout.Append(dst, body, misc, format.Origin{}) }
	if m.kernel.image.record != nil {
		add(m.kernel.image.record, format.ModeKernel)
	}
	m.kernel.rest.each(func(code *mapping) { add(code.record, format.ModeKernel) })

	described := map[*process]bool{}
	for _, tid := range slices.Sorted(maps.Keys(m.tasks)) {
		t := m.tasks[tid]
		if t.exited {
			continue
		}
		pid := t.thread.PID
		if t.thread.named {
			add(&format.Comm{PID: pid, TID: tid, Name: t.thread.Comm}, 0)
		}
		if described[t.process] {
			continue
		}
		described[t.process] = true
		t.process.space.each(func(part *mapping) {
			record := *part.record.(*format.Mmap)
			record.PID, record.TID = pid, tid
			record.Offset += part.start - record.Start
			record.Start, record.Size = part.start, part.end-part.start
			if part.executable {
				add(&record, format.ModeUser)
			} else {
				add(&record, format.ModeUser|format.MiscMmapData)
			}
		})
	}
	return dst
}
