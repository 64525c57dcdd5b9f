package e2e

import (
	"regexp"
	"strings"
	"testing"

	"gperf/internal/testenv"
)

const arm64Workload = `
#include <fcntl.h>
#include <time.h>
#include <unistd.h>
volatile long sink;
__attribute__((noinline)) void inner(void) { for (int i = 0; i < 5000000; i++) sink++; }
__attribute__((noinline)) void outer(void) { inner(); sink++; }
int main(void) {
	char buffer[8192];
	int fd = open("/dev/zero", O_RDONLY);
	for (int i = 0; i < 10; i++)
		sink += read(fd, buffer, i % 2 ? sizeof buffer : 1);
	for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 2;)
		outer();
	return 0;
}`

func TestARM64(t *testing.T) {
	g := testenv.OneGuest(t, testenv.ARM64)
	g.Put(testenv.CompileARM64(t, "work.c", arm64Workload, "-O2", "-static", "-fomit-frame-pointer", "-mbranch-protection=standard"))
	g.Put(testenv.Source(t, "examples/large_reads.o"))
	expect := func(result testenv.Result, text, pattern string) {
		t.Helper()
		if result.Status != 0 || !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("want %s from %v", pattern, result)
		}
	}

	// Signed return addresses and no frame pointers: only unwinding finds this stack.
	const stack = `(?m)^work;_start;.*;main;outer;inner \d+$`
	inside := g.Run("gperf record -e cpu-clock -F 200 ./work && gperf report -o out.folded >/dev/null && cat out.folded")
	expect(inside, inside.Stdout, stack)
	outside := testenv.Run(t, testenv.Gperf(t), "report", "-i", g.Get("perf.data"), "--format", "folded", "-o", "-")
	expect(outside, outside.Stdout, stack)

	filtered := g.Run("gperf record -e large_reads.o ./work")
	expect(filtered, filtered.Stderr, `\b5 samples, 0 lost`)

	traced := g.Run("gperf trace -e openat,read -o calls ./work && cat calls")
	expect(traced, traced.Stdout, `openat\(.*"/dev/zero"`)
	if reads := strings.Count(traced.Stdout, "= 8192"); reads != 5 {
		t.Errorf("%d large reads in %v", reads, traced)
	}
}
