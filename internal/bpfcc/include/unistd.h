/* getpid(), for programs written for perf's loader. It gives the thread's id. */
#include <bpf.h>

#define getpid() ((pid_t)bpf_get_current_pid_tgid())
