/*
 * Traces system calls. A call's arguments are copied at entry, and it is sent
 * as one record at exit, when the filters can judge it. A call that blocks is
 * also announced at that moment. These are raw tracepoint programs, which have
 * no verdict, so other tracers see no change.
 */
#include "../../taskset/bpf/taskset.h"
#include "copy.h"

#define PLANS_PER_ABI 512 /* the last one stands for every higher number */

const volatile struct plan plans[2 * PLANS_PER_ABI];
const volatile u8 native_abi;
const volatile u64 min_duration;
const volatile bool failures_only, send_calls, count_calls;

/* Lost calls: all of them, and those that no record has reported yet. */
u64 lost, unreported;
/* Calls that were sent plain, and those that the summary had no room for. */
u64 plain, uncounted;

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread);
} threads SEC(".maps");

struct output {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, 4);
};

/* Plain records have a ring of their own, so they fit when the rich ring is full. */
struct output rich_output SEC(".maps"), plain_output SEC(".maps");

/* The summary, as in ../summary.go. */
struct tally_key {
	u32 number;
	u16 errno, bucket;
	u32 abi;
};

struct tally {
	u64 count, total, min, max;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_HASH);
	__uint(max_entries, 16384);
	__type(key, struct tally_key);
	__type(value, struct tally);
} tallies SEC(".maps");

static __always_inline u8 abi_of(struct task_struct *task)
{
	if (native_abi == ABI_ARM64)
		return ABI_ARM64 | !!(task->thread_info.flags & ARM64_FLAG_32BIT);
	return ABI_X86_64 | !!(task->thread_info.status & X86_STATUS_COMPAT);
}

static __always_inline u32 number_in(void *registers)
{
	if (native_abi == ABI_ARM64)
		return ((struct pt_regs___arm64 *)registers)->syscallno;
	return ((struct pt_regs___x86 *)registers)->orig_ax;
}

static __always_inline void read_args(struct call *call, void *registers)
{
	struct pt_regs___arm64 *arm = registers;
	struct pt_regs___x86 *x86 = registers;
	volatile u64 *args = call->args; /* or the compiler merges loads that the verifier needs apart */
	if (native_abi == ABI_ARM64) {
		args[0] = arm->orig_x0, args[1] = arm->regs[1], args[2] = arm->regs[2];
		args[3] = arm->regs[3], args[4] = arm->regs[4], args[5] = arm->regs[5];
	} else if (call->abi & ABI_32_BIT) {
		args[0] = x86->bx, args[1] = x86->cx, args[2] = x86->dx;
		args[3] = x86->si, args[4] = x86->di, args[5] = x86->bp;
		asm volatile("");
	} else {
		args[0] = x86->di, args[1] = x86->si, args[2] = x86->dx;
		args[3] = x86->r10, args[4] = x86->r8, args[5] = x86->r9;
	}
	if (call->abi & ABI_32_BIT)
		for (int i = 0; i < 6; i++)
			args[i] = (u32)args[i];
}

static __always_inline const struct plan *plan_for(u8 abi, u32 number)
{
	return (void *)&plans[(abi & ABI_32_BIT) * PLANS_PER_ABI + at_most(number, PLANS_PER_ABI - 1)];
}

static __always_inline u16 errno_of(struct call *call)
{
	return call->result < 0 && call->result >= -4095 ? -call->result : 0;
}

#define UNTIMED 0xffff

/* Eight buckets for each power of two. */
__noinline int bucket_of(u64 duration)
{
	u32 shift = 0;
	for (u32 step = 32; step; step /= 2) {
		/* Without branches: the verifier would follow all 64 paths. */
		u32 by = -(s64)(duration >> step >> 3) >> 63 & step;
		duration >>= by;
		shift += by;
	}
	return 8 * shift + duration;
}

static __always_inline void count(struct call *call)
{
	u64 duration = call->duration;
	struct tally_key key = {call->number, errno_of(call), UNTIMED, call->abi};
	if (!(call->flags & (NO_START | NO_RESULT)))
		key.bucket = bucket_of(duration);
	struct tally *tally = bpf_map_lookup_elem(&tallies, &key);
	if (!tally) {
		bpf_map_update_elem(&tallies, &key, &(struct tally){}, BPF_NOEXIST);
		if (!(tally = bpf_map_lookup_elem(&tallies, &key))) {
			__sync_fetch_and_add(&uncounted, 1);
			return;
		}
	}
	if (!tally->count++ || duration < tally->min)
		tally->min = duration;
	if (duration > tally->max)
		tally->max = duration;
	tally->total += duration;
}

static __always_inline void lose_call(void)
{
	__sync_fetch_and_add(&lost, 1);
	__sync_fetch_and_add(&unreported, 1);
}

static __always_inline bool send_rich(void *ctx, struct call *call)
{
	u64 size = HEADER_SIZE + at_most(call->size, sizeof(call->items));
	return !bpf_perf_event_output(ctx, &rich_output, BPF_F_CURRENT_CPU, call, size);
}

/* Sends the call rich, or else plain, or else counts it as lost. */
static __always_inline void send(void *ctx, struct call *call)
{
	u64 earlier = unreported ? __sync_lock_test_and_set(&unreported, 0) : 0;
	call->lost = earlier;
	if (send_rich(ctx, call))
		return;
	call->flags |= PLAIN;
	call->size = 0;
	if (bpf_perf_event_output(ctx, &plain_output, BPF_F_CURRENT_CPU, call, HEADER_SIZE)) {
		__sync_fetch_and_add(&unreported, earlier);
		lose_call();
	} else {
		__sync_fetch_and_add(&plain, 1);
	}
}

