package probe

import (
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"
)

// testScope is the entry of f(struct node *a, int n, struct pair p, long w, x, y, z).
func testScope() scope {
	integer, long := &btf.Int{Size: 4, Encoding: btf.Signed}, &btf.Int{Size: 8}
	node := &btf.Struct{Name: "node", Size: 48}
	node.Members = []btf.Member{
		{Name: "next", Type: &btf.Pointer{Target: node}},
		{Name: "tag", Type: &btf.Array{Type: &btf.Int{Size: 1}, Nelems: 8}, Offset: 64},
		{Name: "text", Type: &btf.Pointer{Target: &btf.Int{Size: 1}}, Offset: 128},
		{Type: &btf.Union{Size: 8, Members: []btf.Member{{Name: "count", Type: &btf.Typedef{Type: integer}}}}, Offset: 192},
		{Name: "bits", Type: &btf.Int{Size: 4}, Offset: 291, BitfieldSize: 5},
	}
	return entryScope(&btf.FuncProto{Return: integer, Params: []btf.FuncParam{
		{Name: "a", Type: &btf.Pointer{Target: node}}, {Name: "n", Type: integer}, {Name: "p", Type: &btf.Struct{Size: 16}},
		{Name: "w", Type: long}, {Name: "x", Type: long}, {Name: "y", Type: long}, {Name: "z", Type: long},
	}})
}

func needAMD64(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the expected registers and symbols are those of x86-64")
	}
}

func TestFetches(t *testing.T) {
	needAMD64(t)
	for args, want := range map[string]string{
		"a n w z":                "a=%di:x64 n=%si:s32 w=%r8:u64 z=+16(%sp):u64",
		"a->next->count":         "count=+24(+0(%di)):s32",
		"a[2].count:x":           "count=+120(%di):x32",
		"a->tag a->tag[3]":       "tag=+8(%di):string tag_2=+11(%di):u8",
		"a->text:ustring":        "text=+0(+16(%di)):ustring",
		"a->bits":                "bits=+36(%di):b5@3/32",
		"a->count:u64":           "count=+24(%di):b32@0/64",
		"%rdx:u8 +4(%r9d) $arg2": "arg1=%dx:u8 arg2=+4(%r9):x64 arg3=%si:x64",
		"%di:string":             "arg1=+0(%di):string",
		"$params":                "a=%di:x64 n=%si:s32 w=%r8:u64 x=%r9:u64 y=+8(%sp):u64 z=+16(%sp):u64",
	} {
		spec, _ := Parse("f " + args)
		fetches, err := spec.fetches(testScope())
		var got []string
		for _, fetch := range fetches {
			got = append(got, fetch.String())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, %v; want %q", args, got, err, want)
		}
	}
	for args, want := range map[string]Code{
		"b": ErrNoVariable, "a->b": ErrNoVariable, "%zz": ErrNoVariable,
		"p": ErrType, "n->a": ErrType, "a.next": ErrType, "n[0]": ErrType, "n:string": ErrType, "$arg7": ErrType,
	} {
		spec, _ := Parse("f " + args)
		if _, err := spec.fetches(testScope()); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", args, err, want)
		}
	}
}

func TestMarkerOperands(t *testing.T) {
	needAMD64(t)
	for operand, want := range map[string]string{
		"-4@%edi": "=%di:s32", "8@-8(%rbp)": "=-8(%bp):u64", "2@(%r12)": "=+0(%r12):u16", "-1@$-5": `=\-5:s8`,
		"8@8(%rax,%rbx,8)": `=\0:u64`, "4@counter(%rip)": `=\0:u32`,
	} {
		if got := parseOperand(operand); got.String() != want || got.Missing != strings.Contains(want, `\0`) {
			t.Errorf("%s: got %#v, want %s", operand, got, want)
		}
	}
}
