/*
 * Records the path of each file that is opened under a prefix.
 *
 *	gperf record -e "opened_files.o/var:prefix='/var/lib/'/" ./server
 *	gperf script
 */
#include <gperf.h>

const volatile char prefix[64] = "/etc/";

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, 4);
} paths SEC(".maps");

/* The address of the path that each thread is opening. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, u32);
	__type(value, u64);
} opening SEC(".maps");

/* BPF cannot fault a page in, so the path is read once the kernel has read it. */
SEC("syscalls:sys_enter_openat")
int note_path(struct sys_enter_ctx *ctx)
{
	u32 thread = bpf_get_current_pid_tgid();
	u64 address = ctx->args[1];

	bpf_map_update_elem(&opening, &thread, &address, BPF_ANY);
	return 0;
}

SEC("syscalls:sys_exit_openat")
int record_path(struct sys_exit_ctx *ctx)
{
	u32 thread = bpf_get_current_pid_tgid();
	u64 *address = bpf_map_lookup_elem(&opening, &thread);
	char path[256];

	if (!address || ctx->ret < 0)
		return 0;
	long size = bpf_probe_read_user_str(path, sizeof(path), (void *)*address);
	if (size <= 0)
		return 0;
	for (int i = 0; i < sizeof(prefix) && prefix[i]; i++)
		if (path[i] != prefix[i])
			return 0;
	/* If the path finds no room, the error keeps the plain event instead. */
	return bpf_perf_event_output(ctx, &paths, BPF_F_CURRENT_CPU, path, size);
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
