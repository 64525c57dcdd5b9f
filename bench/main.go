//go:build linux

// Command bench times gperf beside its peers and prints one Markdown table.
// It makes its own inputs and keeps them outside the repository. Run it as
// root, through "make bench BENCHFLAGS='-rows script -runs 5'".
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"
)

// A bench is one run of the benchmark.
type bench struct {
	ctx         context.Context // ends on an interrupt
	runs        int
	scale       float64
	slow, limit time.Duration
	verbose     bool

	inputs, scratch string
	slowResults     map[string]measurement // by command
}

func main() {
	log.SetFlags(0)
	run := runRows
	if len(os.Args) > 1 && tools[os.Args[1]] != nil {
		run = func() error { return tools[os.Args[1]](os.Args[2:]) }
	}
	if err := run(); err != nil {
		log.Fatal("bench: ", err)
	}
}

func runRows() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b := bench{ctx: ctx, slowResults: map[string]measurement{}}
	cache, _ := os.UserCacheDir()
	gperf := flag.String("gperf", "bin/gperf", "the binary to time")
	pattern := flag.String("rows", "", "run only the rows whose name matches this `regexp`")
	list := flag.Bool("list", false, "print each row's commands and run nothing")
	prepare := flag.Bool("prepare", false, "make the rows' inputs and time nothing")
	flag.StringVar(&b.inputs, "inputs", filepath.Join(cache, "gperf-bench"), "the `folder` that keeps inputs")
	flag.IntVar(&b.runs, "runs", 3, "how often to run each command")
	flag.Float64Var(&b.scale, "scale", 1, "the size of inputs and workloads")
	flag.DurationVar(&b.slow, "slow", 10*time.Second, "run a peer only once if it takes longer than this")
	flag.DurationVar(&b.limit, "limit", 2*time.Minute, "stop a command after this long")
	flag.BoolVar(&b.verbose, "v", false, "print every run")
	flag.Parse()
	selected, err := regexp.Compile(*pattern)
	if err != nil {
		return err
	}
	if b.runs < 1 || b.scale <= 0 || flag.NArg() > 0 {
		return errors.New("-runs and -scale must be positive, and there are no arguments")
	}
	if err := b.setUp(*gperf); err != nil {
		return err
	}
	defer os.RemoveAll(b.scratch)

	if !*list && !*prepare {
		printHeader(b.runs, b.scale)
	}
	failures := 0
	for _, r := range rows {
		if !selected.MatchString(r.name) || ctx.Err() != nil {
			continue
		}
		if *list {
			fmt.Printf("%s\n\t%s\n\t%s\n", r.name, b.expand(r.ours), b.expand(r.peer))
			continue
		}
		err := b.makeInputs(r.ours + " " + r.peer)
		if err == nil && !*prepare {
			err = b.compare(r)
		}
		if absent, ok := errors.AsType[absentError](err); ok {
			printUnmeasured(r, absent.Error())
		} else if err != nil {
			failures++
			printUnmeasured(r, "failed")
			log.Printf("%s: %v", r.name, err)
		}
	}
	if failures > 0 {
		return fmt.Errorf("%d rows failed", failures)
	}
	return nil
}

// setUp makes the environment that commands rely on: gperf and bench on PATH,
// $in for the inputs and $src for the repository.
func (b *bench) setUp(gperf string) error {
	self, err1 := os.Executable()
	source, err2 := os.Getwd()
	gperf, err3 := filepath.Abs(gperf)
	inputs, err4 := filepath.Abs(filepath.Join(b.inputs, fmt.Sprint("scale-", b.scale)))
	if err := errors.Join(err1, err2, err3, err4, os.MkdirAll(inputs, 0o700)); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(inputs, "scratch-")
	if err != nil {
		return err
	}
	b.inputs, b.scratch = inputs, scratch
	return errors.Join(
		os.Symlink(gperf, filepath.Join(scratch, "gperf")),
		os.Symlink(self, filepath.Join(scratch, "bench")),
		os.Setenv("PATH", scratch+":"+os.Getenv("PATH")),
		os.Setenv("in", inputs),
		os.Setenv("src", source),
		os.Setenv("DEBUGINFOD_URLS", ""),
	)
}

// expand scales the numbers that a command writes as {N}.
func (b *bench) expand(command string) string {
	return regexp.MustCompile(`\{\d+\}`).ReplaceAllStringFunc(command, func(number string) string {
		n, _ := strconv.Atoi(number[1 : len(number)-1])
		return strconv.Itoa(max(int(float64(n)*b.scale), 1))
	})
}
