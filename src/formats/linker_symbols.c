#include "formats/linker_symbols.h"

#include "base/text.h"
#include "binary/names.h"

struct candidate {
	struct linker_symbol symbol;
	uint32_t function;
};

static int compare_candidates(const void *left, const void *right)
{
	const struct linker_symbol *a = left, *b = right;
	int order = memcmp(a->name, b->name, MIN(a->length, b->length));

	return order ? order : COMPARE(a->length, b->length);
}

/* lld splits lines at spaces, and takes '#' for a comment. */
static bool suits_order_file(const char *name)
{
	if (!*name || *name == '#')
		return false;
	for (; *name; name += text_printable_length(name))
		if (*name == ' ' || !text_printable_length(name))
			return false;
	return true;
}

/* Sets *out to the symbol of the binary's own function that a PLT slot leads to, or NULL. */
static int follow_slot(const struct profile_function *entry, const char **out)
{
	const char *slot = entry->function->name;
	char *name = strndup(slot, strcspn(slot, "@"));
	uint32_t target = FUNCTION_NONE;
	int ret = name ? binary_function_named(entry->binary, name, &target) : -ENOMEM;

	free(name);
	*out = target == FUNCTION_NONE ? NULL : entry->binary->functions.items[target].symbol;
	return ret;
}

static double weight_of(const struct profile *profile, const struct profile_function *entry)
{
	return profile->kind == TRACE_SAMPLES ? profile_function_total(profile, entry)
					      : entry->executed_bytes;
}

static int list_candidates(const struct profile *profile, struct candidate *out, size_t *count)
{
	for (uint32_t i = 0; i < profile->functions.count; i++) {
		const struct profile_function *entry = &profile->functions.items[i];
		const char *name =
			entry->function->kind == FUNCTION_SYMBOL ? entry->function->symbol : NULL;

		if (entry->function->kind == FUNCTION_PLT && follow_slot(entry, &name) < 0)
			return -ENOMEM;
		if (name && suits_order_file(name))
			out[(*count)++] =
				(struct candidate){ { name, symbol_length_before_bolt(name),
						      weight_of(profile, entry) },
						    i };
	}
	return 0;
}

static void merge_candidates(struct linker_symbols *symbols, struct candidate *all, size_t count)
{
	struct linker_symbol *list = symbols->list.items;

	qsort(all, count, sizeof(*all), compare_candidates);
	for (size_t i = 0; i < count; i++) {
		if (i && compare_candidates(&all[i - 1], &all[i]) == 0)
			list[symbols->list.count - 1].weight += all[i].symbol.weight;
		else
			list[symbols->list.count++] = all[i].symbol;
		symbols->of_function[all[i].function] = (uint32_t)symbols->list.count - 1;
	}
}

int linker_symbols_make(struct linker_symbols *symbols, const struct profile *profile)
{
	size_t room = profile->functions.count + 1, count = 0;
	struct candidate *candidates = calloc(room, sizeof(*candidates));
	int ret = -ENOMEM;

	symbols->of_function = reallocarray(NULL, room, sizeof(uint32_t));
	if (!candidates || !symbols->of_function || vec_reserve(&symbols->list, room) < 0)
		goto out;
	ret = list_candidates(profile, candidates, &count);
	if (ret < 0)
		goto out;
	memset(symbols->of_function, 0xff, room * sizeof(uint32_t));
	merge_candidates(symbols, candidates, count);
out:
	free(candidates);
	return ret;
}

void linker_symbols_free(struct linker_symbols *symbols)
{
	vec_free(&symbols->list);
	free(symbols->of_function);
}
