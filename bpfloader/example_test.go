package bpfloader_test

import (
	"errors"
	"fmt"
	"log"

	"gperf/bpfloader"
	"gperf/probe"
)

func ExampleObject_Plan() {
	object, err := bpfloader.Open("../examples/opened_files.o")
	if err != nil {
		log.Fatal(err)
	}
	if err := object.Configure("var:prefix", "/var/"); err != nil {
		log.Fatal(err)
	}
	plan, err := object.Plan(&probe.Resolver{})
	if err != nil {
		log.Fatal(err)
	}
	// Next come plan.Load, SetCarrier and SetOutput for each CPU, and Attach.
	fmt.Println(plan.Events, plan.Outputs[0].Map)
	// Output: [syscalls:sys_enter_openat syscalls:sys_exit_openat] paths
}

func ExampleError() {
	_, err := bpfloader.Parse("notes.txt", []byte("hello"))
	fmt.Println(errors.Is(err, bpfloader.ErrNotObject))
	fmt.Println(err)
	// Output:
	// true
	// notes.txt: not a BPF object: it is not an ELF file; build one with 'clang -target bpf -O2 -g -c', or give the .c file to -e
}
