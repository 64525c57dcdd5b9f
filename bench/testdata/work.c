// Workloads with one extreme property each: work KIND COUNT.
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define OPAQUE __attribute__((noinline))

static volatile long sink;

OPAQUE static void spin(long rounds)
{
	volatile long local = 0;
	while (rounds--)
		local++;
}

static void *thread(void *barrier)
{
	pthread_barrier_wait(barrier);
	spin(2000000);
	return NULL;
}

static void threads(long count)
{
	pthread_t *all = calloc(count, sizeof *all);
	pthread_barrier_t barrier;
	pthread_barrier_init(&barrier, NULL, count);
	for (long i = 0; i < count; i++)
		if (pthread_create(&all[i], NULL, thread, &barrier))
			exit(1);
	for (long i = 0; i < count; i++)
		pthread_join(all[i], NULL);
}

static void mappings(long count)
{
	int self = open("/proc/self/exe", O_RDONLY);
	while (count--) {
		if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, self, 0) == MAP_FAILED)
			exit(1);
		spin(20000);
	}
}

// Each generated function counts its argument down. Prints the map's path.
static void jit(long count)
{
#ifdef __x86_64__
	static const unsigned char loop[16] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#else
	static const unsigned loop[4] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#endif
	char path[64], *code = mmap(NULL, 16 * count, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "wx");
	if (code == MAP_FAILED || !map)
		exit(1);
	for (long i = 0; i < count; i++) {
		memcpy(code + 16 * i, loop, 16);
		fprintf(map, "%lx 10 generated_%ld\n", (long)(code + 16 * i), i);
	}
	fclose(map);
	__builtin___clear_cache(code, code + 16 * count);
	for (long i = 0; i < count; i++)
		((void (*)(long))(code + 16 * (i * 7919 % count)))(4000);
	puts(path);
}

// Two functions call each other at random, so that few stacks repeat.
static void right(int depth);

OPAQUE static void left(int depth)
{
	if (depth == 0)
		spin(50000);
	else
		(rand() & 1 ? left : right)(depth - 1);
	sink++;
}

OPAQUE static void right(int depth)
{
	left(depth);
	sink--;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	const char *kind = argv[1];
	long count = atol(argv[2]);
	if (!strcmp(kind, "threads"))
		threads(count);
	else if (!strcmp(kind, "mappings"))
		mappings(count);
	else if (!strcmp(kind, "jit"))
		jit(count);
	else if (!strcmp(kind, "deep"))
		while (count--)
			left(75);
	else if (!strcmp(kind, "deeper"))
		while (count--)
			left(1000);
	else if (!strcmp(kind, "calls"))
		for (; count > 0; count -= 2)
			close(open("/dev/null", O_RDONLY));
	else
		return 2;
	return 0;
}
