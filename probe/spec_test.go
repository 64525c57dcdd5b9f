package probe

import (
	"errors"
	"reflect"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]Spec{
		"vfs_read":                       {Function: "vfs_read"},
		" g:n=vfs_read+0x10 ":            {Group: "g", Name: "n", Function: "vfs_read", Offset: 16},
		"n=tcp_*%return $retval":         {Name: "n", Function: "tcp_*", Return: true, Args: []Arg{{Base: "$retval"}}},
		"run@kernel/core.c:12":           {Function: "run", File: "kernel/core.c", Line: 12},
		"fs/open.c:120":                  {File: "fs/open.c", Line: 120},
		"net/http.(*Server).Serve:3":     {Function: "net/http.(*Server).Serve", Line: 3},
		"shop::Till::open:2":             {Function: "shop::Till::open", Line: 2},
		"f size=+8(-0x10(%di)):u16":      {Function: "f", Args: []Arg{{Name: "size", Base: "%di", Derefs: []int64{-16, 8}, Type: "u16"}}},
		"f a->b.c[3]:string\t@jiffies\r": {Function: "f", Args: []Arg{{Base: "a", Steps: []Step{{Member: "b", Arrow: true}, {Member: "c"}, {Index: 3}}, Type: "string"}, {Base: "@jiffies"}}},
	} {
		want.Text = text
		if got, err := Parse(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestParseErrors(t *testing.T) {
	for want, texts := range map[Code][]string{
		ErrSyntax:         {"", "=f", "a-b=f", "n=", "f+", "f+x", "f:3%return", "f+1%return", "f%ret", "f;x = 1", "f:1+2", "f:99999999999999999999"},
		ErrArgumentSyntax: {"f a:float", "f a->", "f a[x]", "f 1=a", "f $stack", "f $retval", "f %di->a", "f +0(a)", "f n=$params", "f *a"},
	} {
		for _, text := range texts {
			_, err := Parse(text)
			if failure, found := errors.AsType[*Error](err); !found || !errors.Is(err, want) || failure.Probe != text {
				t.Errorf("%q: got %v, want %v", text, err, want)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("g:n=f@a.c:3 x=a->b[1].c:s32 +8(%di):string $params")
	f.Add("tcp_*%return $retval->sk")
	f.Fuzz(func(t *testing.T, text string) {
		spec, err := Parse(text)
		if err == nil {
			_, err = spec.fetches(testScope())
		}
		if err != nil && !errors.As(err, new(*Error)) {
			t.Errorf("%q: %v is not an *Error", text, err)
		}
	})
}

func FuzzMarkers(f *testing.F) {
	f.Add([]byte("\x08\x00\x00\x00\x24\x00\x00\x00\x03\x00\x00\x00stapsdt\x00" + "aaaaaaaabbbbbbbbcccccccc" + "p\x00n\x00-4@%edi\x00"))
	f.Fuzz(func(t *testing.T, notes []byte) {
		for _, found := range parseMarkers(notes) {
			if fetch := parseOperand(found.arguments); fetch.Size == 0 {
				t.Errorf("%q has no size", found.arguments)
			}
		}
	})
}
