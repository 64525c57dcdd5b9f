/*
 * Keeps every system call that takes longer than a threshold. The event gives
 * its number and result, and the stack that made it.
 *
 *	gperf record -e syscall_latency.o/var:min_us=20000/ ./server
 */
#include <gperf.h>

const volatile u64 min_us = 10000;

/* When the task's current call began. The kernel frees it with the task. */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, u64);
} started SEC(".maps");

static u64 *start_time(u64 flags)
{
	return bpf_task_storage_get(&started, bpf_get_current_task_btf(), NULL, flags);
}

/* A raw tracepoint is cheaper, and has no event to drop. */
SEC("raw_tp/sys_enter")
int note_start(void *ctx)
{
	u64 *start = start_time(BPF_LOCAL_STORAGE_GET_F_CREATE);

	if (start)
		*start = bpf_ktime_get_ns();
	return 0;
}

SEC("raw_syscalls:sys_exit")
int keep_slow(void *ctx)
{
	u64 *start = start_time(0);

	return start && bpf_ktime_get_ns() - *start >= min_us * 1000;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
