/*
 * Keeps each large malloc(), with its size and the stack that asked for it.
 *
 *	gperf record -e large_allocations.o/var:min_bytes=65536/ ./server
 */
#include <gperf.h>

const volatile u64 min_bytes = 1 << 20;

/* $arg1 is the first parameter, and needs no debug information. */
SEC("exec=libc;inlines=no;large_malloc=malloc bytes=$arg1:u64")
int keep_large(void *ctx, int err, u64 bytes)
{
	return !err && bytes >= min_bytes;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
