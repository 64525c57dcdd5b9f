/*
 * Keeps each read() that took long, with the stack that called it.
 *
 *	gperf record -e slow_reads.o/var:min_us=500/ ./server
 */
#include <gperf.h>

const volatile u64 min_us = 1000;

/* When each thread's current read began. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, u32);
	__type(value, u64);
} started SEC(".maps");

SEC("syscalls:sys_enter_read")
int note_start(void *ctx)
{
	u32 thread = bpf_get_current_pid_tgid();
	u64 now = bpf_ktime_get_ns();

	bpf_map_update_elem(&started, &thread, &now, BPF_ANY);
	return 0;
}

SEC("syscalls:sys_exit_read")
int keep_slow(void *ctx)
{
	u32 thread = bpf_get_current_pid_tgid();
	u64 *start = bpf_map_lookup_elem(&started, &thread);

	return start && bpf_ktime_get_ns() - *start >= min_us * 1000;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