/* Ends the thread's call, and passes it on if the filters let it. */
static __always_inline void finish(void *ctx, struct thread *t)
{
	struct call *call = &t->call;
	t->in_call = false;
	bool failed = errno_of(call);
	if (call->duration < min_duration || (failures_only && !failed))
		return;
	if (count_calls)
		count(call);
	if (!send_calls)
		return;
	if (!(call->flags & NO_RESULT))
		for (u32 i = 0; i < MAX_STEPS && t->plan.steps[i].op; i++)
			if (t->plan.steps[i].at_exit ? !failed : t->retry >> i & 1)
				copy_argument(t, i);
	send(ctx, call);
}

static __always_inline struct thread *thread_of(struct task_struct *task, u64 flags)
{
	return bpf_task_storage_get(&threads, task, NULL, flags);
}

static __always_inline void begin(struct thread *t, const struct plan *plan, u8 abi, u32 number, void *registers)
{
	struct call *call = &t->call;
	t->plan = *plan;
	t->retry = 0;
	call->start = call->duration = call->result = call->lost = call->flags = call->size = 0;
	call->abi = abi;
	call->number = number;
	if (!send_calls)
		return;
	read_args(call, registers);
	bpf_get_current_comm(call->comm, sizeof(call->comm));
}

SEC("tp_btf/sys_enter")
int on_enter(u64 *ctx)
{
	int verdict = task_selected();
	if (verdict == TASK_IGNORED)
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	u8 abi = abi_of(task);
	u32 number = ctx[1];
	const struct plan *plan = plan_for(abi, number);
	if (!(plan->flags & (verdict == TASK_LAUNCHING ? PLAN_EXECS : PLAN_SELECTED)))
		return 0;
	struct thread *t = thread_of(task, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!t) {
		/* on_exit tries again. */
		if (plan->flags & PLAN_NEVER_RETURNS)
			lose_call();
		return 0;
	}
	if (t->in_call) {
		/* The kernel's recursion guard hid the exit of the last call. */
		t->call.flags |= NO_RESULT;
		finish(ctx, t);
	}

	begin(t, plan, abi, number, (void *)ctx[0]);
	t->launching = verdict == TASK_LAUNCHING;
	if (send_calls)
		for (u32 i = 0; i < MAX_STEPS && t->plan.steps[i].op; i++)
			if (!t->plan.steps[i].at_exit)
				t->retry |= !!copy_argument(t, i) << i;
	t->call.start = bpf_ktime_get_ns();
	if (t->plan.flags & PLAN_NEVER_RETURNS) {
		t->call.flags = NO_RESULT;
		finish(ctx, t);
		return 0;
	}
	asm volatile("" ::: "memory"); /* on_switch may run at any point, and must see a whole call */
	t->in_call = true;
	return 0;
}

/*
 * Starts a call at its exit, for a task that was in it when tracing began or
 * whose entry seccomp refused.
 */
static __always_inline struct thread *begin_late(struct task_struct *task, void *registers, s64 result)
{
	if (task_selected() != TASK_SELECTED)
		return NULL;
	u8 abi = abi_of(task);
	u32 number = number_in(registers);
	const struct plan *plan = plan_for(abi, number);
	/* sigreturn erases its number, and a new child returns from its parent's call. */
	if (number == -1 || !(plan->flags & PLAN_SELECTED) || (plan->flags & PLAN_FORKS && !result))
		return NULL;
	struct thread *t = thread_of(task, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!t) {
		lose_call();
		return NULL;
	}
	begin(t, plan, abi, number, registers);
	t->call.flags = NO_START;
	t->retry = -1;
	return t;
}

SEC("tp_btf/sys_exit")
int on_exit(u64 *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *t = thread_of(task, 0);
	if (t && t->in_call)
		t->call.duration = bpf_ktime_get_ns() - t->call.start;
	else if (!(t = begin_late(task, (void *)ctx[0], ctx[1])))
		return 0;
	t->call.result = ctx[1];
	finish(ctx, t);
	return 0;
}

SEC("tp_btf/sched_switch")
int on_switch(u64 *ctx)
{
	struct task_struct *task = (void *)ctx[1];
	bool preempted = ctx[0];
	if (preempted || !task->__state)
		return 0;
	struct thread *t = thread_of(task, 0);
	if (!t || !t->in_call || t->launching || t->call.flags)
		return 0;
	t->call.flags = UNFINISHED;
	t->call.flags = send_rich(ctx, &t->call) ? RESUMED : 0;
	return 0;
}

/*
 * After an exec there is no old memory to read again, but the kernel has
 * copied the file's name and the arguments. The call goes under the new name.
 */
SEC("tp_btf/sched_process_exec")
int on_exec(u64 *ctx)
{
	struct task_struct *task = (void *)ctx[0];
	struct linux_binprm *program = (void *)ctx[2];
	struct thread *t = thread_of(task, 0);
	if (!t || !t->in_call)
		return 0;
	for (u32 i = 0; i < MAX_STEPS; i++) {
		struct step step = t->plan.steps[i];
		if (!(t->retry >> i & 1))
			continue;
		if (step.op == OP_STRING && !program->fdpath) {
			begin_item(t);
			copy_string(t, program->filename, false);
			end_item(t, step.arg);
		} else if (step.op == OP_ARGV && program->interp == program->filename) { /* a script's are rewritten */
			begin_item(t);
			copy_bytes(t, task->mm->arg_start, task->mm->arg_end - task->mm->arg_start, MAX_COPY);
			end_item(t, step.arg);
		}
	}
	t->retry = 0;
	bpf_get_current_comm(t->call.comm, sizeof(t->call.comm));
	return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
