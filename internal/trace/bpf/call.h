/* What the system call programs share with internal/syscalls. */
#pragma once
#include <gperf.h>

enum { ABI_X86_64 = 0, ABI_ARM64 = 2, ABI_32_BIT = 1 };

enum {
	UNFINISHED = 1 << 0,
	RESUMED = 1 << 1,
	NO_START = 1 << 2,
	NO_RESULT = 1 << 3,
	PLAIN = 1 << 4,
};

#define MAX_COPY 4096  /* one copy from memory: PATH_MAX */
#define MAX_START 3800 /* where the last copy may start; a thread's state then fits in 8 KiB */

/* A record is this header and then size bytes of items. */
struct call {
	u64 start, duration;
	s64 result;
	u64 args[6];
	char comm[16];
	u32 number;
	u32 lost;
	u8 abi, flags;
	u16 size;
	u8 items[MAX_START + MAX_COPY];
};

#define HEADER_SIZE offsetof(struct call, items)

/* An item is this header and then size bytes copied for one argument. */
struct item {
	u8 arg, flags;
	u16 size;
};

enum { ITEM_MORE = 1 << 0, ITEM_PSEUDO = 1 << 1 };

#define ADDRESS_ITEMS 6 /* added to arg for the address in a msghdr */

enum { OP_NONE, OP_FD, OP_STRING, OP_ARGV, OP_FIXED, OP_DATA, OP_PATH, OP_SOCKADDR, OP_IOVEC, OP_MSGHDR };

struct step {
	u8 op, arg, size;
	bool at_exit;
};

enum {
	PLAN_SELECTED = 1 << 0,
	PLAN_NEVER_RETURNS = 1 << 1,
	PLAN_EXECS = 1 << 2,
	PLAN_FORKS = 1 << 3,
};

#define MAX_STEPS 4

struct plan {
	u32 flags;
	struct step steps[MAX_STEPS];
};

/*
 * A record is built in storage that belongs to the calling thread. System
 * calls do not nest within a thread, so no interrupt, preemption or other CPU
 * can write to a record in progress.
 */
struct thread {
	struct plan plan;
	bool in_call;
	bool launching; /* the call is the workload's first exec */
	u8 retry; /* by step: its memory was not resident at entry */

	/* The item being copied. */
	u8 item_flags;
	bool faulted;
	u16 item_start;
	/* State of the loops that copy it, kept here so that the verifier need not track it. */
	u64 cursor, buffers, wanted, room;
	void *dentry, *mount, *mount_root;

	struct call call;
};
