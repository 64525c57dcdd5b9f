package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"gperf/internal/testenv"
)

// browser drives one page in headless Chromium over the DevTools protocol, on
// a pair of pipes, with the input events that a user would cause.
type browser struct {
	t        *testing.T
	requests *os.File
	replies  *bufio.Reader
	session  string
	calls    int
}

func startBrowser(t *testing.T) *browser {
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--remote-debugging-pipe",
		"--host-resolver-rules=MAP * ~NOTFOUND", "--allow-pre-commit-input",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	chromium := testenv.Tool(t, "chromium")
	home := testenv.PublicDir(t)
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	cmd := exec.CommandContext(ctx, chromium, append(args, "--user-data-dir="+home)...)
	theirRequests, requests, err1 := os.Pipe()
	replies, theirReplies, err2 := os.Pipe()
	if err1 != nil || err2 != nil {
		t.Fatal(err1, err2)
	}
	cmd.Env = append(os.Environ(), "HOME="+home, "TMPDIR="+home)
	cmd.ExtraFiles = []*os.File{theirRequests, theirReplies}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	theirRequests.Close()
	theirReplies.Close()
	t.Cleanup(func() {
		cancel() // kills the browser with its helpers, which would write on in its folder
		_ = cmd.Wait()
		requests.Close()
		replies.Close()
	})

	b := &browser{t: t, requests: requests, replies: bufio.NewReader(replies)}
	var ids struct{ TargetID, SessionID string }
	b.call(&ids, "Target.createTarget", "url", "about:blank")
	b.call(&ids, "Target.attachToTarget", "targetId", ids.TargetID, "flatten", true)
	b.session = ids.SessionID
	b.call(nil, "Runtime.enable")
	b.call(nil, "Emulation.setFocusEmulationEnabled", "enabled", true)
	b.call(nil, "Emulation.setDeviceMetricsOverride", "width", 1400, "height", 800, "deviceScaleFactor", 1, "mobile", false)
	return b
}

// call sends a command with pairs of parameter names and values. It fails the
// test if the page throws an exception meanwhile.
func (b *browser) call(result any, method string, pairs ...any) {
	b.t.Helper()
	b.calls++
	params := map[string]any{}
	for i := 0; i < len(pairs); i += 2 {
		params[pairs[i].(string)] = pairs[i+1]
	}
	request, _ := json.Marshal(struct {
		ID      int            `json:"id"`
		Method  string         `json:"method"`
		Params  map[string]any `json:"params"`
		Session string         `json:"sessionId,omitempty"`
	}{b.calls, method, params, b.session})
	if _, err := b.requests.Write(append(request, 0)); err != nil {
		b.t.Fatalf("%s: %v", method, err)
	}
	for {
		message, err := b.replies.ReadBytes(0)
		if err != nil {
			b.t.Fatalf("%s: Chromium ended: %v", method, err)
		}
		var reply struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
		}
		if err := json.Unmarshal(message[:len(message)-1], &reply); err != nil || reply.Error != nil || reply.Method == "Runtime.exceptionThrown" {
			b.t.Fatalf("%s: %s", method, message)
		}
		if reply.ID == b.calls {
			if result != nil {
				_ = json.Unmarshal(reply.Result, result)
			}
			return
		}
	}
}

// open loads a flame graph page and waits until it shows its profile.
func (b *browser) open(path string) {
	b.t.Helper()
	address := (&url.URL{Scheme: "file", Path: path}).String()
	b.call(nil, "Page.navigate", "url", address)
	testenv.Eventually(b.t, "the page to load", func() bool {
		return b.eval("location.href") == address && b.text("#summary") != "" && !strings.HasPrefix(b.text("#summary"), "Loading")
	})
	// Input that comes before the first frame is dropped.
	b.eval("new Promise(drawn => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
}

func (b *browser) eval(expression string) string {
	b.t.Helper()
	var reply struct {
		Result           struct{ Value any }
		ExceptionDetails json.RawMessage
	}
	if b.call(&reply, "Runtime.evaluate", "expression", expression, "returnByValue", true, "awaitPromise", true); reply.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", expression, reply.ExceptionDetails)
	}
	return fmt.Sprint(reply.Result.Value)
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return b.eval(fmt.Sprintf("document.querySelector(%q)?.textContent ?? ''", selector))
}

// want checks that an element's text holds each of parts.
func (b *browser) want(selector string, parts ...string) {
	b.t.Helper()
	got := b.text(selector)
	for _, part := range parts {
		if !strings.Contains(got, part) {
			b.t.Errorf("%s is %q, want %q in it", selector, got, part)
		}
	}
}

// mouse sends one event at a share of an element's width, and y pixels down it.
func (b *browser) mouse(kind, selector string, share, y float64) {
	b.t.Helper()
	var left, top, width float64
	rectangle := b.eval(fmt.Sprintf("(r => [r.left, r.top, r.width].join(' '))(document.querySelector(%q).getBoundingClientRect())", selector))
	if _, err := fmt.Sscan(rectangle, &left, &top, &width); err != nil {
		b.t.Fatal(err)
	}
	b.call(nil, "Input.dispatchMouseEvent", "type", kind, "x", left+share*width, "y", top+y, "button", "left", "clickCount", 1)
}

func (b *browser) click(selector string, share, y float64) {
	b.t.Helper()
	b.mouse("mousePressed", selector, share, y)
	b.mouse("mouseReleased", selector, share, y)
}

func (b *browser) drag(selector string, from, to float64) {
	b.t.Helper()
	b.mouse("mousePressed", selector, from, 10)
	b.mouse("mouseMoved", selector, to, 10)
	b.mouse("mouseReleased", selector, to, 10)
}

func (b *browser) press(keys ...string) {
	b.t.Helper()
	for _, key := range keys {
		b.call(nil, "Input.dispatchKeyEvent", "type", "rawKeyDown", "key", key)
	}
}

// choose picks the first option of a menu that starts with label.
func (b *browser) choose(selector, label string) {
	b.t.Helper()
	b.eval(fmt.Sprintf(`(menu => {
		menu.value = [...menu.options].find(option => option.text.startsWith(%q)).value;
		menu.dispatchEvent(new Event("change"));
	})(document.querySelector(%q))`, label, selector))
}
