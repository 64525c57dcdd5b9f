#include "shapes.h"

volatile long sink;
long other(int n);
__attribute__((cold, noinline)) static void complain() { puts("odd"); }

static long local(int n) {
	auto step = [n](int i) __attribute__((noinline)) { return i * n + sink; };
	shapes::Sum<long> sum;
	sum.each(n, step);
	if (sum.total == 77)
		complain();
	return sum.total;
}

long discarded(int n) { return local(n) + shapes::squares<short>(n); }

int main(int argc, char **) { return local(argc) + shapes::squares<long>(argc) + other(argc); }
