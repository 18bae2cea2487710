// Searches generated log lines with RE2, through each of its engines.
#include <cstdio>
#include <string>
#include <vector>

#include "re2/re2.h"
#include "re2/set.h"

static const char *const patterns[] = {
	R"((\w+)@(\w+)\.(com|org|net))",
	R"(^(\d+)\.(\d+)\.(\d+)\.(\d+))",
	R"((?i)get (/[a-z/]*)(\d*))",
	R"(status=(2|3|4|5)\d\d\b)",
	R"((a|b|ab)*c.{2,9}$)",
	R"(\p{Greek}+|\p{Lu}\p{Ll}+)",
	R"(([^ ]+) ([^ ]+) (.*?)(\d+)ms)",
};

static std::string make_line(unsigned n)
{
	static const char *const words[] = { "alice", "Bob", "ababc", "λογος", "shop/cart" };

	return "10." + std::to_string(n % 256) + ".0." + std::to_string(n * 7 % 256) + " " +
	       words[n % 5] + "@example." + (n % 3 ? "com" : "io") + " GET /" + words[n / 5 % 5] +
	       std::to_string(n) + " status=" + std::to_string(100 + n * 37 % 500) + " " +
	       std::to_string(n * n % 977) + "ms";
}

int main()
{
	size_t found = 0;

	for (unsigned round = 0; round < 20; round++) {
		RE2::Set set(RE2::DefaultOptions, RE2::UNANCHORED);
		std::vector<int> hits;

		for (const char *pattern : patterns) {
			RE2 regexp(pattern);

			set.Add(pattern, nullptr);
			for (unsigned i = 0; i < 40; i++) {
				std::string line = make_line(round * 40 + i), first;

				found += RE2::PartialMatch(line, regexp);
				found += RE2::PartialMatch(line, regexp, &first);
				found += RE2::GlobalReplace(&line, regexp, "<\\0>");
			}
		}
		set.Compile();
		for (unsigned i = 0; i < 100; i++)
			found += set.Match(make_line(round + i), &hits);
	}
	std::printf("%zu\n", found);
}
