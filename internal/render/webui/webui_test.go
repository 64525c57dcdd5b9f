package webui

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
)

func TestServesOnLoopbackToItsOwnNamesOnly(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	function := &profile.Function{ID: 1, Name: "hot</script><b>"}
	location := &profile.Location{ID: 1, Line: []profile.Line{{Function: function}}}
	var encoded bytes.Buffer
	if err := (&profile.Profile{
		SampleType: []*profile.ValueType{{Type: "samples", Unit: "count"}},
		Function:   []*profile.Function{function},
		Location:   []*profile.Location{location},
		Sample:     []*profile.Sample{{Location: []*profile.Location{location}, Value: []int64{3}}},
	}).Write(&encoded); err != nil {
		t.Fatal(err)
	}
	server, err := Listen(":0")
	if err != nil {
		t.Fatal(err)
	}
	if !strings.HasPrefix(server.URL(), "http://127.0.0.1:") {
		t.Fatalf("listening on %s", server.URL())
	}
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- server.Serve(ctx, encoded.Bytes(), io.Discard) }()

	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for host, want := range map[string]int{
		"": 200, "localhost:80": 200, "[::1]:80": 200,
		"foreign.example": 403, "localhost.foreign.example:80": 403, "192.0.2.1": 403,
	} {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL()+"flamegraph", nil)
		request.Host = host
		response, err := client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		shown := bytes.Contains(body, []byte(`"hot\u003c`))
		if response.StatusCode != want || shown != (want == 200) || bytes.Contains(body, []byte(function.Name)) {
			t.Errorf("Host %q: status %d, profile shown: %v", host, response.StatusCode, shown)
		}
	}
	if _, err := Listen(strings.Trim(server.URL(), "htp:/")); err == nil || !strings.Contains(err.Error(), "another HOST:PORT") {
		t.Errorf("a busy port gives %v", err)
	}
	stop()
	if err := <-done; err != nil {
		t.Error(err)
	}
}
