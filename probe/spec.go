// Package probe turns the text of a probe, in perf probe's syntax, into
// kprobes and uprobes.
//
// [Parse] reads the text into a [Spec]. A [Resolver] finds the [Site]s that it
// names and where each argument lives there; neither step needs privilege.
// [Site.Open] then creates a probe that lasts as long as a file descriptor,
// and [Add] one that lasts until [Delete].
//
// Every error is an [*Error], which wraps a [Code] or the system's error.
package probe

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Spec says where to probe and what to fetch there.
type Spec struct {
	// Text is how the user wrote the probe. Errors quote it.
	Text string
	// Group and Name name the event. Either may be empty.
	Group, Name string

	// Exec is the program or library of a uprobe: a path, or a name to find on
	// PATH or in the library folders. It is empty for a kprobe.
	Exec string
	// Module confines a kprobe to one kernel module.
	Module string
	// NoInlines leaves out the inlined copies of Function.
	NoInlines bool

	// Function is a name, a shell pattern or a hexadecimal address.
	Function string
	// Provider, if set, makes Function the name of a USDT marker in Exec.
	Provider string
	// File is the end of a source file's path.
	File string
	// Line counts from the line that declares Function, or else from the top
	// of File. Zero is the function's entry.
	Line int
	// Offset is in bytes from the start of Function.
	Offset uint64
	// Return probes the function's return instead of its entry.
	Return bool

	Args []Arg
}

var (
	identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	// A lone colon starts the line; C++ and Rust names hold double ones.
	pointSyntax = regexp.MustCompile(`^((?:[^@:+%=;]|::)+)(?:@([^:%]+?))?(?::(\d+)|\+(\w+))?(%return)?$`)
)

// sourceEndings tell "file.c:12" from a line of a Go function, "main.run:12".
var sourceEndings = []string{".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".rs", ".go", ".zig", ".S", ".s"}

// maxNameLength is what the kernel allows for a group or an event.
const maxNameLength = 63

// Parse reads "[[GROUP:]NAME=]POINT [ARG...]", where POINT is
// FUNC[@FILE][:LINE|+OFFSET|%return] or FILE:LINE.
func Parse(text string) (Spec, error) {
	spec := Spec{Text: text}
	words := strings.Fields(text)
	if len(words) == 0 {
		return Spec{}, spec.fail(ErrSyntax, "it is empty")
	}
	point := words[0]
	if event, rest, named := strings.Cut(point, "="); named {
		if err := spec.parseEvent(event); err != nil {
			return Spec{}, err
		}
		point = rest
	}
	if err := spec.parsePoint(point); err != nil {
		return Spec{}, err
	}
	for _, word := range words[1:] {
		arg, err := parseArg(word)
		if err != nil {
			return Spec{}, spec.fail(ErrArgumentSyntax, "%q: %v", word, err)
		}
		if arg.Base == "$retval" && !spec.Return {
			return Spec{}, spec.fail(ErrArgumentSyntax, "$retval exists only in a %%return probe")
		}
		spec.Args = append(spec.Args, arg)
	}
	return spec, nil
}

func (s *Spec) parseEvent(event string) error {
	names := strings.SplitN(event, ":", 2)
	for _, name := range names {
		if !identifier.MatchString(name) || len(name) > maxNameLength {
			return s.fail(ErrSyntax, "the name %q is not a C identifier of at most %d characters", name, maxNameLength)
		}
	}
	if s.Name = names[len(names)-1]; len(names) == 2 {
		s.Group = names[0]
	}
	return nil
}

func (s *Spec) parsePoint(point string) error {
	if strings.Contains(point, ";") {
		return s.fail(ErrSyntax, "lazy patterns (;PATTERN) are not supported")
	}
	parts := pointSyntax.FindStringSubmatch(point)
	if parts == nil {
		return s.fail(ErrSyntax, "%q is not a probe point", point)
	}
	line, offset := parts[3], parts[4]
	s.Function, s.File, s.Return = parts[1], parts[2], parts[5] != ""
	var err error
	if offset != "" {
		if s.Offset, err = strconv.ParseUint(offset, 0, 32); err != nil {
			return s.fail(ErrSyntax, "%q is not an offset", offset)
		}
	}
	if line != "" {
		if s.Line, err = strconv.Atoi(line); err != nil {
			return s.fail(ErrSyntax, "%q is not a line number", line)
		}
		if s.File == "" && slices.Contains(sourceEndings, path.Ext(s.Function)) {
			s.Function, s.File = "", s.Function
		}
	}
	if s.Return && (s.Line != 0 || s.Offset != 0 || s.Function == "") {
		return s.fail(ErrSyntax, "%%return needs a function's entry, with no line or offset")
	}
	return nil
}

// address returns the address that Function spells, if it does.
func (s *Spec) address() (uint64, bool) {
	digits, found := strings.CutPrefix(s.Function, "0x")
	address, err := strconv.ParseUint(digits, 16, 64)
	return address, found && err == nil
}

func (s *Spec) namesVariables() bool { return slices.ContainsFunc(s.Args, Arg.isVariable) }

// needsSource reports whether only DWARF can tell where the probe goes.
func (s *Spec) needsSource() bool { return s.File != "" || s.Line != 0 }
