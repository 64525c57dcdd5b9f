// Template-heavy code: slow to compile, with deep compiler stacks and much
// debug information. It does its work before main, so that any number of
// copies can be linked into one program.
#include <algorithm>
#include <functional>
#include <map>
#include <regex>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

template <int N> struct Key {
	std::string text;
	bool operator<(const Key &other) const { return text < other.text; }
};

template <int N> size_t shuffle(const std::vector<std::string> &words)
{
	std::map<Key<N>, std::vector<int>> places;
	std::vector<Key<N>> keys;
	for (const auto &word : words) {
		keys.push_back({word});
		places[keys.back()].push_back(N);
	}
	std::stable_sort(keys.begin(), keys.end());
	if constexpr (N > 0)
		return places.size() + shuffle<N - 1>(words);
	return places.size();
}

static size_t work()
{
	std::regex pattern("([a-z]+)-(\\d*[13579])");
	std::vector<std::string> words;
	for (int i = 0; i < 10000; i++) {
		std::ostringstream word;
		word << "word-" << i * 7919 % 10007;
		if (std::regex_match(word.str(), pattern))
			words.push_back(word.str());
	}
	return shuffle<7>(words);
}

static volatile size_t result = work();
