package probe

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"gperf/internal/strerror"
)

// Code is a cause of failure that this package finds by itself. Test for one
// with errors.Is.
type Code int

const (
	ErrSyntax         Code = iota + 1 // the probe cannot be parsed
	ErrArgumentSyntax                 // an argument cannot be parsed
	ErrNoFunction                     // the function, line or marker does not exist
	ErrAmbiguous                      // the name fits several functions
	ErrNoModule                       // the kernel module is not loaded
	ErrBinary                         // the program or library cannot be probed
	ErrNoDebugInfo                    // lines or variables need DWARF or BTF that is absent
	ErrNoVariable                     // the variable or member does not exist there
	ErrType                           // the argument does not suit its type
	ErrGlobal                         // the argument is a global variable
	ErrUnsafe                         // the probe would crash the program, or never fire
	ErrTooManySites                   // a pattern fits more than MaxSites places
	ErrHiddenAddress                  // kernel addresses are needed but hidden
	ErrNoKprobes                      // the kernel was built without kprobes
	ErrNoUprobes                      // the kernel was built without uprobes
	ErrExists                         // a lasting probe has that name
	ErrNamesExhausted                 // every numbered form of the name is taken
	ErrNoProbe                        // no lasting probe has that name
)

var messages = strerror.Table{
	ErrSyntax:         {Cause: "cannot parse the probe", Remedy: "write [NAME=]FUNC[:LINE|+OFFSET|%return] [ARG...] or [NAME=]FILE:LINE [ARG...]"},
	ErrArgumentSyntax: {Cause: "cannot parse an argument", Remedy: "write [NAME=]VARIABLE[->MEMBER][:TYPE], %REGISTER or $retval, where TYPE is like u32, s64, x8 or string"},
	ErrNoFunction:     {Cause: "no such function", Remedy: "'gperf probe --funcs' lists what can be probed"},
	ErrAmbiguous:      {Cause: "the name is ambiguous", Remedy: "write one of them in full, or a pattern for all"},
	ErrNoModule:       {Cause: "no such kernel module", Remedy: "load it with modprobe first"},
	ErrBinary:         {Cause: "cannot probe the file", Remedy: "give the path of an ELF program or library for this machine"},
	ErrNoDebugInfo:    {Cause: "no debug information", Remedy: "build with -g or install the debug package, or else use FUNC+OFFSET and %REGISTER"},
	ErrNoVariable:     {Cause: "no such variable"},
	ErrType:           {Cause: "cannot fetch an argument"},
	ErrGlobal:         {Cause: "global variables are not supported as arguments", Remedy: "pass a parameter, a local variable or a register"},
	ErrUnsafe:         {Cause: "refusing the probe"},
	ErrTooManySites:   {Cause: "too many places to probe", Remedy: "narrow the pattern, or leave inlined copies out"},
	ErrHiddenAddress:  {Cause: "no permission to see kernel addresses", Remedy: "run as root or with CAP_SYSLOG, and 'sudo sysctl kernel.kptr_restrict=1' if it is 2"},
	ErrNoKprobes:      {Cause: "this kernel has no kprobes", Remedy: "use a tracepoint ('gperf list tracepoint'), or a kernel built with CONFIG_KPROBE_EVENTS"},
	ErrNoUprobes:      {Cause: "this kernel has no uprobes", Remedy: "use a kernel built with CONFIG_UPROBE_EVENTS"},
	ErrExists:         {Cause: "the probe exists"},
	ErrNamesExhausted: {Cause: "too many probes share the name", Remedy: "choose another NAME=, or delete some with 'gperf probe --del'"},
	ErrNoProbe:        {Cause: "no such probe", Remedy: "'gperf probe --list' shows those that exist"},

	syscall.EPERM:         noPermission,
	syscall.EACCES:        noPermission,
	syscall.ENOENT:        {Cause: "the kernel cannot find the probe point", Remedy: "the function may have been unloaded, or run only at boot"},
	syscall.EINVAL:        {Cause: "the kernel refuses to probe there", Remedy: "it bars its own tracing and entry code and notrace functions, and an offset must start an instruction; probe a caller instead"},
	syscall.EILSEQ:        {Cause: "the offset is inside an instruction", Remedy: "take an offset from the disassembly"},
	syscall.EADDRNOTAVAIL: {Cause: "several kernel functions have that name", Remedy: "add module=NAME; or give an address"},
	syscall.EBUSY:         {Cause: "the probe is in use", Remedy: "stop the tracer that uses it first"},
	syscall.EMFILE:        {Cause: "too many open files", Remedy: "narrow the pattern, or raise 'ulimit -n'"},
}

var noPermission = strerror.Message{
	Cause: "no permission to create or delete a probe",
	Remedy: "run as root; otherwise kprobes need CAP_PERFMON and uprobes CAP_SYS_ADMIN, with kernel.perf_event_paranoid at most 2 " +
		"and kernel.kptr_restrict at most 1, and lasting probes need write access to tracefs",
}

func (c Code) Error() string { return messages[c].Cause }

// Is matches the errno by which perf reports the same failure.
func (c Code) Is(target error) bool {
	errno, found := map[Code]syscall.Errno{
		ErrNoFunction: syscall.ENOENT, ErrGlobal: syscall.ENOTSUP, ErrHiddenAddress: syscall.EPERM,
		ErrExists: syscall.EEXIST, ErrNamesExhausted: syscall.ERANGE,
	}[c]
	return found && errors.Is(errno, target)
}

// Error is a failure to parse, find, create or delete a probe.
type Error struct {
	// Probe is the probe's text or its event's name.
	Probe string
	// Err is a Code or the system's error.
	Err error
	// Detail holds the particulars, such as the nearest real names.
	Detail string
}

func (e *Error) Error() string { return fmt.Sprintf("probe %q: %s", e.Probe, e.Message()) }

// Message is the cause and its remedy, without the probe's text.
func (e *Error) Message() string { return messages.Explain(e.Err, e.Detail) }

func (e *Error) Unwrap() error { return e.Err }

func (s *Spec) fail(err error, format string, args ...any) error {
	return &Error{Probe: s.Text, Err: err, Detail: fmt.Sprintf(format, args...)}
}

// listed joins names for a message, and cuts a long list short.
func listed(names []string) string {
	const most = 12
	switch {
	case len(names) == 0:
		return "none"
	case len(names) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// IsRefusal reports whether err is the kernel's objection to one site, rather
// than to probes as such.
func IsRefusal(err error) bool {
	const unsupportedInstruction = syscall.Errno(524) // ENOTSUPP, which libc does not name
	errno, found := errors.AsType[syscall.Errno](err)
	return found && slices.Contains([]syscall.Errno{syscall.EINVAL, syscall.ENOENT, syscall.EILSEQ, syscall.EBUSY, unsupportedInstruction}, errno)
}
