/* pairing.c - the stages that pair two routines because they alone share a key. */
#include "match/pairing.h"

#include "base/demangle.h"
#include "base/parallel.h"
#include "base/sort.h"
#include "match/hash.h"
#include "match/names.h"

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
	ONLY_SUFFIXED = 1 << 8,
};

static const struct rule {
	unsigned parts;
	enum stage stage;
} rules[] = {
	{ PART_NAME | PART_PLACE, STAGE_NAME },
	/* Clones swap their numbers, so their code has the first say. */
	{ PART_UNNUMBERED | PART_FILE | PART_CODE | ONLY_SUFFIXED, STAGE_BASE_NAME },
	{ PART_NAME | PART_FILE, STAGE_NAME },
	{ PART_NAME, STAGE_NAME },
	{ PART_UNNUMBERED | PART_FILE, STAGE_BASE_NAME },
	{ PART_UNNUMBERED, STAGE_BASE_NAME },
	{ PART_BASE | PART_FILE, STAGE_BASE_NAME },
	{ PART_BASE, STAGE_BASE_NAME },
	{ PART_BASE | PART_CODE, STAGE_CODE },
	{ PART_DEMANGLED, STAGE_SIMILAR_NAME },
	{ PART_CODE, STAGE_CODE },
	{ PART_DEMANGLED_NAME, STAGE_SIMILAR_NAME },
};

enum {
	NAMES_PER_TASK = 512
};

/* One name of a routine that has no partner yet. */
struct alias {
	const char *name, *file;
	uint32_t function;
	enum side side;
};

struct round {
	struct pairing *pairing;
	const struct rule *rule;
	VEC(struct alias) aliases;
	struct sort_pair *keys; /* and indices of aliases; the key 0 is none */
};

static uint64_t demangled_hash(const char *name, enum demangle_style style)
{
	struct demangle_buffer buffer;
	const char *text = demangle(name, style, &buffer);

	return names_base_hash(text);
}

static uint64_t key_of(const struct round *round, const struct alias *alias)
{
	const struct binary *binary = round->pairing->binaries[alias->side];
	const struct function *function = &binary->functions.items[alias->function];
	unsigned parts = round->rule->parts;
	uint64_t key = 0;

	if ((parts & ONLY_SUFFIXED) && !alias->name[names_base_length(alias->name)])
		return 0;
	/* All PLT slots have the same code, and a name made from an address says nothing. */
	if (parts & PART_CODE ? function_is_plt(function)
			      : function->kind == FUNCTION_UNWIND && !(parts & PART_PLACE))
		return 0;
	if (parts & PART_NAME)
		key = hash_bytes(0, alias->name, strlen(alias->name));
	if (parts & PART_UNNUMBERED)
		key = names_unnumbered_hash(alias->name);
	if (parts & PART_BASE)
		key = names_base_hash(alias->name);
	if (parts & (PART_DEMANGLED | PART_DEMANGLED_NAME))
		key = demangled_hash(alias->name,
				     parts & PART_DEMANGLED ? DEMANGLE_FULL : DEMANGLE_NAME_ONLY);
	if ((parts & PART_FILE) && alias->file)
		key = hash_bytes(key, alias->file, strlen(alias->file));
	if (parts & PART_PLACE)
		key = hash_number(hash_number(key, function->address), function->size);
	if (parts & PART_CODE)
		key = hash_number(key, routine_hash(binary, alias->function));
	return key;
}

static int make_keys(void *context, size_t task, unsigned worker)
{
	struct round *round = context;
	size_t first = task * NAMES_PER_TASK;

	(void)worker;
	for (size_t i = first; i < MIN(first + NAMES_PER_TASK, round->aliases.count); i++)
		round->keys[i] = (struct sort_pair){ key_of(round, &round->aliases.items[i]), i };
	return 0;
}

/* Pairs the routines that share a key, if there is one on each side. */
static void join_group(struct round *round, const struct sort_pair *keys, size_t count)
{
	const struct alias *only[SIDE_COUNT] = { NULL, NULL };

	for (size_t i = 0; i < count; i++) {
		const struct alias *alias = &round->aliases.items[keys[i].value];

		if (only[alias->side] && only[alias->side]->function != alias->function)
			return;
		only[alias->side] = alias;
	}
	if (!only[OLD] || !only[NEW] || !pairing_is_open(round->pairing, OLD, only[OLD]->function))
		return;
	pairing_join(round->pairing, only[OLD]->function, only[NEW]->function,
		     strcmp(only[OLD]->name, only[NEW]->name) ? round->rule->stage : STAGE_NAME);
}

