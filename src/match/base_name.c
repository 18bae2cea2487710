#include "match/base_name.h"

#include "base/hash.h"

static const char *const suffixes[] = {
	"__uniq", "argelim",	"argprom",  "clone", "constprop",   "isra",
	"llvm",	  "localalias", "lto_priv", "part",  "specialized",
};

static bool is_number(const char *word, size_t length)
{
	return strspn(word, "0123456789") >= length;
}

static bool is_suffix(const char *word, size_t length)
{
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
		if (strlen(suffixes[i]) == length && memcmp(suffixes[i], word, length) == 0)
			return true;
	return length && is_number(word, length);
}

/* Only known words go, since Rust and Go have dots in names of their own. */
size_t base_name_length(const char *name)
{
	size_t length = strlen(name);

	for (;;) {
		const char *dot = memrchr(name, '.', length);

		if (!dot || dot == name || !is_suffix(dot + 1, (size_t)(name + length - dot - 1)))
			return length;
		length = (size_t)(dot - name);
	}
}

uint64_t base_name_hash(const char *name)
{
	return hash_bytes(0, name, base_name_length(name));
}

uint64_t base_name_unnumbered_hash(const char *name)
{
	size_t length = base_name_length(name);
	uint64_t hash = hash_bytes(0, name, length);

	while (name[length]) {
		name += length + 1;
		length = strcspn(name, ".");
		if (!is_number(name, length))
			hash = hash_bytes(hash, name, length);
	}
	return hash;
}
