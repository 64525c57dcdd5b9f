/* puts() of a string literal, for programs written for perf's loader. */
#ifndef GPERF_STDIO_H
#define GPERF_STDIO_H

#include <bpf.h>

bpf_map(__bpf_stdout__, PERF_EVENT_ARRAY, int, u32, 0);

/* The program's context must be named args. */
#define puts(literal) \
	({ \
		char gperf_text[] = literal; \
		bpf_perf_event_output(args, &__bpf_stdout__, BPF_F_CURRENT_CPU, gperf_text, sizeof(gperf_text)); \
	})

#endif
