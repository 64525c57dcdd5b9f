#include "shapes.h"

long other(int n) {
	shapes::Sum<int> sum;
	sum.each(n, [](int i) { return i ^ sink; });
	return sum.total + shapes::squares<long>(n) + shapes::squares<double>(n);
}
