/* pair_keys.c - the stages that pair two routines because they alone share a key. */
#include "match/pair.h"

#include "base/demangle.h"
#include "base/hash.h"
#include "base/parallel.h"
#include "base/sort.h"
#include "match/base_name.h"

/* What a key is made of. */
enum part {
	PART_NAME = 1 << 0,
	PART_UNNUMBERED = 1 << 1,
	PART_BASE = 1 << 2,
	PART_DEMANGLED = 1 << 3,
	PART_DEMANGLED_NAME = 1 << 4, /* without the parameters */
	PART_FILE = 1 << 5,
	PART_PLACE = 1 << 6,
	PART_CODE = 1 << 7,
	ONLY_UNSUFFIXED = 1 << 8,
	ONLY_SAME_BINARY = 1 << 9,
};

struct rule {
	unsigned parts;
	enum stage stage; /* unless the names are equal */
};

/* The compiler's clones of a function exchange their numbers, which are therefore tried last. */
static const struct rule first_rules[] = {
	{ PART_NAME | PART_PLACE | ONLY_SAME_BINARY, STAGE_NAME },
	{ PART_NAME | PART_FILE | ONLY_UNSUFFIXED, STAGE_NAME },
	{ PART_NAME | ONLY_UNSUFFIXED, STAGE_NAME },
	{ PART_UNNUMBERED | PART_FILE, STAGE_BASE_NAME },
	{ PART_UNNUMBERED, STAGE_BASE_NAME },
	{ PART_BASE | PART_FILE, STAGE_BASE_NAME },
	{ PART_BASE, STAGE_BASE_NAME },
	{ PART_BASE | PART_CODE, STAGE_CODE },
	{ PART_DEMANGLED, STAGE_SIMILAR_NAME },
	{ PART_CODE, STAGE_CODE },
	{ PART_DEMANGLED_NAME, STAGE_SIMILAR_NAME },
	{ 0 },
};

/* For what the call graph has left. */
static const struct rule last_rules[] = {
	{ PART_NAME | PART_FILE, STAGE_NAME },
	{ PART_NAME, STAGE_NAME },
	{ 0 },
};

enum {
	NAMES_PER_TASK = 512,
	/* Folded routines have one code. Each costs a reading of the new one, so sizes must agree.
	 */
	MAX_FOLDED_RATIO = 16,
};

/* One name of a routine that has no partner yet. */
struct alias {
	const char *name, *file;
	uint32_t function;
	enum side side;
};

struct search {
	struct pairing *pairing;
	const struct rule *rule;
	VEC(struct alias) aliases;
	uint64_t
		*codes[SIDE_COUNT]; /* by head: the hashes of the open routines, once a rule asks */
	struct sort_pair *keys;	    /* and indices of aliases; the key 0 is none */
};

static uint64_t demangled_hash(const char *name, enum demangle_style style)
{
	struct demangle_buffer buffer;

	return base_name_hash(demangle(name, style, &buffer));
}

static uint64_t key_of(const struct search *search, const struct alias *alias)
{
	const struct function *function =
		&search->pairing->binaries[alias->side]->functions.items[alias->function];
	unsigned parts = search->rule->parts;
	uint64_t key = 0;

	if ((parts & ONLY_UNSUFFIXED) && alias->name[base_name_length(alias->name)])
		return 0;
	/* All PLT slots have the same code, and a name made from an address says nothing. */
	if (parts & PART_CODE ? function_is_plt(function)
			      : function->kind == FUNCTION_NAMELESS && !(parts & PART_PLACE))
		return 0;
	if (parts & PART_NAME)
		key = hash_text(0, alias->name);
	if (parts & PART_UNNUMBERED)
		key = base_name_unnumbered_hash(alias->name);
	if (parts & PART_BASE)
		key = base_name_hash(alias->name);
	if (parts & (PART_DEMANGLED | PART_DEMANGLED_NAME))
		key = demangled_hash(alias->name,
				     parts & PART_DEMANGLED ? DEMANGLE_FULL : DEMANGLE_NAME_ONLY);
	if ((parts & PART_FILE) && alias->file)
		key = hash_text(key, alias->file);
	if (parts & PART_PLACE)
		key = hash_number(hash_number(key, function->address), function->size);
	if (parts & PART_CODE)
		key = hash_number(key, search->codes[alias->side][alias->function]);
	return key;
}

static int make_keys(void *context, size_t task, unsigned worker UNUSED)
{
	struct search *search = context;
	size_t first = task * NAMES_PER_TASK;

	for (size_t i = first; i < MIN(first + NAMES_PER_TASK, search->aliases.count); i++)
		search->keys[i] =
			(struct sort_pair){ key_of(search, &search->aliases.items[i]), i };
	return 0;
}

struct hashing {
	const struct pairing *pairing;
	enum side side;
	uint64_t *codes;
};

static int hash_routines(void *context, size_t task, unsigned worker UNUSED)
{
	const struct hashing *hashing = context;
	const struct binary *binary = hashing->pairing->binaries[hashing->side];
	size_t end = MIN((task + 1) * NAMES_PER_TASK, binary->functions.count);

	for (uint32_t i = (uint32_t)(task * NAMES_PER_TASK); i < end; i++)
		if (pairing_is_open(hashing->pairing, hashing->side, i))
			hashing->codes[i] = routine_hash(binary, i);
	return 0;
}

