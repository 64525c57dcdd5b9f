package e2e

import (
	"bytes"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"gperf/internal/testenv"
)

// The other guest tests prove nothing unless the guest is what they assume.
func TestGuestEnvironment(t *testing.T) {
	payload := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(payload)
	testenv.Guests(t, func(t *testing.T, g *testenv.Guest) {
		g.Write("in", payload)
		g.LoadModule("brd")
		got := g.Run(`
			uname -r | cut -d. -f1,2
			test -w /sys/kernel/tracing/kprobe_events && echo kprobes
			test -e /sys/fs/cgroup/cgroup.controllers && echo cgroup2
			grep -o ^brd /proc/modules
			su nobody -c 'cp in out && gperf --help >/dev/null && id -u'
			perf --version | cut -c-4
			echo warning >&2
			exit 3`)
		want := g.Kernel + " kprobes cgroup2 brd 65534 perf"
		if strings.Join(strings.Fields(got.Stdout), " ") != want || got.Stderr != "warning\n" || got.Status != 3 {
			t.Errorf("want %q, a warning and status 3 from %v", want, got)
		}
		if out, err := os.ReadFile(g.Get("out")); err != nil || !bytes.Equal(out, payload) {
			t.Errorf("a file changed on its way through the guest (error: %v)", err)
		}
	})
}
