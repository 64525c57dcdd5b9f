/*
 * All that a tracing program needs, with no kernel or libbpf headers. Names
 * are the kernel's and libbpf's, so programs move between the two unchanged.
 */
#ifndef GPERF_H
#define GPERF_H

typedef unsigned char u8, __u8;
typedef unsigned short u16, __u16;
typedef unsigned int u32, __u32;
typedef unsigned long long u64, __u64;
typedef signed char s8, __s8;
typedef short s16, __s16;
typedef int s32, __s32;
typedef long long s64, __s64;

#include <stdbool.h>
#include <stddef.h>

#define SEC(name) __attribute__((section(name), used))
#ifndef __always_inline
#define __always_inline inline __attribute__((always_inline))
#endif
#define __noinline __attribute__((noinline))

/* Marks a kernel struct whose field offsets are fixed at load time (CO-RE). */
#define __relocatable __attribute__((preserve_access_index))

/* Members of a map definition in SEC(".maps"). */
#define __uint(name, value) int (*name)[value]
#define __type(name, type) typeof(type) *name
#define __array(name, type) typeof(type) *name[]

enum {
	BPF_MAP_TYPE_HASH = 1,
	BPF_MAP_TYPE_ARRAY = 2,
	BPF_MAP_TYPE_PROG_ARRAY = 3,
	BPF_MAP_TYPE_PERF_EVENT_ARRAY = 4,
	BPF_MAP_TYPE_PERCPU_HASH = 5,
	BPF_MAP_TYPE_PERCPU_ARRAY = 6,
	BPF_MAP_TYPE_STACK_TRACE = 7,
	BPF_MAP_TYPE_LRU_HASH = 9,
	BPF_MAP_TYPE_LRU_PERCPU_HASH = 10,
	BPF_MAP_TYPE_LPM_TRIE = 11,
	BPF_MAP_TYPE_ARRAY_OF_MAPS = 12,
	BPF_MAP_TYPE_HASH_OF_MAPS = 13,
	BPF_MAP_TYPE_QUEUE = 22,
	BPF_MAP_TYPE_STACK = 23,
	BPF_MAP_TYPE_RINGBUF = 27,
	BPF_MAP_TYPE_TASK_STORAGE = 29,
};

enum { BPF_ANY, BPF_NOEXIST, BPF_EXIST };

#define BPF_F_NO_PREALLOC 1
#define BPF_F_CURRENT_CPU 0xffffffffULL
#define BPF_F_USER_STACK (1ULL << 8)
#define BPF_LOCAL_STORAGE_GET_F_CREATE 1
#define BPF_RB_NO_WAKEUP 1
#define BPF_RB_FORCE_WAKEUP 2

/* The context of kprobes and uprobes. */
#if defined(__TARGET_ARCH_x86)
struct pt_regs {
	unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8;
	unsigned long ax, cx, dx, si, di, orig_ax, ip, cs, flags, sp, ss;
};
#define PT_REGS_PARM1(r) ((r)->di)
#define PT_REGS_PARM2(r) ((r)->si)
#define PT_REGS_PARM3(r) ((r)->dx)
#define PT_REGS_PARM4(r) ((r)->cx)
#define PT_REGS_PARM5(r) ((r)->r8)
#define PT_REGS_PARM6(r) ((r)->r9)
#define PT_REGS_RC(r) ((r)->ax)
#define PT_REGS_SP(r) ((r)->sp)
#define PT_REGS_IP(r) ((r)->ip)
#elif defined(__TARGET_ARCH_arm64)
struct pt_regs {
	unsigned long regs[31], sp, pc, pstate;
};
#define PT_REGS_PARM1(r) ((r)->regs[0])
#define PT_REGS_PARM2(r) ((r)->regs[1])
#define PT_REGS_PARM3(r) ((r)->regs[2])
#define PT_REGS_PARM4(r) ((r)->regs[3])
#define PT_REGS_PARM5(r) ((r)->regs[4])
#define PT_REGS_PARM6(r) ((r)->regs[5])
#define PT_REGS_RC(r) ((r)->regs[0])
#define PT_REGS_SP(r) ((r)->sp)
#define PT_REGS_IP(r) ((r)->pc)
#endif

#ifdef PT_REGS_IP
/* The context of SEC("perf_event") programs. */
struct bpf_perf_event_data {
	struct pt_regs regs;
	u64 sample_period;
	u64 addr;
};
#endif