static int play_round(struct round *round)
{
	size_t count = round->aliases.count;
	struct sort_pair *keys = round->keys;

	if (parallel_for(howmany(count, NAMES_PER_TASK), make_keys, round) < 0 ||
	    sort_pairs(keys, count) < 0)
		return -ENOMEM;
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && keys[end].key == keys[first].key)
			end++;
		if (keys[first].key)
			join_group(round, keys + first, end - first);
	}
	round->aliases.count = 0;
	for (struct alias *alias = round->aliases.items; count--; alias++)
		if (pairing_is_open(round->pairing, alias->side, alias->function))
			round->aliases.items[round->aliases.count++] = *alias;
	return 0;
}

static int open_side(struct round *round, enum side side)
{
	struct pairing *pairing = round->pairing;
	const struct binary *binary = pairing->binaries[side];
	size_t count = binary->functions.count;

	pairing->partners[side] = reallocarray(NULL, count + 1, sizeof(uint32_t));
	if (!pairing->partners[side] ||
	    vec_reserve(&round->aliases, count + binary->symbols.count + 1) < 0)
		return -ENOMEM;
	memset(pairing->partners[side], 0xff, count * sizeof(uint32_t)); /* FUNCTION_NONE */
	vec_foreach (symbol, &binary->symbols)
		if (symbol->function != FUNCTION_NONE &&
		    pairing_is_open(pairing, side, symbol->function))
			round->aliases.items[round->aliases.count++] =
				(struct alias){ symbol->name, symbol->file, symbol->function,
						side };
	for (uint32_t i = 0; i < count; i++)
		if (!binary->functions.items[i].symbol)
			round->aliases.items[round->aliases.count++] =
				(struct alias){ binary->functions.items[i].name, NULL, i, side };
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

int pairing_make(struct pairing *pairing)
{
	struct round round = { .pairing = pairing };
	int ret = -ENOMEM;

	pairing->stages = calloc(pairing->binaries[OLD]->functions.count + 1, 1);
	if (pairing->stages && open_side(&round, OLD) == 0 && open_side(&round, NEW) == 0)
		round.keys = reallocarray(NULL, round.aliases.count + 1, sizeof(*round.keys));
	if (round.keys)
		ret = 0;
	for (round.rule = rules; ret == 0 && round.rule < rules + ARRAY_SIZE(rules); round.rule++)
		if (round.rule->stage < STAGE_CODE || has_open_weight(pairing))
			ret = play_round(&round);
	vec_free(&round.aliases);
	free(round.keys);
	return ret == 0 && has_open_weight(pairing) ? pairing_resemble(pairing) : ret;
}

void pairing_free(struct pairing *pairing)
{
	free(pairing->partners[OLD]);
	free(pairing->partners[NEW]);
	free(pairing->stages);
}

void pairing_join(struct pairing *pairing, uint32_t old, uint32_t new, enum stage stage)
{
	uint32_t rival = pairing->partners[NEW][new];

	pairing->partners[OLD][old] = new;
	pairing->stages[old] = (uint8_t)stage;
	if (rival == FUNCTION_NONE || pairing->weights[old] > pairing->weights[rival])
		pairing->partners[NEW][new] = old;
}

uint64_t pairing_label(const struct pairing *pairing, enum side side, uint32_t function)
{
	uint32_t head = routine_of(pairing->binaries[side], function);

	if (side == OLD && pairing->partners[OLD][head] != FUNCTION_NONE) {
		head = pairing->partners[OLD][head];
		side = NEW;
	}
	return names_base_hash(names_of(&pairing->binaries[side]->functions.items[head]));
}

uint64_t pairing_reference_label(const struct pairing *pairing, enum side side, uint32_t head,
				 const struct instruction *instruction)
{
	const struct binary *binary = pairing->binaries[side];
	uint32_t function;

	if (!instruction->reference)
		return 0;
	function = binary_function_at(binary, instruction->reference);
	if (function == FUNCTION_NONE)
		return code_data_label(binary, instruction);
	if (instruction->kind != INSN_CALL && routine_of(binary, function) == head)
		return 0;
	return pairing_label(pairing, side, function);
}
