package event

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gperf/format"
)

// StackMode is a way to get the call stack of a sample.
type StackMode int

// The modes of --call-graph. The zero value leaves the choice to the next
// level: an event's terms, then the flags, then no stacks.
const (
	StacksUnset StackMode = iota
	// StacksAuto is StacksFP for traced events and StacksUnwind for the rest.
	StacksAuto
	StacksNone
	StacksFP
	// StacksDWARF copies the user stack, to be stored.
	StacksDWARF
	StacksLBR
	// StacksUnwind copies the user stack and walks frame pointers too, for a
	// consumer that unwinds at once.
	StacksUnwind
)

var stackModeNames = []string{"", "auto", "none", "fp", "dwarf", "lbr", "unwind"}

// MaxStackSize is the most that the kernel copies of a user stack.
const MaxStackSize = math.MaxUint16 &^ 7

// CallGraph is the value of --call-graph, and a pflag.Value.
type CallGraph struct {
	Mode StackMode
	// StackSize is how much to copy, or 0 for the mode's default.
	StackSize uint32
	// Depth limits the frames that the kernel walks, or is 0.
	Depth uint16
}

// Set reads MODE, fp,DEPTH, dwarf,SIZE, auto,SIZE or unwind,SIZE.
func (c *CallGraph) Set(value string) error {
	name, argument, hasArgument := strings.Cut(strings.ReplaceAll(value, " ", ""), ",")
	if name == "no" {
		name = "none"
	}
	*c = CallGraph{Mode: StackMode(slices.Index(stackModeNames, name))}
	var err error
	switch {
	case c.Mode <= StacksUnset:
		err = fmt.Errorf("%q is not one of %s", name, strings.Join(stackModeNames[1:], ", "))
	case !hasArgument:
	case c.Mode == StacksFP:
		depth, bad := strconv.ParseUint(argument, 0, 16)
		if c.Depth = uint16(depth); bad != nil {
			err = fmt.Errorf("%q is not a number of frames", argument)
		}
	case c.Mode == StacksNone, c.Mode == StacksLBR:
		err = fmt.Errorf("%s takes no size", name)
	default:
		c.StackSize, err = parseStackSize(argument)
	}
	return err
}

func (c *CallGraph) String() string { return stackModeNames[c.Mode] }

// Type names the value in help.
func (*CallGraph) Type() string { return "MODE" }

func parseStackSize(value string) (uint32, error) {
	size, err := strconv.ParseUint(value, 0, 32)
	if err != nil || size == 0 || size > MaxStackSize {
		return 0, fmt.Errorf("the stack size %q is not a number from 1 to %d", value, MaxStackSize)
	}
	return uint32(size+7) &^ 7, nil
}

// ParseBranchFilter reads the value of -j, such as "any_call,u".
func ParseBranchFilter(list string) (format.BranchType, error) {
	names := []string{ // by bit
		"u", "k", "hv", "any", "any_call", "any_ret", "ind_call", "abort_tx", "in_tx", "no_tx", "cond", "stack",
		"ind_jmp", "call", "no_flags", "no_cycles", "save_type", "hw_index", "priv", "counter",
	}
	var filter format.BranchType
	for name := range strings.SplitSeq(list, ",") {
		bit := slices.Index(names, strings.TrimSpace(name))
		if bit < 0 {
			return 0, fmt.Errorf("unknown branch filter %q; there are %s", name, strings.Join(names, ", "))
		}
		filter |= 1 << bit
	}
	if filter&^(format.BranchUser|format.BranchKernel|format.BranchHV) == 0 {
		filter |= format.BranchAny
	}
	return filter, nil
}
