// Inline code for two units to share, so that the linker has copies to merge.
extern volatile long sink;
extern "C" int puts(const char *);

namespace shapes {
template <typename T> struct Sum {
	T total = 0;
	__attribute__((always_inline)) void add(T value) {
		total += value * sink;
		if (__builtin_expect(total == 12345, 0))
			puts("rare");
	}
	template <typename F> __attribute__((always_inline)) void each(int n, F f) {
		for (int i = 0; i < n; i++)
			add(f(i));
	}
};

template <typename T> __attribute__((noinline)) T squares(int n) {
	Sum<T> sum;
	sum.each(n, [](int i) { return T(i) * i + sink; });
	return sum.total;
}
} // namespace shapes
