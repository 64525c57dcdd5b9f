/* Copies a call's arguments into items. */
#pragma once
#include "call.h"
#include "kernel.h"

/* How many bytes of a buffer to keep. */
const volatile u32 string_limit;

/* Keeps the compiler from moving a bounds check away from the value that it checks. */
#define PIN(value) asm volatile("" : "+r"(value))

static __always_inline u64 at_most(u64 value, u64 limit)
{
	PIN(value);
	if (value > limit)
		value = limit;
	PIN(value);
	return value;
}

static __always_inline void *kernel_word(const void *address)
{
	void *word;
	bpf_probe_read_kernel(&word, sizeof(word), address);
	return word;
}

static __always_inline u64 word_size(struct thread *t) { return t->call.abi & ABI_32_BIT ? 4 : 8; }

static __always_inline u64 user_integer(struct thread *t, u64 address, u64 size)
{
	u64 value = 0;
	if (bpf_probe_read_user(&value, at_most(size, sizeof(value)), (void *)address))
		t->faulted = true;
	return value;
}

static __always_inline u64 user_word(struct thread *t, u64 address) { return user_integer(t, address, word_size(t)); }

/* Returns where the next bytes go, or NULL when the record is full. */
static __always_inline void *next_bytes(struct thread *t)
{
	u64 size = t->call.size;
	PIN(size);
	if (size <= MAX_START)
		return &t->call.items[size];
	t->item_flags |= ITEM_MORE;
	return NULL;
}

static __always_inline void begin_item(struct thread *t)
{
	t->item_start = t->call.size;
	t->item_flags = 0;
	t->faulted = false;
	t->call.size += sizeof(struct item);
}

/* Closes the item, or drops it if it is empty for want of memory or room. */
static __always_inline void end_item(struct thread *t, u8 arg)
{
	u64 start = t->item_start;
	u16 size = t->call.size - start - sizeof(struct item);
	PIN(start);
	if (start > MAX_START - sizeof(struct item) || (t->faulted && !size)) {
		t->call.size = start;
		return;
	}
	if (t->faulted)
		t->item_flags |= ITEM_MORE;
	*(struct item *)&t->call.items[start] = (struct item){arg, t->item_flags, size};
}

/* Appends up to limit of the size bytes at address. */
static __always_inline void copy_bytes(struct thread *t, u64 address, u64 size, u64 limit)
{
	void *to = next_bytes(t);
	if (!to)
		return;
	if (size > limit) {
		t->item_flags |= ITEM_MORE;
		size = limit;
	}
	size = at_most(size, MAX_COPY);
	if (bpf_probe_read_user(to, size, (void *)address))
		t->faulted = true;
	else
		t->call.size += size;
}

/* Appends a string with its NUL, and reports whether it was whole. */
static __always_inline bool copy_string(struct thread *t, const void *address, bool user)
{
	void *to = next_bytes(t);
	if (!to)
		return false;
	long size = user ? bpf_probe_read_user_str(to, MAX_COPY, address) : bpf_probe_read_kernel_str(to, MAX_COPY, address);
	if (size < 0) {
		t->faulted = true;
		return false;
	}
	t->call.size += size ?: 1; /* older kernels do not count the NUL of an empty string */
	/* The longest path fills the buffer exactly. */
	if (user && size == MAX_COPY && user_integer(t, (u64)address + MAX_COPY - 1, 1)) {
		t->item_flags |= ITEM_MORE;
		return false;
	}
	return true;
}

enum { AGAIN, DONE };

/* Runs a copying loop, and marks the item if it had more to do. */
static __always_inline void repeat(struct thread *t, u32 rounds, long (*round)(u32, struct thread **))
{
	if (bpf_loop(rounds, round, &t, 0) == rounds)
		t->item_flags |= ITEM_MORE;
}

static long copy_next_argument(u32 round, struct thread **state)
{
	struct thread *t = *state;
	u64 string = user_word(t, t->cursor);
	t->cursor += word_size(t);
	return string && copy_string(t, (void *)string, true) ? AGAIN : DONE;
}

static long copy_next_buffer(u32 round, struct thread **state)
{
	struct thread *t = *state;
	if (!t->wanted || !t->buffers)
		return DONE;
	u64 base = user_word(t, t->cursor), size = user_word(t, t->cursor + word_size(t));
	size = at_most(size, t->wanted);
	copy_bytes(t, base, size, t->room);
	t->cursor += 2 * word_size(t);
	t->wanted -= size;
	t->room -= size;
	t->buffers--;
	return t->faulted || t->item_flags ? DONE : AGAIN;
}

