// A word index. It is both the large compiler's input and a program that throws.
#include <algorithm>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <unordered_map>
#include <variant>
#include <vector>

struct Filter {
	virtual ~Filter() = default;
	virtual bool keeps(const std::string &word) const = 0;
};
struct Longer : Filter {
	bool keeps(const std::string &word) const override
	{
		return word.size() > 3;
	}
};
struct Strict : Filter {
	bool keeps(const std::string &word) const override
	{
		if (word.back() == '7')
			throw std::invalid_argument(word);
		return true;
	}
};

static std::variant<long, std::string> classify(const std::string &word)
{
	if (std::all_of(word.begin(), word.end(), ::isdigit))
		return std::stol(word);
	return word;
}

int main()
{
	std::vector<std::shared_ptr<Filter>> filters{ std::make_shared<Longer>(),
						      std::make_shared<Strict>() };
	std::unordered_map<std::string, std::vector<int>> places;
	std::map<long, int> numbers;
	int refused = 0;
	for (int line = 0; line < 5000; ++line) {
		std::ostringstream text;
		text << std::hex << line * 7919 % 65521;
		std::string word = text.str();
		try {
			if (!std::all_of(filters.begin(), filters.end(),
					 [&](auto &f) { return f->keeps(word); }))
				continue;
		} catch (const std::invalid_argument &) {
			++refused;
		}
		auto value = classify(word);
		if (auto *number = std::get_if<long>(&value))
			++numbers[*number];
		else
			places[word].push_back(line);
	}
	std::vector<std::pair<std::string, std::vector<int>>> index(places.begin(), places.end());
	std::stable_sort(index.begin(), index.end(), std::greater<>());
	std::cout << index.size() << ' ' << numbers.size() << ' ' << refused << '\n';
}
