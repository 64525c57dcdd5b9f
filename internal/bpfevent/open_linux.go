package bpfevent

import (
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/features"

	"gperf/bpfloader"
	"gperf/internal/bpfcc"
	"gperf/internal/event"
)

func (s *Sources) open(spec *event.Spec) (*bpfloader.Object, error) {
	if spec.Kind == event.BPFObject {
		return bpfloader.Open(spec.Name)
	}
	compiler := bpfcc.Compiler{Path: s.options.ClangPath}
	for _, flags := range s.options.ClangFlags {
		compiler.Flags = append(compiler.Flags, splitFlags(flags)...)
	}
	// Neither value matters to most programs, so neither can fail the run.
	compiler.CPUs, _ = ebpf.PossibleCPU()
	compiler.KernelVersion, _ = features.LinuxVersionCode()
	compiled, warnings, err := compiler.Compile(spec.Name)
	if err != nil {
		return nil, err
	}
	s.options.warn(warnings)
	return bpfloader.Parse(spec.Name, compiled)
}

// splitFlags splits a --clang-opt where a flag starts, so that perf's
// "-DA -DB" works and so does a path with spaces.
func splitFlags(flags string) []string {
	var words []string
	for part := range strings.SplitSeq(" "+strings.TrimSpace(flags), " -") {
		if part = strings.TrimSpace(part); words != nil || strings.HasPrefix(strings.TrimSpace(flags), "-") {
			part = "-" + part
		}
		flag, operand, separate := strings.Cut(part, " ")
		switch {
		case part == "-" || part == "":
		case separate && !strings.ContainsAny(flag, "/=."):
			words = append(words, flag, strings.TrimSpace(operand))
		default:
			words = append(words, part)
		}
	}
	return words
}