/* The contexts of syscalls:sys_enter_* and syscalls:sys_exit_*. */
struct sys_enter_ctx {
	u64 reserved;
	int nr;
	unsigned long args[6];
};

struct sys_exit_ctx {
	u64 reserved;
	int nr;
	long ret;
};

struct bpf_perf_event_value {
	u64 counter, enabled, running;
};

struct task_struct;

/* The kernel's helpers, by number. See bpf-helpers(7). */
#define GPERF_HELPER(number, result, name, ...) \
	static result (*const name)(__VA_ARGS__) __attribute__((unused)) = (void *)number

GPERF_HELPER(1, void *, bpf_map_lookup_elem, void *map, const void *key);
GPERF_HELPER(2, long, bpf_map_update_elem, void *map, const void *key, const void *value, u64 flags);
GPERF_HELPER(3, long, bpf_map_delete_elem, void *map, const void *key);
GPERF_HELPER(4, long, bpf_probe_read, void *to, u32 size, const void *from);
GPERF_HELPER(5, u64, bpf_ktime_get_ns, void);
GPERF_HELPER(6, long, bpf_trace_printk, const char *format, u32 format_size, ...);
GPERF_HELPER(7, u32, bpf_get_prandom_u32, void);
GPERF_HELPER(8, u32, bpf_get_smp_processor_id, void);
GPERF_HELPER(12, long, bpf_tail_call, void *ctx, void *programs, u32 index);
GPERF_HELPER(14, u64, bpf_get_current_pid_tgid, void);
GPERF_HELPER(15, u64, bpf_get_current_uid_gid, void);
GPERF_HELPER(16, long, bpf_get_current_comm, void *to, u32 size);
GPERF_HELPER(22, u64, bpf_perf_event_read, void *map, u64 flags);
GPERF_HELPER(25, long, bpf_perf_event_output, void *ctx, void *map, u64 flags, const void *data, u64 size);
GPERF_HELPER(27, long, bpf_get_stackid, void *ctx, void *map, u64 flags);
GPERF_HELPER(35, u64, bpf_get_current_task, void);
GPERF_HELPER(45, long, bpf_probe_read_str, void *to, u32 size, const void *from);
GPERF_HELPER(55, long, bpf_perf_event_read_value, void *map, u64 flags, struct bpf_perf_event_value *to, u32 size);
GPERF_HELPER(67, long, bpf_get_stack, void *ctx, void *to, u32 size, u64 flags);
GPERF_HELPER(80, u64, bpf_get_current_cgroup_id, void);
GPERF_HELPER(87, long, bpf_map_push_elem, void *map, const void *value, u64 flags);
GPERF_HELPER(88, long, bpf_map_pop_elem, void *map, void *value);
GPERF_HELPER(112, long, bpf_probe_read_user, void *to, u32 size, const void *from);
GPERF_HELPER(113, long, bpf_probe_read_kernel, void *to, u32 size, const void *from);
GPERF_HELPER(114, long, bpf_probe_read_user_str, void *to, u32 size, const void *from);
GPERF_HELPER(115, long, bpf_probe_read_kernel_str, void *to, u32 size, const void *from);
GPERF_HELPER(125, u64, bpf_ktime_get_boot_ns, void);
GPERF_HELPER(130, long, bpf_ringbuf_output, void *ring, const void *data, u64 size, u64 flags);
GPERF_HELPER(131, void *, bpf_ringbuf_reserve, void *ring, u64 size, u64 flags);
GPERF_HELPER(132, void, bpf_ringbuf_submit, void *data, u64 flags);
GPERF_HELPER(133, void, bpf_ringbuf_discard, void *data, u64 flags);
GPERF_HELPER(134, u64, bpf_ringbuf_query, void *ring, u64 flags);
GPERF_HELPER(156, void *, bpf_task_storage_get, void *map, struct task_struct *task, void *value, u64 flags);
GPERF_HELPER(157, long, bpf_task_storage_delete, void *map, struct task_struct *task);
GPERF_HELPER(158, struct task_struct *, bpf_get_current_task_btf, void);
GPERF_HELPER(165, long, bpf_snprintf, char *to, u32 size, const char *format, u64 *values, u32 values_size);
GPERF_HELPER(173, u64, bpf_get_func_ip, void *ctx);
GPERF_HELPER(181, long, bpf_loop, u32 count, void *callback, void *argument, u64 flags);
GPERF_HELPER(182, long, bpf_strncmp, const char *text, u32 size, const char *constant);

#endif