/* Gathers the start of the size bytes in count buffers. */
static __always_inline void copy_buffers(struct thread *t, u64 vector, u64 count, u64 size)
{
	t->cursor = vector;
	t->buffers = count;
	t->wanted = size;
	t->room = string_limit;
	repeat(t, 32, copy_next_buffer);
}

static __always_inline void copy_pseudo_file(struct thread *t, struct dentry *dentry)
{
	u64 *to = next_bytes(t);
	if (!to)
		return;
	to[0] = (u64)kernel_word(kernel_word(&dentry->d_inode) + OFFSET(struct inode, i_ino));
	to[1] = (u64)kernel_word(kernel_word(&dentry->d_sb) + OFFSET(struct super_block, s_magic));
	t->call.size += 12;
	t->item_flags |= ITEM_PSEUDO;
	copy_string(t, kernel_word(&dentry->d_name.name), false);
}

/* Takes one step from a file towards the root of its mount namespace. */
static long copy_next_name(u32 round, struct thread **state)
{
	struct thread *t = *state;
	struct dentry *dentry = t->dentry;
	struct mount *mount = t->mount;
	if (dentry == t->mount_root) {
		struct mount *outer = kernel_word(&mount->mnt_parent);
		if (outer == mount)
			return DONE;
		t->dentry = kernel_word(&mount->mnt_mountpoint);
		t->mount = outer;
		t->mount_root = kernel_word(&outer->mnt.mnt_root);
		return AGAIN;
	}
	t->dentry = kernel_word(&dentry->d_parent);
	if (t->dentry != dentry)
		return copy_string(t, kernel_word(&dentry->d_name.name), false) ? AGAIN : DONE;
	if (t->call.size == t->item_start + sizeof(struct item))
		copy_pseudo_file(t, dentry);
	return DONE;
}

/*
 * The path comes from the kernel's own file, not from a history of calls, so
 * it is right for inherited descriptors and whatever the filters dropped.
 */
static __always_inline void copy_file_path(struct thread *t, u32 fd)
{
	struct fdtable *table = bpf_get_current_task_btf()->files->fdt;
	struct file *file = fd < table->max_fds ? kernel_word(table->fd + fd) : NULL;
	struct path path;
	if (!file || bpf_probe_read_kernel(&path, sizeof(path), &file->f_path)) {
		t->faulted = true;
		return;
	}
	t->dentry = path.dentry;
	t->mount = path.mnt - OFFSET(struct mount, mnt);
	t->mount_root = kernel_word(path.mnt + OFFSET(struct vfsmount, mnt_root));
	repeat(t, 256, copy_next_name);
}

#define MAX_SOCKADDR 128

/*
 * Carries out one step of the plan, and returns whether its memory was absent.
 * The function is global so that the verifier checks it once.
 */
__noinline int copy_argument(struct thread *t, u32 index)
{
	if (!t || index >= MAX_STEPS)
		return 0;
	struct step step = t->plan.steps[index];
	u64 value = t->call.args[at_most(step.arg, 5)];
	u64 next = t->call.args[at_most(step.arg + 1, 5)];
	u64 size = step.at_exit ? t->call.result : -1;
	if (step.op == OP_FD ? (s32)value < 0 : !value)
		return 0;

	bool address_faulted = false;
	begin_item(t);
	switch (step.op) {
	case OP_FD:
		copy_file_path(t, value);
		break;
	case OP_STRING:
		copy_string(t, (void *)value, true);
		break;
	case OP_ARGV:
		t->cursor = value;
		repeat(t, MAX_START, copy_next_argument);
		break;
	case OP_FIXED:
		copy_bytes(t, value, step.size, MAX_COPY);
		break;
	case OP_DATA:
		copy_bytes(t, value, at_most(size, next), string_limit);
		break;
	case OP_PATH:
		copy_bytes(t, value, at_most(size, next), MAX_COPY);
		break;
	case OP_SOCKADDR:
		copy_bytes(t, value, step.at_exit ? user_integer(t, next, 4) : (u32)next, MAX_SOCKADDR);
		break;
	case OP_MSGHDR: {
		u64 word = word_size(t), address = user_word(t, value);
		copy_bytes(t, address, user_integer(t, value + word, 4), address ? MAX_SOCKADDR : 0);
		address_faulted = t->faulted;
		t->faulted |= !address;
		end_item(t, ADDRESS_ITEMS + step.arg);
		begin_item(t);
		next = user_word(t, value + 3 * word);
		value = user_word(t, value + 2 * word);
	} /* fall through */
	case OP_IOVEC:
		copy_buffers(t, value, (u32)next, size);
		break;
	}
	end_item(t, step.arg);
	/* A descriptor that was not open at entry may be another file at exit. */
	return step.op != OP_FD && (t->faulted || address_faulted);
}
