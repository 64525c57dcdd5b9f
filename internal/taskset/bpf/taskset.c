/* Keeps the table of task states current. See taskset_linux.go. */
#include <gperf.h>

enum {
	ALLOWED = 1 << 0,
	LAUNCHING = 1 << 1,
	WHOLE_PROCESS = 1 << 2,
	FILTERED = 1 << 3,
	FILTERED_CHILDREN = 1 << 4,
};

#define MAX_TASKS (1 << 22)
#define BPF_F_MMAPABLE (1 << 10)

GPERF_HELPER(127, long, bpf_seq_write, void *file, const void *data, u32 size);

struct upid {
	int nr;
	u64 namespace;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
} __relocatable;

struct task_struct {
	int pid, tgid;
	struct task_struct *group_leader;
	struct pid *thread_pid;
} __relocatable;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, 4);
	__uint(value_size, MAX_TASKS);
} task_states SEC(".maps");

const volatile bool inherit, allow_visible;

/* gperf's pid namespace, which list_tasks learns. */
u64 own_level, own_namespace;

/* Returns a task's ID at the depth of gperf's pid namespace. */
static __always_inline struct upid own_id(struct pid *pid)
{
	struct upid id = {};
	u64 offset = __builtin_preserve_field_info(pid->numbers, 0) + (u8)own_level * sizeof(id);
	if (pid->level >= own_level)
		bpf_probe_read_kernel(&id, sizeof(id), (void *)pid + offset);
	return id;
}

static __always_inline u8 *states(void)
{
	u32 zero = 0;
	return bpf_map_lookup_elem(&task_states, &zero);
}

#define SLOT(tid) ((u32)(tid) & (MAX_TASKS - 1))

/*
 * Every new task's slot is written here before the task runs, so a reused ID
 * never keeps its last owner's state and an exit needs no program. Unlike
 * sched_process_fork, this tracepoint also sees io_uring's threads.
 */
SEC("tp_btf/task_newtask")
int follow_fork(u64 *ctx)
{
	struct task_struct *child = (void *)ctx[0];
	u8 *table = states();
	if (!table)
		return 0;
	u8 state = table[SLOT(bpf_get_current_pid_tgid())];
	if (child->pid == child->tgid) {
		state &= ~WHOLE_PROCESS;
		if (!(state & FILTERED_CHILDREN))
			state &= ~FILTERED;
	}
	if (!inherit && !(state & WHOLE_PROCESS))
		state &= ~ALLOWED;
	/* A task that enters the namespace from outside has no allowed parent. */
	if (allow_visible && own_namespace && own_id(child->thread_pid).namespace == own_namespace)
		state |= ALLOWED;
	table[SLOT(child->pid)] = state;
	return 0;
}

/* A thread that execs takes over its leader's ID. */
SEC("tp_btf/sched_process_exec")
int follow_exec(u64 *ctx)
{
	u8 *table = states();
	if (!table)
		return 0;
	u8 state = table[SLOT(ctx[1])];
	if (state & LAUNCHING)
		state = (state & ~LAUNCHING) | ALLOWED;
	table[SLOT(bpf_get_current_pid_tgid())] = state;
	return 0;
}

struct task_iterator {
	struct {
		void *file;
	} *meta;
	struct task_struct *task;
};

/* The iterator visits the reader's pid namespace and those below it. */
SEC("iter/task")
int list_tasks(struct task_iterator *ctx)
{
	struct task_struct *task = ctx->task;
	if (!task)
		return 0;
	struct pid *reader = bpf_get_current_task_btf()->thread_pid;
	own_level = reader->level;
	own_namespace = own_id(reader).namespace;
	int entry[] = {SLOT(task->pid), own_id(task->group_leader->thread_pid).nr, own_id(task->thread_pid).nr};
	bpf_seq_write(ctx->meta->file, entry, sizeof(entry));
	return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
