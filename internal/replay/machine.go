package replay

import (
	"math"
	"strconv"

	"gperf/format"
	"gperf/internal/symbol"
)

// Thread is a thread under one name. It never changes: a new name makes a new
// Thread.
type Thread struct {
	// ID numbers the replay's Threads in order of appearance.
	ID       uint32
	PID, TID int32
	// Comm is ":TID" until the recording names the thread.
	Comm  string
	named bool
	// firstName is set when a nameless thread gets one.
	firstName string
}

// SettledComm is Comm, except that the first name which a thread got also
// covers the time before. Call it only once the replay is over.
func (t *Thread) SettledComm() string {
	if t.firstName != "" {
		return t.firstName
	}
	return t.Comm
}

type task struct {
	thread  *Thread
	process *process
	exited  bool
}

type process struct {
	space *space
	// beforeExec is the image that an exec in progress would return to.
	beforeExec *space
	tasks      int
}

// kernelSpace never changes, like the space in it.
type kernelSpace struct {
	// image is apart from the rest because old recorders stretch it over the
	// modules.
	image mapping
	rest  *space
}

// view is every address that a thread sees at one moment.
type view struct {
	user, beforeExec *space
	kernel           *kernelSpace
}

// Machine follows the threads and mappings that records describe.
type Machine struct {
	// ForgetExited keeps memory flat over a long live run, by dropping threads
	// well after their exit. A recording on disk cannot use it: perf's off-CPU
	// samples come after every exit.
	ForgetExited bool

	store     *symbol.Store
	binaries  []*Binary
	bySymbols map[*symbol.Binary]*Binary
	tasks     map[int32]*task
	processes map[int32]*process
	kernel    *kernelSpace
	threads   uint32
	exits     []exit
}

type exit struct {
	task *task
	time uint64
}

// NewMachine returns a machine with nothing mapped, whose binaries come from
// store.
func NewMachine(store *symbol.Store) *Machine {
	return &Machine{
		store:     store,
		bySymbols: map[*symbol.Binary]*Binary{},
		tasks:     map[int32]*task{},
		processes: map[int32]*process{},
		kernel:    new(kernelSpace),
	}
}

// Binaries returns every binary that was mapped, by ID.
func (m *Machine) Binaries() []*Binary { return m.binaries }

// Apply takes in one record. It returns the binary that a mapping shows, and
// nil for other records.
func (m *Machine) Apply(body format.Body, misc format.Misc) *Binary {
	switch r := body.(type) {
	case *format.Mmap:
		return m.mmap(r, misc)
	case *format.Ksymbol:
		return m.ksymbol(r)
	case *format.Comm:
		m.comm(r, misc)
	case *format.Fork:
		m.fork(r, misc)
	case *format.Exit:
		m.exit(r)
	case *format.BuildID:
		m.store.AddBuildID(r)
	}
	return nil
}

// task finds a thread, or makes up one that the recording has not announced.
func (m *Machine) task(pid, tid int32) *task {
	t := m.tasks[tid]
	if t != nil && (t.thread.PID == pid || pid == -1) {
		return t
	}
	made := m.newTask(pid, tid)
	switch {
	case t != nil && t.thread.PID == -1 && t.thread.named:
		m.rename(made, t.thread.Comm)
	case tid == 0:
		m.rename(made, "swapper")
	}
	return made
}

func (m *Machine) newTask(pid, tid int32) *task {
	if old := m.tasks[tid]; old != nil {
		m.forget(old)
	}
	p := m.processes[pid]
	if p == nil {
		p = new(process)
		m.processes[pid] = p
	}
	p.tasks++
	t := &task{process: p, thread: m.newThread(Thread{PID: pid, TID: tid, Comm: ":" + strconv.Itoa(int(tid))})}
	m.tasks[tid] = t
	return t
}

func (m *Machine) newThread(t Thread) *Thread {
	t.ID = m.threads
	m.threads++
	return &t
}

func (m *Machine) forget(t *task) {
	if m.tasks[t.thread.TID] != t {
		return
	}
	delete(m.tasks, t.thread.TID)
	if t.process.tasks--; t.process.tasks == 0 && m.processes[t.thread.PID] == t.process {
		delete(m.processes, t.thread.PID)
	}
}

