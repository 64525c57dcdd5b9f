/* A set of task ids, for programs written for perf's loader. */
#include <bpf.h>

#define pid_filter(name) pid_map(name, bool)
#define pid_filter__has(set, id) (bpf_map_lookup_elem(set, &(pid_t){ id }) != NULL)
