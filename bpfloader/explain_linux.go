package bpfloader

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"
)

var (
	// logInstruction matches a step of the verifier, such as "12: (79) r1 = ...".
	logInstruction = regexp.MustCompile(`^(\d+): \(`)
	logStatistics  = regexp.MustCompile(`^(processed \d+ insns|verification time|stack depth \d)`)
)

// errStackShared marks the rejection of functions whose stacks are too large together.
var errStackShared = errors.New("combined stack too large")

// loadError explains a failure to create a map or to load instructions.
func (l *Loaded) loadError(program *Program, err error, instructions asm.Instructions) error {
	rejection, found := errors.AsType[*ebpf.VerifierError](err)
	if !found || len(rejection.Log) == 0 {
		detail := ""
		if messages[StageLoad].Explain(err, "") != err.Error() && !errors.Is(err, unix.EPERM) {
			detail = err.Error()
		}
		if program != nil && errors.Is(err, ebpf.ErrNotSupported) && program.Kind == BTFTracepoint {
			return l.fail(StageProbe, program, errors.Join(ErrNoTracepoint, err), "%s", program.Target)
		}
		return l.fail(StageLoad, program, err, "%s", detail)
	}

	// The reason follows the last instruction that the verifier looked at.
	var reason []string
	source := ""
	for _, line := range slices.Backward(rejection.Log) {
		if parts := logInstruction.FindStringSubmatch(line); parts != nil {
			offset, _ := strconv.Atoi(parts[1])
			source = sourceAt(instructions, offset)
			break
		}
		if !logStatistics.MatchString(line) && !strings.HasPrefix(line, ";") {
			reason = slices.Insert(reason, 0, strings.TrimSpace(line))
		}
	}
	const mostLines = 3
	detail := strings.Join(reason[max(len(reason)-mostLines, 0):], "; ")
	var code error = ErrVerifier
	switch {
	case strings.Contains(detail, "GPL"):
		code, detail = ErrLicense, fmt.Sprintf("its licence is %q", program.spec.License)
	case strings.Contains(detail, "combined stack size"):
		code, source = errors.Join(code, errStackShared), ""
		detail += " (generated code may take up to 64 of the 512 bytes, so move a large buffer to a per-CPU array)"
	case !errors.As(rejection.Cause, new(unix.Errno)): // such as a CO-RE field that this kernel lacks
		detail = rejection.Cause.Error()
	}
	failure := &Error{Stage: StageLoad, Object: l.Name, Err: errors.Join(code, rejection), Detail: source + detail, Log: rejection.Log}
	if program != nil {
		failure.Section = program.Text
	}
	return failure
}

// sourceAt returns `FILE:LINE: "text": ` for an instruction, if that is known.
func sourceAt(instructions asm.Instructions, offset int) string {
	var source fmt.Stringer
	for each := instructions.Iterate(); each.Next() && int(each.Offset) <= offset; {
		if line, found := each.Ins.Source().(*btf.Line); each.Ins.Source() != nil && (!found || line.LineNumber() != 0) {
			source = each.Ins.Source()
		}
	}
	line, found := source.(*btf.Line)
	if !found {
		return ""
	}
	return fmt.Sprintf("%s:%d: `%s`: ", line.FileName(), line.LineNumber(), strings.TrimSpace(line.Line()))
}
