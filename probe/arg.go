package probe

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Arg is one argument of a probe as it was written: [NAME=]BASE[STEP...][:TYPE].
type Arg struct {
	// Name names the event's field. By default it is the last member or the base.
	Name string
	// Base is a variable, %REGISTER, @SYMBOL, $retval, $argN, $params or $vars.
	Base string
	// Derefs holds the offsets of the kernel's own form, +8(+0(%di)), innermost first.
	Derefs []int64
	Steps  []Step
	// Type is u8 to u64, s8 to s64, x8 to x64, u, s, x, string, ustring or empty.
	Type string
}

// Step leads from a value to a part of it: ->Member, .Member or [Index].
type Step struct {
	Member string
	Arrow  bool
	Index  int64
}

var (
	typeSyntax  = regexp.MustCompile(`^(u?string|[usx](8|16|32|64)?)$`)
	derefSyntax = regexp.MustCompile(`^([-+]\w+)\((.+)\)$`)
	baseSyntax  = regexp.MustCompile(`^[%@$]?[A-Za-z_]\w*`)
	stepSyntax  = regexp.MustCompile(`^(?:(->|\.)([A-Za-z_]\w*)|\[(\w+)\])`)
	dollarNames = regexp.MustCompile(`^\$(retval|params|vars|arg[1-9])$`)
)

func parseArg(text string) (Arg, error) {
	var arg Arg
	if name, rest, named := strings.Cut(text, "="); named {
		if !identifier.MatchString(name) {
			return arg, fmt.Errorf("the name %q is not a C identifier", name)
		}
		arg.Name, text = name, rest
	}
	text, kind, typed := strings.Cut(text, ":")
	if typed && !typeSyntax.MatchString(kind) {
		return arg, fmt.Errorf("unknown type %q", kind)
	}
	arg.Type = kind
	for parts := derefSyntax.FindStringSubmatch(text); parts != nil; parts = derefSyntax.FindStringSubmatch(text) {
		offset, err := strconv.ParseInt(parts[1], 0, 64)
		if err != nil {
			return arg, fmt.Errorf("%q is not an offset", parts[1])
		}
		arg.Derefs, text = append([]int64{offset}, arg.Derefs...), parts[2]
	}
	if arg.Base = baseSyntax.FindString(text); arg.Base == "" {
		return arg, errors.New("expected a variable, %register or $retval")
	}
	if arg.Base[0] == '$' && !dollarNames.MatchString(arg.Base) {
		return arg, fmt.Errorf("unknown name %s", arg.Base)
	}
	if err := arg.parseSteps(text[len(arg.Base):]); err != nil {
		return arg, err
	}
	switch {
	case arg.isList() && (arg.Name != "" || len(arg.Steps) > 0 || typed):
		return arg, fmt.Errorf("%s stands alone", arg.Base)
	case len(arg.Derefs) > 0 && arg.isVariable():
		return arg, errors.New("+OFFSET(...) applies to registers; use -> on variables")
	case len(arg.Steps) > 0 && !arg.isVariable():
		return arg, fmt.Errorf("%s has no type; use +OFFSET(%[1]s)", arg.Base)
	}
	return arg, nil
}

func (a *Arg) parseSteps(text string) error {
	for text != "" {
		parts := stepSyntax.FindStringSubmatch(text)
		if parts == nil {
			return fmt.Errorf("unexpected %q", text)
		}
		step := Step{Member: parts[2], Arrow: parts[1] == "->"}
		if step.Member == "" {
			index, err := strconv.ParseInt(parts[3], 0, 40)
			if err != nil {
				return fmt.Errorf("%q is not an index", parts[3])
			}
			step.Index = index
		}
		a.Steps, text = append(a.Steps, step), text[len(parts[0]):]
	}
	return nil
}

func (a Arg) isList() bool { return a.Base == "$params" || a.Base == "$vars" }

// isVariable reports whether the argument needs type information.
func (a Arg) isVariable() bool {
	return a.isList() || !strings.ContainsAny(a.Base, "%@$") || a.Base == "$retval" && len(a.Steps) > 0
}

// fieldName names the argument at a position, counted from zero, as perf does.
func (a Arg) fieldName(position int) string {
	name := a.Base
	for _, step := range a.Steps {
		if step.Member != "" {
			name = step.Member
		}
	}
	switch {
	case a.Name != "":
		return a.Name
	case identifier.MatchString(name):
		return name
	}
	return "arg" + strconv.Itoa(position+1)
}