/* Reads each routine once, however many names it has and however many rules ask. */
static int make_codes(struct search *search, enum side side)
{
	size_t count = search->pairing->binaries[side]->functions.count;

	if (search->codes[side] || !(search->rule->parts & PART_CODE))
		return 0;
	search->codes[side] = calloc(count + 1, sizeof(*search->codes[side]));
	if (!search->codes[side])
		return -ENOMEM;
	return parallel_for(howmany(count, NAMES_PER_TASK), hash_routines,
			    &(struct hashing){ search->pairing, side, search->codes[side] });
}

static bool may_join(const struct pairing *pairing, uint32_t old, uint32_t new)
{
	return pairing_is_open(pairing, OLD, old) &&
	       (pairing_is_open(pairing, NEW, new) ||
		routine_bytes(pairing->binaries[NEW], new) <=
			MAX_FOLDED_RATIO * routine_bytes(pairing->binaries[OLD], old));
}

/* Pairs the routines that share a key, if there is one on each side. */
static void join_group(struct search *search, const struct sort_pair *keys, size_t count)
{
	const struct alias *only[SIDE_COUNT] = { NULL, NULL };

	for (size_t i = 0; i < count; i++) {
		const struct alias *alias = &search->aliases.items[keys[i].value];

		if (only[alias->side] && only[alias->side]->function != alias->function)
			return;
		only[alias->side] = alias;
	}
	if (!only[OLD] || !only[NEW] ||
	    !may_join(search->pairing, only[OLD]->function, only[NEW]->function))
		return;
	pairing_join(search->pairing, only[OLD]->function, only[NEW]->function,
		     strcmp(only[OLD]->name, only[NEW]->name) ? search->rule->stage : STAGE_NAME);
}

static int apply_rule(struct search *search)
{
	struct sort_pair *keys = search->keys;
	size_t count = 0;

	vec_foreach (alias, &search->aliases)
		if (pairing_is_open(search->pairing, alias->side, alias->function))
			search->aliases.items[count++] = *alias;
	search->aliases.count = count;
	if (make_codes(search, OLD) < 0 || make_codes(search, NEW) < 0 ||
	    parallel_for(howmany(count, NAMES_PER_TASK), make_keys, search) < 0 ||
	    sort_pairs(keys, count) < 0)
		return -ENOMEM;
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && keys[end].key == keys[first].key)
			end++;
		if (keys[first].key)
			join_group(search, keys + first, end - first);
	}
	return 0;
}

static int open_side(struct search *search, enum side side)
{
	struct pairing *pairing = search->pairing;
	const struct binary *binary = pairing->binaries[side];
	size_t count = binary->functions.count;

	pairing->partners[side] = reallocarray(NULL, count + 1, sizeof(uint32_t));
	if (!pairing->partners[side])
		return -ENOMEM;
	memset(pairing->partners[side], 0xff, count * sizeof(uint32_t)); /* FUNCTION_NONE */
	vec_foreach (symbol, &binary->symbols)
		if (symbol->function != FUNCTION_NONE &&
		    pairing_is_open(pairing, side, symbol->function) &&
		    vec_push(&search->aliases, (struct alias){ symbol->name, symbol->file,
							       symbol->function, side }) < 0)
			return -ENOMEM;
	for (uint32_t i = 0; i < count; i++)
		if (!binary->functions.items[i].symbol &&
		    vec_push(&search->aliases,
			     (struct alias){ binary->functions.items[i].name, NULL, i, side }) < 0)
			return -ENOMEM;
	return 0;
}

static bool has_open_weight(const struct pairing *pairing)
{
	for (uint32_t i = 0; i < pairing->binaries[OLD]->functions.count; i++)
		if (pairing->weights[i] > 0 && pairing_is_open(pairing, OLD, i) &&
		    !function_is_plt(&pairing->binaries[OLD]->functions.items[i]))
			return true;
	return false;
}

/* The rules that read code or demangle are worth their time only while some profile is at stake. */
static bool applies(const struct pairing *pairing, const struct rule *rule)
{
	if (rule->parts & ONLY_SAME_BINARY) {
		struct id old = image_id(pairing->binaries[OLD]->image);
		struct id new = image_id(pairing->binaries[NEW]->image);

		return id_equal(&old, &new);
	}
	return rule->stage < STAGE_CODE || has_open_weight(pairing);
}

static int apply_rules(struct search *search, const struct rule *rules)
{
	for (search->rule = rules; search->rule->parts; search->rule++)
		if (applies(search->pairing, search->rule) && apply_rule(search) < 0)
			return -ENOMEM;
	return 0;
}

int pair_routines(struct pairing *pairing)
{
	struct search search = { .pairing = pairing };
	int ret = -ENOMEM;

	pairing->stages = calloc(pairing->binaries[OLD]->functions.count + 1, 1);
	if (!pairing->stages || open_side(&search, OLD) < 0 || open_side(&search, NEW) < 0)
		goto out;
	search.keys = reallocarray(NULL, search.aliases.count + 1, sizeof(*search.keys));
	if (!search.keys || apply_rules(&search, first_rules) < 0)
		goto out;
	if (has_open_weight(pairing) && pair_by_traits(pairing) < 0)
		goto out;
	ret = apply_rules(&search, last_rules);
out:
	vec_free(&search.aliases);
	free(search.codes[OLD]);
	free(search.codes[NEW]);
	free(search.keys);
	return ret;
}
