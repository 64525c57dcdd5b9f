// Package probe is the command line of gperf probe.
package probe

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gperf/internal/cli"
	"gperf/internal/text"
	"gperf/probe"
)

type flags struct {
	add, del, definition     []string
	list, funcs              bool
	exec, module             string
	force, noInlines, dryRun bool
	quiet                    bool
	resolver                 probe.Resolver
}

// Command returns the probe subcommand.
func Command() *cobra.Command {
	var f flags
	cmd := &cobra.Command{
		Use:   "probe [flags] [PROBE | PATTERN]",
		Short: "Add, list and delete lasting probes",
		Long: `Add kprobes and uprobes that stay until they are deleted, as events for any tracer.
A probe is [[GROUP:]NAME=]FUNC[:LINE|+OFFSET|%return] [ARG...], or FILE:LINE [ARG...].
For one run, 'gperf record -e kprobe:FUNC' and '-e uprobe:PATH:FUNC' need no set-up.`,
		Example: `  sudo gperf probe 'vfs_read count'                # adds probe:vfs_read, with a field
  sudo gperf probe -x ./server 'parse%return $retval'
  sudo gperf probe --list
  sudo gperf probe --del 'probe:vfs_*'
  gperf probe --funcs 'tcp_*'                      # what can be probed`,
		DisableFlagsInUseLine: true,
		RunE:                  f.run,
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.StringArrayVarP(&f.add, "add", "a", nil, "add this `PROBE`")
	set.StringArrayVarP(&f.del, "del", "d", nil, "delete the probes that fit `[GROUP:]NAME`, a shell pattern")
	set.BoolVarP(&f.list, "list", "l", false, "list the probes, or those that fit PATTERN")
	set.BoolVarP(&f.funcs, "funcs", "F", false, "list the functions, or those that fit PATTERN")
	set.StringArrayVarP(&f.definition, "definition", "D", nil, "print the kernel's definition of this `PROBE`, without adding it")
	set.StringVarP(&f.exec, "exec", "x", "", "probe this program or `LIBRARY`, not the kernel")
	set.StringVarP(&f.module, "module", "m", "", "probe this loaded kernel `MODULE`")
	set.StringVarP(&f.resolver.Vmlinux, "vmlinux", "k", "", "find kernel lines and variables in this `FILE` (default: the debug package's)")
	set.BoolVarP(&f.force, "force", "f", false, "number the new probe if its name is taken")
	set.BoolVar(&f.noInlines, "no-inlines", false, "leave out inlined copies")
	set.BoolVarP(&f.dryRun, "dry-run", "n", false, "print what would be added or deleted, and change nothing")
	set.BoolVarP(&f.quiet, "quiet", "q", false, "print nothing but errors and lists")
	return cmd
}

func (f *flags) run(cmd *cobra.Command, args []string) error {
	defer f.resolver.Close()
	f.resolver.Warn = func(message string) { f.report(cmd, "%s", message) }
	changes := len(f.add)+len(f.del)+len(f.definition) > 0
	pattern := "*"
	switch {
	case f.exec != "" && f.module != "":
		return cli.Usagef("-x names a program and -m a kernel module; give one")
	case (f.list || f.funcs) && (changes || f.list && f.funcs || len(args) > 1):
		return cli.Usagef("--list and --funcs each stand alone, with at most one pattern")
	case (f.list || f.funcs) && len(args) == 1:
		pattern = args[0]
	case len(args) > 0:
		// perf takes the words that remain as one probe.
		f.add = append(f.add, strings.Join(args, " "))
	case !f.list && !f.funcs && !changes:
		return cli.Usagef("give a probe to add, or --list, --del or --funcs; see 'gperf probe --help'")
	}
	switch {
	case f.list:
		return list(cmd, pattern)
	case f.funcs:
		return f.listFunctions(cmd, pattern)
	}
	if err := f.delete(cmd); err != nil {
		return err
	}
	if err := f.create(cmd, f.definition, true); err != nil {
		return err
	}
	return f.create(cmd, f.add, f.dryRun)
}

func (f *flags) report(cmd *cobra.Command, format string, args ...any) {
	if !f.quiet {
		cmd.PrintErrln(text.Safe(fmt.Sprintf(format, args...)))
	}
}

func list(cmd *cobra.Command, pattern string) error {
	events, err := probe.List()
	for _, event := range events {
		for _, definition := range event.Definitions {
			if event.Matches(pattern) {
				_, where, _ := strings.Cut(definition, " ")
				if point, args, _ := strings.Cut(where, " "); definition[0] == 'r' {
					where = strings.TrimSpace(point + "%return " + args)
				}
				fmt.Fprintf(cmd.OutOrStdout(), "  %-24s (on %s)\n", event, text.Safe(where))
			}
		}
	}
	return err
}

func (f *flags) listFunctions(cmd *cobra.Command, pattern string) error {
	if _, err := path.Match(pattern, ""); err != nil {
		return cli.Usagef("%q: %w", pattern, err)
	}
	names, err := f.resolver.Functions(probe.Spec{Text: pattern, Function: pattern, Exec: f.exec, Module: f.module})
	var lines []byte
	for _, name := range names {
		lines = append(text.AppendSafe(lines, name), '\n')
	}
	if err == nil {
		_, err = cmd.OutOrStdout().Write(lines)
	}
	return err
}

func (f *flags) delete(cmd *cobra.Command) error {
	for _, pattern := range f.del {
		events, err := probe.List()
		if err != nil {
			return err
		}
		events = slices.DeleteFunc(events, func(e probe.Event) bool { return !e.Matches(pattern) })
		// "--del '*'" is how scripts start from nothing.
		if len(events) == 0 && !strings.ContainsAny(pattern, "*?[") {
			return &probe.Error{Probe: pattern, Err: probe.ErrNoProbe}
		}
		for _, event := range events {
			if f.dryRun {
				fmt.Fprintf(cmd.OutOrStdout(), "-:%s/%s\n", event.Group, event.Name)
				continue
			}
			if err := probe.Delete(event); err != nil {
				return err
			}
			f.report(cmd, "Removed event: %s", event)
		}
	}
	return nil
}

// create adds all of the probes or none, or only prints their definitions.
func (f *flags) create(cmd *cobra.Command, probes []string, onlyPrint bool) error {
	if len(probes) == 0 {
		return nil
	}
	taken, err := probe.List()
	if err != nil && !onlyPrint {
		return err
	}
	var all probe.Plan
	for _, written := range probes {
		spec, err := probe.Parse(written)
		if err != nil {
			return cli.Usagef("%w", err)
		}
		spec.Exec, spec.Module, spec.NoInlines = f.exec, f.module, f.noInlines
		sites, err := f.resolver.Resolve(spec)
		if err != nil {
			return err
		}
		plan, err := probe.NewPlan(spec, sites, slices.Concat(taken, all.Events), f.force)
		if err != nil {
			return err
		}
		all.Events, all.Sites = append(all.Events, plan.Events...), append(all.Sites, plan.Sites...)
	}
	if onlyPrint {
		for _, event := range all.Events {
			for _, definition := range event.Definitions {
				fmt.Fprintln(cmd.OutOrStdout(), text.Safe(definition))
			}
		}
		return nil
	}
	added, err := all.Add(func(refusal error) { f.report(cmd, "skipping %v", refusal) })
	if err != nil {
		return err
	}
	for _, event := range added {
		f.report(cmd, "Added new event: %s", event)
	}
	f.report(cmd, "Use it with: gperf record -e %s -a sleep 1", added[len(added)-1])
	return nil
}
