/*
 * A CPU profile of only the threads whose names start with some text.
 *
 *	gperf record -e named_threads.o/var:name=worker/ -a sleep 10
 */
#include <gperf.h>

const volatile char name[16] = "";

SEC("perf_event")
int keep_named(void *ctx)
{
	char current[16];

	bpf_get_current_comm(current, sizeof(current));
	for (int i = 0; i < sizeof(name) && name[i]; i++)
		if (current[i] != name[i])
			return 0;
	return 1;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