func (m *Machine) rename(t *task, name string) {
	old := t.thread
	if old.named && old.Comm == name {
		return
	}
	if !old.named {
		old.firstName = name
	}
	t.thread = m.newThread(Thread{PID: old.PID, TID: old.TID, Comm: name, named: true})
}

func (m *Machine) view(t *task) view { return view{t.process.space, t.process.beforeExec, m.kernel} }

func (m *Machine) comm(r *format.Comm, misc format.Misc) {
	t := m.task(r.PID, r.TID)
	m.rename(t, r.Name)
	if misc&format.MiscCommExec != 0 {
		// A thread that execs takes over the ID of the leader, which has exited.
		t.exited = false
		t.process.beforeExec, t.process.space = t.process.space, nil
	}
}

func (m *Machine) fork(r *format.Fork, misc format.Misc) {
	if r.TID == r.ParentTID {
		// simpleperf announces running threads as their own parents.
		m.task(r.PID, r.TID)
		return
	}
	parent := m.task(r.ParentPID, r.ParentTID)
	if r.PID == r.TID && r.PID != r.ParentPID {
		born := new(process)
		if misc&format.MiscForkSynthesized == 0 {
			born.space = parent.process.space
		}
		m.processes[r.PID] = born
	}
	child := m.newTask(r.PID, r.TID)
	if parent.thread.named {
		m.rename(child, parent.thread.Comm)
	}
}

// exitGrace is how long a thread is remembered, in nanoseconds. It goes on
// running, and being sampled, after its exit record.
const exitGrace = 10e9

func (m *Machine) exit(r *format.Exit) {
	t := m.task(r.PID, r.TID)
	t.exited = true
	if !m.ForgetExited {
		return
	}
	m.exits = append(m.exits, exit{t, r.Time})
	for m.exits[0].time+exitGrace < r.Time {
		if old := m.exits[0].task; old.exited {
			m.forget(old)
		}
		m.exits = m.exits[1:]
	}
}

func endOf(start, size uint64) uint64 { return start + min(size, math.MaxUint64-start) }

func (m *Machine) mmap(r *format.Mmap, misc format.Misc) *Binary {
	mode := misc.Mode()
	if mode == format.ModeGuestKernel || mode == format.ModeGuestUser {
		return nil
	}
	ref := symbol.RefOf(r, mode == format.ModeKernel)
	const protExec = 4
	made := mapping{
		start: r.Start, end: endOf(r.Start, r.Size), record: r, generated: ref.Kind == symbol.JIT,
		executable: misc&format.MiscMmapData == 0 && (r.Plain || r.Prot == 0 || r.Prot&protExec != 0),
	}
	switch ref.Kind {
	case symbol.File:
		made.bias = r.Offset - r.Start
	case symbol.VDSO:
		made.bias = -r.Start
	case symbol.Kernel:
		if r.Size == 0 {
			// Its recorder was not allowed to see kernel addresses.
			made.end = math.MaxUint64
		}
	}
	m.attach(&made, ref)
	switch ref.Kind {
	case symbol.Kernel:
		m.kernel = &kernelSpace{made, m.kernel.rest}
	case symbol.Module:
		m.kernel = &kernelSpace{m.kernel.image, m.kernel.rest.with(made)}
	default:
		p := m.task(r.PID, r.TID).process
		p.space = p.space.with(made)
	}
	return made.binary
}

func (m *Machine) ksymbol(r *format.Ksymbol) *Binary {
	made := mapping{start: r.Addr, end: endOf(r.Addr, uint64(r.Size)), record: r, executable: true}
	if r.Flags&format.KsymbolUnregister != 0 {
		m.kernel = &kernelSpace{m.kernel.image, m.kernel.rest.without(made.start, made.end)}
		return nil
	}
	m.attach(&made, symbol.RefOfKsymbol(r))
	m.kernel = &kernelSpace{m.kernel.image, m.kernel.rest.with(made)}
	return made.binary
}
