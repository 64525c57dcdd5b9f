package probe_test

import (
	"errors"
	"fmt"

	"gperf/probe"
)

func ExampleParse() {
	spec, _ := probe.Parse("done=vfs_read%return $retval:s64")
	fmt.Println(spec.Name, spec.Function, spec.Return, spec.Args[0].Type)

	_, err := probe.Parse("vfs_read $retval")
	fmt.Println(errors.Is(err, probe.ErrArgumentSyntax))
	// Output:
	// done vfs_read true s64
	// true
}

func ExampleResolver_Resolve() {
	// The zero Resolver reads the running kernel's symbols.
	resolver := probe.Resolver{Kallsyms: "testdata/kallsyms"}
	defer resolver.Close()

	spec, _ := probe.Parse("tcp_*")
	sites, _ := resolver.Resolve(spec)
	fmt.Println(sites)
	// Output: [tcp_sendmsg tcp_close]
}
