/* Programs written for perf's loader use both spellings. */
#include <bpf.h>
