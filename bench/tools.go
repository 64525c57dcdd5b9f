//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/google/pprof/profile"

	"gperf/format"
)

// tools are what rows and recipes call as "bench NAME ARGS". They run in their
// own process, since a child inherits its parent's peak memory.
var tools = map[string]func(args []string) error{
	"timed":     timeWorkload,
	"decode":    decode,
	"rewrite":   rewrite,
	"addresses": printAddresses,
}

const timesFile = "workload-times"

// timeWorkload runs a command and stores its wall and CPU time.
func timeWorkload(args []string) error {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stderr = os.Stderr
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return err
	}
	return os.WriteFile(timesFile, fmt.Appendln(nil, time.Since(start).Seconds(), cpuSeconds(cmd.ProcessState)), 0o600)
}

func eachRecord(reader *format.Reader, use func(format.Record) error) error {
	for {
		record, err := reader.Next()
		if err == nil {
			err = use(record)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// decode decodes every sample of a recording, as a user of the library would.
func decode(args []string) error {
	reader, err := format.Open(args[0])
	if err != nil {
		return err
	}
	defer reader.Close()
	var sample format.Sample
	return eachRecord(reader, func(record format.Record) error {
		if record.Type != format.RecordSample {
			return nil
		}
		return reader.Layout().DecodeSample(record, &sample)
	})
}

// rewrite KIND FROM TO copies a recording compressed (zstd), in pipe mode
// (pipe), with every tenth sample (tenth) or with those ten times (repeated).
func rewrite(args []string) error {
	kind := args[0]
	reader, err := format.Open(args[1])
	if err != nil {
		return err
	}
	defer reader.Close()
	file, err := os.Create(args[2])
	if err != nil {
		return err
	}
	defer file.Close()
	var writer *format.Writer
	switch kind {
	case "pipe":
		writer, err = format.NewPipeWriter(file, reader.Layout(), &reader.Features, format.WriterOptions{})
	case "zstd":
		writer, err = format.NewWriter(file, reader.Layout(), &reader.Features, format.WriterOptions{CompressionLevel: 1})
	default:
		writer, err = format.NewWriter(file, reader.Layout(), &reader.Features, format.WriterOptions{})
	}
	if err != nil {
		return err
	}
	samples := 0
	kept, thinned := map[string]int{"tenth": 1, "repeated": 10}[kind]
	err = eachRecord(reader, func(record format.Record) (err error) {
		copies := 1
		if thinned && record.Type == format.RecordSample {
			if samples++; samples%10 != 0 {
				return nil
			}
			copies = kept
		}
		for range copies {
			err = writer.WriteRecord(record)
		}
		return err
	})
	return errors.Join(err, writer.Finish(&reader.Features))
}

// printAddresses PROFILE BINARY prints the addresses that a profile has in a
// binary that runs at its link address.
func printAddresses(args []string) error {
	data, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	p, err := profile.ParseData(data)
	if err != nil {
		return err
	}
	seen := map[uint64]bool{}
	for _, location := range p.Location {
		if location.Mapping != nil && location.Mapping.File == args[1] && !seen[location.Address] {
			seen[location.Address] = true
			fmt.Printf("%#x\n", location.Address)
		}
	}
	if len(seen) == 0 {
		return fmt.Errorf("%s has no address in %s", args[0], args[1])
	}
	return nil
}
