/* A program to probe. Tests know its line numbers. */
#include <stdlib.h>

struct limits {
	short floor;
	unsigned kind : 3, level : 5;
	long steps[4];
};

struct order {
	int id;
	char label[16];
	const char *owner;
	struct limits *limits;
	union {
		long price;
		void *unused;
	};
};

int served;
volatile long sink;

static inline __attribute__((always_inline)) void tally(long amount)
{
	sink += amount;
}

__attribute__((noinline)) long serve(struct order *order, int delta)
{
	volatile long total = order->price + delta;
	tally(total);
	served++;
	__asm__ volatile("" : : "r"(order) : "memory"); /* all of it may be read */
	return total;
}

/* A USDT marker, as <sys/sdt.h> would describe it. It is guarded by a counter. */
volatile unsigned short shop_sold_semaphore __attribute__((section(".probes")));

__attribute__((noinline)) void announce(int change, long price)
{
	if (!shop_sold_semaphore)
		return;
	__asm__ volatile("1: nop\n"
			 ".pushsection .note.stapsdt, \"\", \"note\"\n"
			 ".balign 4\n"
			 ".4byte 8, 3f - 2f, 3\n"
			 ".asciz \"stapsdt\"\n"
			 "2: .8byte 1b, 0, shop_sold_semaphore\n"
			 ".asciz \"shop\", \"sold\", \"-4@%0 8@%1 4@%2\"\n"
			 "3: .balign 4\n"
			 ".popsection" ::"r"(change), "r"(price), "n"(9));
}

int main(int argc, char **argv)
{
	struct limits limits = { -2, 5, 17, { 10, 11, 12, 13 } };
	struct order order = { 7, "tea", "ada", &limits, { 100 } };

	sink = *(volatile const char *)order.owner; /* probes cannot fault a page in */
	for (int i = 0; i < 3; i++)
		serve(&order, -i);
	order.limits = NULL;
	serve(&order, 50);
	tally(argc + 999);
	announce(-argc, order.price);
	for (int i = 1; i < argc; i++)
		sink = (long)malloc(atol(argv[i]));
	return 0;
}
