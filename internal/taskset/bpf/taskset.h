/* The task check for gperf's built-in programs. taskset.Set.Link supplies its body. */
#pragma once

enum task_verdict {
	TASK_IGNORED,
	TASK_SELECTED,
	TASK_LAUNCHING, /* the workload's process, before its exec */
};

/* Returns the task_verdict for the current task. */
int task_selected(void);
