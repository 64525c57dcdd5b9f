package bpfloader

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/cilium/ebpf"

	"gperf/internal/objfile"
	"gperf/internal/strerror"
	"gperf/internal/text"
	"gperf/probe"
)

// Stage is the step at which something failed. The same errno means different
// things at each, so each has its own table of messages.
type Stage int

const (
	StageOpen   Stage = iota // reading the file
	StageParse               // section names, terms and filters
	StageProbe               // finding sites and creating probes
	StageLoad                // creating maps and verifying programs
	StageAttach              // joining programs to hooks and events to maps
)

// Code is a cause of failure that this package finds by itself. Test for one
// with errors.Is.
type Code int

const (
	ErrNotObject Code = iota + 1 // the file is not a BPF object
	ErrDamaged                   // the object cannot be decoded

	ErrSection    // a section's name cannot be parsed
	ErrSleepable  // a section asks for a sleepable program
	ErrGroup      // a probe has a group other than Group
	ErrNoName     // a probe has no name
	ErrPrefixKey  // a section has an unknown KEY=VALUE; prefix
	ErrBoolean    // a prefix's value is neither yes nor no
	ErrTerm       // a term has the wrong form
	ErrNoValue    // a term lacks =VALUE
	ErrTermKey    // a map term is neither .value nor .event
	ErrNoMap      // the object has no such map
	ErrNoGlobal   // the object has no such variable
	ErrValue      // a term's value is of the wrong kind
	ErrMapType    // the map's type does not suit the term
	ErrKeySize    // the map's keys are not 4 bytes
	ErrValueSize  // the map's values are not 1, 2, 4 or 8 bytes
	ErrIndex      // an index lies beyond the map
	ErrFilter     // a sample filter cannot be parsed
	ErrNoPrograms // nothing in the object would ever run

	ErrNoTracepoint // the kernel has no such tracepoint
	ErrDuplicate    // two probes of the object have one name
	ErrPrologue     // the code that fetches arguments would be too large
	ErrOffset       // an argument's offset does not fit in 32 bits

	ErrVerifier // the verifier rejects a program
	ErrLicense  // the program needs helpers that its licence does not allow

	ErrNoEvent      // map:M.event names no earlier event
	ErrEventType    // that event is of a type that maps cannot hold
	ErrInherited    // that event is inherited by child tasks
	ErrManyThreads  // that event has a descriptor for each of several threads
	ErrNoCPU        // that event is not open on the CPU of an index
	ErrCallchain    // a precise event lacks the callchain that stack helpers need
	ErrManySamplers // an event would need several perf_event programs
)

var noPermission = strerror.Message{
	Cause:  "no permission for BPF",
	Remedy: "run as root (sudo), or give gperf CAP_BPF and CAP_PERFMON; kernel.unprivileged_bpf_disabled=0 is not enough for tracing",
}

var noBPF = strerror.Message{
	Cause:  "this kernel has no BPF",
	Remedy: "use one built with CONFIG_BPF_SYSCALL and CONFIG_BPF_EVENTS, or allow bpf(2) in the container; events without programs still work",
}

var callchainNeeded = strerror.Message{
	Cause:  "on a precise event, bpf_get_stack and bpf_get_stackid need the event to sample the whole callchain",
	Remedy: "record stacks with any --call-graph but none, or take the p modifiers off the event",
}

