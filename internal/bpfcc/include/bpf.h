/*
 * The names that programs written for perf's loader expect of <bpf.h>, in
 * terms of <gperf.h>. New programs need only that header.
 */
#ifndef GPERF_PERF_COMPAT_H
#define GPERF_PERF_COMPAT_H

#include <gperf.h>

#define license(name) char gperf_license[] SEC("license") = #name
#define probe(function, arguments) SEC(#function "=" #function " " #arguments) function
#define syscall_enter(call) SEC("syscalls:sys_enter_" #call) enter_##call
#define syscall_exit(call) SEC("syscalls:sys_exit_" #call) exit_##call

#define bpf_map(name, kind, key_type, value_type, entries) \
	struct { \
		__uint(type, BPF_MAP_TYPE_##kind); \
		__uint(key_size, sizeof(key_type)); \
		__uint(value_size, sizeof(value_type)); \
		__uint(max_entries, entries); \
	} name SEC(".maps")

typedef int pid_t;
#define pid_map(name, value_type) bpf_map(name, HASH, pid_t, value_type, 512)

struct sockaddr_storage {
	u16 ss_family;
	char ss_data[126];
} __attribute__((aligned(8)));

#define probe_read bpf_probe_read
#define perf_event_output bpf_perf_event_output

/*
 * These programs add the result to a size without checking it, which today's
 * verifiers refuse. So a failed read gives 0 here, and the bound is made plain.
 */
static __always_inline int probe_read_str(void *to, u32 size, const void *from)
{
	u64 length = bpf_probe_read_str(to, size, from);

	asm volatile("if %0 <= %1 goto +1; %0 = 0" : "+r"(length) : "r"((u64)size));
	return length;
}

#endif
