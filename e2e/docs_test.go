package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gperf/internal/testenv"
)

// manualServer stands for the manual's ./server.
const manualServer = `#include <fcntl.h>
#include <unistd.h>
struct request { long size; };
__attribute__((noinline)) long parse(struct request *request)
{
	volatile long sum = 0;
	for (long i = 0; i < request->size; i++)
		sum += i;
	return sum;
}
int main(void)
{
	static char buffer[1 << 16];
	struct request request = { read(open("/dev/zero", O_RDONLY), buffer, sizeof buffer) * 100 };
	return parse(&request) == 0;
}`

// manualProgram stands for the manual's prog.o.
const manualProgram = `#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
const volatile char prefix[16] = "/";
struct { __uint(type, BPF_MAP_TYPE_ARRAY); __uint(max_entries, 8); __type(key, int); __type(value, int); } watched SEC(".maps");
SEC("tp/syscalls/sys_enter_read") int keep(void *ctx) { return prefix[0]; }
char LICENSE[] SEC("license") = "Dual MIT/GPL";`

func codeBlocks(page []byte, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(page, -1) {
		blocks = append(blocks, string(match[1]))
	}
	return blocks
}

func readPage(t *testing.T, name string) []byte {
	t.Helper()
	page, err := os.ReadFile(testenv.Source(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return page
}

// TestManualsExamplesRun runs each page's sh blocks, in order, in one folder.
func TestManualsExamplesRun(t *testing.T) {
	testenv.BPF(t)
	testenv.Tool(t, "node")
	server := testenv.Compile(t, "gcc", "server.c", manualServer, "-g", "-static")
	program := testenv.CompileBPF(t, manualProgram)
	// Kernel probes, and probes that outlive gperf, belong in a guest.
	needsGuest := regexp.MustCompile(`vfs_read|gperf probe|big_read`)
	const prologue = "set -ex; sudo() { \"$@\"; }\n"
	for _, name := range []string{"README.md", "docs/recording.md", "docs/bpf.md", "docs/tracing.md", "docs/reports.md", "docs/views.md", "docs/symbols.md"} {
		t.Run(name, func(t *testing.T) {
			page, dir := readPage(t, name), t.TempDir()
			var onHost, inGuest string
			for line := range strings.Lines(strings.Join(codeBlocks(page, "sh"), "")) {
				if needsGuest.MatchString(line) {
					inGuest += line
				} else {
					onHost += line
				}
			}
			if onHost == "" {
				t.Fatal("the page has no examples")
			}
			saveFile(t, dir, "app.js", []byte("for (let i = 0; i < 1e6; i++);"))
			saveFile(t, dir, "big_read.c", []byte(strings.Join(codeBlocks(page, "c"), "")))
			host := testenv.Cmd{Dir: dir, Env: []string{"PATH=" + filepath.Dir(testenv.Gperf(t)) + ":" + os.Getenv("PATH")}}
			host.Run(t, "cp", server, program, ".").OK(t)
			host.Run(t, "sh", "-c", "gperf record ./server && gperf record ./server").OK(t)
			host.Run(t, "sh", "-c", prologue+onHost).OK(t)
			if inGuest == "" {
				return
			}
			// The guest has no compiler.
			host.Run(t, "clang", "-target", "bpf", "-O2", "-g", "-c", "big_read.c", "-I", testenv.Source(t, "internal/bpfcc/include")).OK(t)
			g := testenv.OneGuest(t, "6.12")
			g.Put(server, filepath.Join(dir, "big_read.o"))
			g.Run(prologue + strings.ReplaceAll(inGuest, "big_read.c", "big_read.o")).OK(t)
		})
	}
}

func TestManualsLinksResolve(t *testing.T) {
	pages, _ := filepath.Glob(testenv.Source(t, "docs/*.md"))
	heading := regexp.MustCompile(`(?m)^#+ (.*)`)
	for _, page := range append(pages, testenv.Source(t, "README.md")) {
		text, _ := os.ReadFile(page)
		for _, link := range regexp.MustCompile(`\]\(([^)#:]*)(#[^)]*)?\)`).FindAllStringSubmatch(string(text), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			_, err := os.Stat(target)
			found := link[2] == ""
			linked, _ := os.ReadFile(target)
			for _, title := range heading.FindAllStringSubmatch(string(linked), -1) {
				found = found || "#"+strings.NewReplacer(" ", "-", "'", "", "`", "").Replace(strings.ToLower(title[1])) == link[2]
			}
			if err != nil || !found {
				t.Errorf("%s links to %s%s, which does not exist", filepath.Base(page), link[1], link[2])
			}
		}
	}
}
