/*
 * The smallest useful program, which "make demo" runs: keeps each read() that
 * asks for a page or more.
 *
 *	gperf record -e large_reads.o ./server
 */
#include <gperf.h>

SEC("syscalls:sys_enter_read")
int keep_large(struct sys_enter_ctx *ctx)
{
	return ctx->args[2] >= 4096;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
