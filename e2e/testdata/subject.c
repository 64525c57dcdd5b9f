// The program that the tests of gperf record observe. Its arguments are steps,
// each a name and a number, which it takes in order.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static volatile long sink;

static long cpu_ms(void) {
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline __attribute__((always_inline)) void inlined(void) {
	for (int i = 0; i < 200000; i++)
		sink++;
}

APART void burn(long ms) {
	for (long end = cpu_ms() + ms; cpu_ms() < end;)
		inlined();
}

// descend burns under that many frames of 1 KB.
APART void descend(long frames, long ms) {
	volatile char room[1000];
	room[0] = 0;
	if (frames > 1)
		descend(frames - 1, ms);
	else
		burn(ms);
	sink += room[0];
}

// Each call is one hit of the tracepoint sys_enter_getpgid.
APART void calls(long n) {
	for (long i = 0; i < n; i++)
		syscall(SYS_getpgid, i % 2 ? 0L : 1L);
}

// Chains of threads, each of which starts the next, keep threads coming and
// going. Once the file "go" exists, the last of each chain makes its calls.
static pthread_barrier_t chains_done;
enum { CHAINS = 4, IDLERS = 100 };

static void *idle(void *unused) {
	pause();
	return unused;
}

static void start(void *(*run)(void *), long argument) {
	pthread_t thread;
	while (pthread_create(&thread, NULL, run, (void *)argument))
		usleep(1000);
	pthread_detach(thread);
}

static void *chain(void *n) {
	if (access("go", F_OK)) {
		usleep(1000);
		start(chain, (long)n);
		usleep(20000);
	} else {
		calls((long)n);
		pthread_barrier_wait(&chains_done);
	}
	return NULL;
}

static void churn(long n) {
	pthread_barrier_init(&chains_done, NULL, CHAINS + 1);
	for (int i = 0; i < IDLERS; i++)
		start(idle, 0);
	for (int i = 0; i < CHAINS; i++)
		start(chain, n / CHAINS);
	puts("ready");
	pthread_barrier_wait(&chains_done);
}

// jit runs a copy of count_down, which only its perf map names.
APART void count_down(void) {
	for (volatile int i = 1000000; i; i--)
		;
}

static void jit(long ms) {
	char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), name[64];
	memcpy(code, count_down, 256);
	__builtin___clear_cache(code, code + 256);
	sprintf(name, "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(name, "w");
	fprintf(map, "%lx 100 generated\n", (long)code);
	fclose(map);
	for (long end = cpu_ms() + ms; cpu_ms() < end;)
		((void (*)(void))code)();
}

static int load_bpf(void) {
	static struct bpf_insn code[4000];
	for (int i = 0; i < 3999; i++)
		code[i] = (struct bpf_insn){.code = BPF_ALU64 | (i ? BPF_MUL : BPF_MOV), .imm = 3};
	code[3999].code = BPF_JMP | BPF_EXIT;
	union bpf_attr attr = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .insn_cnt = 4000,
		.insns = (long)code, .license = (long)"MIT", .prog_name = "multiplier"};
	int fd = syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof attr);
	if (fd < 0)
		perror("bpf"), exit(1);
	return fd;
}

static void list_bpf(const char *kind, int command) {
	for (union bpf_attr attr = {0}; !syscall(SYS_bpf, command, &attr, sizeof attr); attr.start_id = attr.next_id)
		printf("%s%u\n", kind, attr.next_id);
	if (errno != ENOENT)
		perror("bpf"), exit(1);
}

static void run_bpf(int fd, long ms) {
	char packet[64] = {0};
	union bpf_attr attr = {.test = {.prog_fd = fd, .data_in = (long)packet, .data_size_in = sizeof packet, .repeat = 1000}};
	for (long end = cpu_ms() + ms; cpu_ms() < end;)
		syscall(SYS_bpf, BPF_PROG_TEST_RUN, &attr, sizeof attr);
}

static void forbid_perf_events(void) {
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code});
}

static void write_watched(long n) {
	volatile long *watched = mmap((void *)0x20000000, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	for (long i = 0; i < n; i++)
		*watched = i;
}

int main(int argc, char **argv) {
	int program = -1;
	long depth = 3;
	setlinebuf(stdout);
	for (char **step = argv + 1; step + 1 < argv + argc; step += 2) {
		long n = atol(step[1]);
#define IS(name) !strcmp(*step, name)
		if (IS("depth")) depth = n;
		else if (IS("burn")) descend(depth, n);
		else if (IS("calls")) calls(n);
		else if (IS("churn")) churn(n);
		else if (IS("jit")) jit(n);
		else if (IS("write")) write_watched(n);
		else if (IS("load-bpf")) program = load_bpf();
		else if (IS("run-bpf")) run_bpf(program, n);
		else if (IS("list-bpf")) list_bpf("program", BPF_PROG_GET_NEXT_ID), list_bpf("map", BPF_MAP_GET_NEXT_ID);
		else if (IS("say")) puts(step[1]);
		else if (IS("sleep")) usleep(1000 * n);
		else if (IS("await")) while (access(step[1], F_OK)) usleep(2000);
		else if (IS("unlink")) unlink(step[1]);
		else if (IS("fork-calls")) fork() ? wait(NULL) : (calls(n), exit(0), 0);
		else if (IS("exit")) return n;
		else if (IS("seccomp")) forbid_perf_events(), execv(step[1], step + 1);
		else return 99;
	}
	return 0;
}
