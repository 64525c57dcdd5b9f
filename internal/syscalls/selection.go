package syscalls

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"gperf/internal/text"
)

// Selection is a choice of system calls by name, for every ABI. The zero
// value has them all.
type Selection struct {
	wanted, refused map[string]bool
}

// Has reports whether the call is selected.
func (s *Selection) Has(call *Syscall) bool {
	return !s.refused[call.Name] && (s.wanted == nil || s.wanted[call.Name])
}

// Add takes a list of names, globs and %classes. A leading ! refuses that
// item and the rest of the list.
func (s *Selection) Add(tables *Tables, items []string) error {
	known := map[string]*Syscall{}
	for abi := range abiCount {
		for _, call := range tables.Of(abi).calls {
			if known[call.Name] == nil {
				known[call.Name] = call
			}
		}
	}
	chosen := &s.wanted
	for _, item := range items {
		item, negated := strings.CutPrefix(item, "!")
		if negated {
			chosen = &s.refused
		}
		names, err := expand(strings.TrimSpace(item), known)
		if err != nil {
			return err
		}
		if *chosen == nil {
			*chosen = map[string]bool{}
		}
		for _, name := range names {
			(*chosen)[name] = true
		}
	}
	return nil
}

func expand(item string, known map[string]*Syscall) ([]string, error) {
	if item == "all" {
		item = "*"
	}
	var names []string
	for name := range known {
		if matches, _ := path.Match(item, name); matches {
			names = append(names, name)
		}
	}
	if len(names) > 0 {
		return names, nil
	}
	// strace also takes a class without its %, where no call has that name.
	classes := readClasses(known)
	if members, ok := classes[strings.TrimPrefix(item, "%")]; ok {
		return members, nil
	}
	if strings.HasPrefix(item, "%") {
		return nil, fmt.Errorf("there is no class %q; the classes are %%%s", item, strings.Join(slices.Sorted(maps.Keys(classes)), ", %"))
	}
	advice := "a tracepoint is written as SYSTEM:NAME"
	if near := text.Near(item, maps.Keys(known), 3); len(near) > 0 {
		advice = "did you mean " + strings.Join(near, " or ") + "?"
	}
	return nil, fmt.Errorf("no system call matches %q; %s", item, advice)
}

func readClasses(known map[string]*Syscall) map[string][]string {
	classes := map[string][]string{}
	for words := range rows("classes") {
		classes[words[0]] = words[1:]
	}
	classes["network"] = classes["net"]
	for name, call := range known {
		for _, p := range call.params {
			switch {
			case p.kind == kindPath:
				classes["file"] = append(classes["file"], name)
			case p.kind == kindDirFD, p.kind == kindFD && (name == "sendfile" || !slices.Contains(classes["net"], name)):
				classes["desc"] = append(classes["desc"], name)
			}
		}
	}
	return classes
}
