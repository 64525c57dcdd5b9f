package capture

import (
	"bufio"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"

	"gperf/format"
	"gperf/internal/objfile"
	"gperf/internal/symbol"
)

func (s *Session) samplesKernel() bool {
	return slices.ContainsFunc(s.Events, func(e *Event) bool { return !e.Has(format.FlagExcludeKernel) })
}

// synthesizeKernel appends the mappings of the kernel and its modules, and
// notes their build IDs.
func (s *Session) synthesizeKernel(dst []byte) []byte {
	if !s.samplesKernel() {
		return dst
	}
	start, size := kernelText()
	if start == 0 {
		s.notef("the kernel hides its addresses, so its frames have no names; that needs CAP_SYSLOG with kernel.kptr_restrict at 1 or less")
		return dst
	}
	add := func(mapping *format.Mmap, name string, id []byte) {
		mapping.PID, mapping.Plain = -1, true
		dst = s.Layout.Append(dst, mapping, format.ModeKernel, format.Origin{})
		if len(id) > 0 {
			s.features.BuildIDs = append(s.features.BuildIDs, format.BuildID{PID: -1, Mode: format.ModeKernel, ID: id, Path: name})
		}
	}
	// The offset tells readers where _text was, so that they can relocate.
	add(&format.Mmap{Start: start, Size: size, Offset: start, Path: "[kernel.kallsyms]_text"}, "[kernel.kallsyms]", symbol.RunningKernelID())
	modules, _ := os.ReadFile("/proc/modules")
	for line := range strings.Lines(string(modules)) {
		var name, skipped string
		var module format.Mmap
		if _, err := fmt.Sscan(line, &name, &module.Size, &skipped, &skipped, &skipped, &module.Start); err == nil && module.Start != 0 {
			module.Path = "[" + name + "]"
			add(&module, module.Path, symbol.LoadedModuleID(name))
		}
	}
	return dst
}

// kernelText returns where the kernel's code is, or 0 if that is hidden.
//
// Reading all of kallsyms takes longer than a short recording does. _text is
// near its top, and the code's size is also in /proc/iomem.
func kernelText() (start, size uint64) {
	ranges, _ := os.ReadFile("/proc/iomem")
	for line := range strings.Lines(string(ranges)) {
		var first, last uint64
		if n, _ := fmt.Sscanf(line, "%x-%x : Kernel code\n", &first, &last); n == 2 && last > first && strings.HasSuffix(line, "code\n") {
			size = last + 1 - first
		}
	}
	for listed := range kallsyms() {
		switch address := listed.Addr; listed.Name {
		case "_text", "_stext":
			if start == 0 {
				start = address
			}
			if address == 0 || size != 0 && listed.Name == "_stext" {
				return start, address - start + size
			}
		case "_etext":
			return start, address - start
		}
	}
	return 0, 0
}

// kallsyms yields the running kernel's symbols, and reads no further than asked.
func kallsyms() iter.Seq[objfile.KernelSymbol] {
	return func(yield func(objfile.KernelSymbol) bool) {
		file, err := os.Open(objfile.ProcKallsyms)
		if err != nil {
			return
		}
		defer file.Close()
		for lines := bufio.NewScanner(file); lines.Scan(); {
			if listed, ok := objfile.ParseKernelSymbol(lines.Text()); ok && !yield(listed) {
				return
			}
		}
	}
}
