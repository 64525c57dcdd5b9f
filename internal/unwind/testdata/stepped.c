// A walk through the kinds of frame that compilers, linkers and libc make.
// The test single-steps it from the first signal on.
#include <alloca.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifndef ALIGNMENT
#define ALIGNMENT 64
#endif
#define OPAQUE __attribute__((noinline))

static volatile int sink;

OPAQUE static void use(volatile char *bytes) { sink += bytes[0] = 1; }

OPAQUE static int recurse(int depth)
{
	volatile char pad[40];
	use(pad);
	if (depth)
		sink += recurse(depth - 1);
	return pad[0];
}

OPAQUE static void large(void)
{
	volatile char pad[9000];
	use(pad);
	sink++;
}

// Realigning a frame of variable size takes DWARF expressions.
OPAQUE static void realigned(int size)
{
	volatile char fixed[64] __attribute__((aligned(ALIGNMENT)));
	use(alloca(size));
	use(fixed);
	sink++;
}

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b + recurse(0) - 1; }

static void on_signal(int number) { sink += recurse(1) + number; }

int main(int argc, char **argv)
{
	int numbers[] = {3, 1, 2};
	struct timespec now;
	char text[32];

	signal(SIGUSR1, on_signal);
	raise(SIGUSR2);
	recurse(12);
	large();
	realigned(argc * 100);
	qsort(numbers, 3, sizeof *numbers, compare);
#ifndef BRIEF
	snprintf(text, sizeof text, "%d %s", numbers[0], argv[0]);
	sink += strlen(text);
#endif
	raise(SIGUSR1);
	clock_gettime(CLOCK_MONOTONIC, &now);
	raise(SIGUSR2);
	return 0;
}