var messages = [...]strerror.Table{
	StageOpen: {
		ErrNotObject:          {Cause: "not a BPF object", Remedy: "build one with 'clang -target bpf -O2 -g -c', or give the .c file to -e"},
		ErrDamaged:            {Cause: "cannot read the BPF object", Remedy: "build it again with 'clang -target bpf -O2 -g -c'"},
		objfile.ErrNotRegular: {Cause: "not a BPF object: it is not a regular file"},
		syscall.ENOENT:        {Cause: "no such file", Remedy: "check the path"},
		syscall.EACCES:        {Cause: "no permission to read the file", Remedy: "check its mode and that of its folders"},
	},
	StageParse: {
		ErrSection: {Cause: "cannot parse the section's name", Remedy: "write NAME=FUNC, SYSTEM:EVENT or perf_event, or start with one of kprobe/ kretprobe/ " +
			"ksyscall/ uprobe/ uretprobe/ usdt/ tracepoint/ raw_tp/ tp_btf/ fentry/ fexit/"},
		ErrSleepable: {Cause: "sleepable programs are not supported", Remedy: "drop the .s, and read with bpf_probe_read_user instead of bpf_copy_from_user"},
		ErrGroup:     {Cause: "the probe is in another group", Remedy: "leave the group out, or write " + Group},
		ErrNoName:    {Cause: "the probe has no name", Remedy: "write NAME=FUNC for a probe, or SYSTEM:EVENT for a tracepoint"},
		ErrPrefixKey: {Cause: "unknown prefix", Remedy: "the prefixes are exec=PATH; module=NAME; inlines=yes|no; and force=yes|no;"},
		ErrBoolean:   {Cause: "not a boolean", Remedy: "write yes or no"},
		ErrTerm:      {Cause: "cannot parse the term", Remedy: "write map:MAP.value[INDICES]=N, map:MAP.event[INDICES]=EVENT or var:NAME=VALUE, with indices like [0,3...5] or [all]"},
		ErrNoValue:   {Cause: "the term has no value", Remedy: "add =VALUE"},
		ErrTermKey:   {Cause: "unknown map setting", Remedy: "write .value or .event"},
		ErrNoMap:     {Cause: "no such map"},
		ErrNoGlobal:  {Cause: "no such global variable"},
		ErrValue:     {Cause: "wrong kind of value"},
		ErrMapType:   {Cause: "wrong map type", Remedy: ".value sets an ARRAY or a PROG_ARRAY, and .event a PERF_EVENT_ARRAY"},
		ErrKeySize:   {Cause: "wrong key size", Remedy: "give the map 4-byte keys"},
		ErrValueSize: {Cause: "wrong value size", Remedy: "give the map values of 1, 2, 4 or 8 bytes, or use a global variable"},
		ErrIndex:     {Cause: "index too large", Remedy: "raise the map's max_entries"},
		ErrFilter:    {Cause: "cannot parse the filter", Remedy: "write comparisons such as 'period > 1000, cpu == 0 || cpu == 1'"},
		ErrNoPrograms: {Cause: "the object has no program to attach",
			Remedy: `put a function in a section that says where it runs, such as SEC("reads=ksys_read") or SEC("tp/syscalls/sys_enter_read")`},
	},
	StageProbe: {
		ErrNoTracepoint: {Cause: "no such tracepoint", Remedy: "'gperf list tracepoint' shows them all, and a probe is written NAME=FUNC"},
		ErrDuplicate:    {Cause: "the probe exists: another section of the object has its name", Remedy: "rename one, or put force=yes; before both"},
		ErrPrologue:     {Cause: "the arguments need too much generated code", Remedy: "fetch fewer, or follow the pointers in the program"},
		ErrOffset:       {Cause: "an argument's offset does not fit in 32 bits", Remedy: "use a smaller index"},
	},
	StageLoad: {
		ErrVerifier:          {Cause: "the verifier rejects the program", Remedy: "-v prints its whole log"},
		ErrLicense:           {Cause: "the program or its arguments need helpers that the kernel reserves for GPL-compatible code", Remedy: `declare such a licence in SEC("license")`},
		syscall.EPERM:        noPermission,
		syscall.EACCES:       noPermission,
		syscall.ENOSYS:       noBPF,
		syscall.EINVAL:       {Cause: "the kernel refuses a definition", Remedy: "check the map's type, sizes and flags"},
		syscall.ENOMEM:       {Cause: "not enough memory for the object's maps", Remedy: "lower their max_entries"},
		syscall.E2BIG:        {Cause: "a map or program is too large for the kernel", Remedy: "lower max_entries or the size of values"},
		ebpf.ErrNotSupported: {Cause: "this kernel lacks something that the object needs", Remedy: "BPF objects need Linux 5.15 or later, built with CONFIG_BPF_EVENTS and CONFIG_DEBUG_INFO_BTF"},
	},
	StageAttach: {
		ErrNoEvent:      {Cause: "no such event", Remedy: "declare it with an earlier -e, such as -e bpf-output/name=NAME/"},
		ErrEventType:    {Cause: "wrong event type", Remedy: "a map holds bpf-output, hardware or raw events"},
		ErrInherited:    {Cause: "a map cannot hold an event that child tasks inherit", Remedy: "add /no-inherit/ to the event, or record with -a"},
		ErrManyThreads:  {Cause: "a map cannot hold the events of several threads", Remedy: "record one thread with -t, or whole CPUs with -a"},
		ErrNoCPU:        {Cause: "more keys than the event has descriptors", Remedy: "indices are the numbers of recorded CPUs"},
		ErrManySamplers: {Cause: "an event takes only one perf_event program", Remedy: "merge them into one"},
		ErrCallchain:    callchainNeeded,
		syscall.EPROTO:  callchainNeeded,
		syscall.EPERM:   noPermission,
		syscall.EACCES:  {Cause: "the program reads past the tracepoint's fields", Remedy: "compare its context struct with the tracepoint's format file in tracefs"},
		syscall.E2BIG:   {Cause: "the hook already has as many programs as the kernel allows", Remedy: "stop another tracer"},
		syscall.EEXIST:  {Cause: "the event already has a program", Remedy: "give the object only once"},
		syscall.EINVAL:  {Cause: "the kernel refuses this type of program there", Remedy: "check that the section's name suits the program"},
		syscall.ENOENT:  {Cause: "no such tracepoint or function", Remedy: "'gperf list tracepoint' shows the tracepoints; raw ones go without their system"},
		syscall.EMFILE:  {Cause: "too many open files", Remedy: "narrow the pattern, or raise 'ulimit -n'"},
	},
}

func (c Code) Error() string {
	for _, table := range messages {
		if message, found := table[c]; found {
			return message.Cause
		}
	}
	return fmt.Sprintf("BPF loader error %d", int(c))
}

// Error is a failure to read, plan, load or attach an object.
type Error struct {
	Stage Stage
	// Object is the file, and Section the name of the section at fault, if known.
	Object, Section string
	// Err is what errors.Is and errors.As look into.
	Err error
	// Detail holds the particulars, such as the source line that failed.
	Detail string
	// Log holds the verifier's log, if it ran.
	Log []string
}

func (e *Error) Error() string {
	message := messages[e.Stage].Explain(e.Err, e.Detail)
	if cause, found := errors.AsType[*probe.Error](e.Err); found {
		message = cause.Message()
	}
	if e.Section != "" {
		message = fmt.Sprintf("section %q: %s", e.Section, message)
	}
	if e.Object != "" {
		message = e.Object + ": " + message
	}
	return text.Safe(message)
}

func (e *Error) Unwrap() error { return e.Err }

// fail returns an error about the object or, if it is not nil, one program.
func (o *Object) fail(stage Stage, program *Program, err error, format string, args ...any) error {
	failure := &Error{Stage: stage, Object: o.Name, Err: err, Detail: fmt.Sprintf(format, args...)}
	if program != nil {
		failure.Section = program.Text
	}
	return failure
}

// own adds the object's name to an error that was made without it.
func (o *Object) own(err error) error {
	if failure, found := errors.AsType[*Error](err); found {
		failure.Object = o.Name
	}
	return err
}
