package probe

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// scope is what debug information knows at one site.
type scope struct {
	variables []variable
	// result is the function's return value, with its type.
	result value
}

// fetches resolves the probe's arguments in a scope, which is empty if no
// argument names a variable.
func (s *Spec) fetches(in scope) ([]Fetch, error) {
	var fetches []Fetch
	for _, arg := range s.expand(in) {
		start, err := s.start(arg, in)
		if err != nil {
			return nil, err
		}
		fetch, err := start.fetch(arg)
		if errors.Is(err, ErrNoVariable) {
			return nil, s.fail(ErrNoVariable, "%s%s", arg.Base, strings.TrimPrefix(err.Error(), ErrNoVariable.Error()))
		}
		if err != nil {
			return nil, s.fail(ErrType, "%s: %v", arg.Base, err)
		}
		fetch.Name = arg.fieldName(len(fetches))
		if slices.ContainsFunc(fetches, func(f Fetch) bool { return f.Name == fetch.Name }) {
			fetch.Name += "_" + strconv.Itoa(len(fetches)+1)
		}
		fetches = append(fetches, fetch)
	}
	return fetches, nil
}

// expand replaces $params and $vars by the variables that can be fetched.
func (s *Spec) expand(in scope) []Arg {
	var args []Arg
	for _, arg := range s.Args {
		if !arg.isList() {
			args = append(args, arg)
			continue
		}
		for _, v := range in.variables {
			_, err := v.fetch(Arg{})
			if err == nil && !v.Missing && !v.global && identifier.MatchString(v.name) && (v.parameter || arg.Base == "$vars") {
				args = append(args, Arg{Base: v.name})
			}
		}
	}
	return args
}

// start returns the value of an argument's base.
func (s *Spec) start(arg Arg, in scope) (value, error) {
	name := arg.Base[1:]
	switch {
	case arg.Base == "$retval":
		result := value{Fetch: Fetch{Register: host.result, returned: true}}
		if len(arg.Steps) > 0 {
			result.typ = in.result.typ
		}
		return result, nil
	case arg.Base[0] == '$':
		position := int(name[len("arg")] - '1')
		if position >= len(host.parameters) || s.Return || s.Offset != 0 || s.Line != 0 {
			return value{}, s.fail(ErrType, "%s: $arg1 to $arg%d exist only at a function's entry", arg.Base, len(host.parameters))
		}
		return value{Fetch: Fetch{Register: host.parameters[position]}}, nil
	case arg.Base[0] == '%':
		register, found := host.register(name)
		if !found {
			return value{}, s.fail(ErrNoVariable, "no register %s; the registers are: %s", name, strings.Join(host.numbered, ", "))
		}
		return value{Fetch: Fetch{Register: register}}, nil
	case arg.Base[0] == '@' && s.Exec != "":
		return value{}, s.fail(ErrGlobal, "%s", arg.Base)
	case arg.Base[0] == '@':
		return value{Fetch: Fetch{Symbol: name}}, nil
	case s.Return:
		return value{}, s.fail(ErrNoVariable, "%s is gone when the function returns; only $retval and registers remain", arg.Base)
	}

	// Inner scopes come last, and hide the outer ones.
	var names []string
	for _, v := range slices.Backward(in.variables) {
		if v.name == arg.Base && v.global {
			return value{}, s.fail(ErrGlobal, "%s", v.name)
		}
		if v.name == arg.Base {
			return v.value, nil
		}
		if !v.global && !slices.Contains(names, v.name) {
			names = append(names, v.name)
		}
	}
	slices.Reverse(names)
	return value{}, s.fail(ErrNoVariable, "%s; the variables there are: %s", arg.Base, listed(names))
}
