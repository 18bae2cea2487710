/* resemble.c - pairs routines by the traits that they share, such as a caller or a part of a name.
 *
 * A trait weighs the less the more routines have it. Two routines are paired if each is clearly
 * the other's best, by traits and by code together.
 */
#include "base/demangle.h"
#include "match/hash.h"
#include "match/names.h"
#include "match/sketch.h"

enum {
	/* A trait that more pairs share proposes none of them, which keeps the work linear. */
	MAX_PAIRS_PER_TRAIT = 64,
	/* Each round of the call graph builds on the pairs of the one before. */
	MAX_ROUNDS = 8,
	MAX_NAME_BYTES = 64,
	/* Sums of integers do not depend on the order in which threads found the traits. */
	FULL_WEIGHT = 1 << 16,
};

#define MIN_CODE_SIMILARITY 0.5
#define MIN_LEAD 0.04
/* The share of their traits that two routines must have in common. */
#define MIN_GRAPH_SHARE 0.3
#define MIN_NAME_SHARE 0.6

enum trait {
	TRAIT_CODE = 1,
	TRAIT_NAME,
	TRAIT_CALLER,
	TRAIT_CALL_SITE,
	TRAIT_CALLEE,
};

struct standing {
	uint64_t weight; /* of all its traits */
	double best, second;
	uint32_t favourite;
};

struct contest {
	struct pairing *pairing;
	struct sketchbook book;
	struct trait_list traits;
	struct trait_list votes;    /* old sketch << 32 | new sketch, and a weight */
	struct standing *standings; /* by sketch */
	bool is_out_of_memory;
};

static bool is_open(const struct contest *contest, uint32_t index)
{
	const struct sketch *sketches = contest->book.sketches.items;

	return index != SKETCH_NONE &&
	       pairing_is_open(contest->pairing, sketches[index].side, sketches[index].function);
}

static const char *name_of(const struct contest *contest, uint32_t index)
{
	const struct sketch *sketch = &contest->book.sketches.items[index];

	return names_of(
		&contest->pairing->binaries[sketch->side]->functions.items[sketch->function]);
}

static void add_trait(struct contest *contest, uint32_t index, uint64_t hash)
{
	if (is_open(contest, index) &&
	    vec_push(&contest->traits, (struct sort_pair){ hash, index }) < 0)
		contest->is_out_of_memory = true;
}

/* A neighbour goes by its pair if it has one, and by its loose hash until then. */
static uint64_t identify(const struct contest *contest, enum side side, uint32_t function)
{
	uint32_t index = contest->book.sketch_of[side][function];
	uint32_t partner = contest->pairing->partners[side][function];

	if (partner != FUNCTION_NONE)
		return side == OLD ? partner : function;
	return index == SKETCH_NONE
		       ? pairing_label(contest->pairing, side, function)
		       : hash_number(0, contest->book.sketches.items[index].loose_hash);
}

static void list_graph_traits(struct contest *contest)
{
	const struct sketchbook *book = &contest->book;

	for (uint32_t i = 0; i < book->sketches.count; i++) {
		add_trait(contest, i, hash_number(TRAIT_CODE, book->sketches.items[i].loose_hash));
		add_trait(contest, i,
			  hash_number(TRAIT_NAME, names_base_hash(name_of(contest, i))));
	}
	vec_foreach (trait, &book->data)
		add_trait(contest, (uint32_t)trait->value, trait->key);
	vec_foreach (link, &book->links) {
		const uint32_t *sketch_of = book->sketch_of[link->side];
		uint64_t caller = identify(contest, link->side, link->from);
		uint64_t callee = identify(contest, link->side, link->to);

		add_trait(contest, sketch_of[link->from], hash_number(TRAIT_CALLEE, callee));
		add_trait(contest, sketch_of[link->to], hash_number(TRAIT_CALLER, caller));
		/* Tells apart twins with one caller. A change to the caller moves its calls, so
		 * the trait is of the code as well. */
		if (is_open(contest, sketch_of[link->to]))
			add_trait(contest, sketch_of[link->to],
				  hash_number(hash_number(TRAIT_CALL_SITE, caller),
					      callee + link->offset));
	}
}

/* The length of "ns::type<a::b>::" in "ns::type<a::b>::method<c::d>". */
static size_t scope_length(const char *name)
{
	size_t length = 0;
	int depth = 0;

	for (size_t i = 0; name[i]; i++) {
		depth += (name[i] == '<') - (name[i] == '>');
		if (!depth && name[i] == ':' && name[i + 1] == ':')
			length = i + 2;
	}
	return length;
}

/* Every three letters in a row of the unqualified name, each tied to the scope. */
static void list_name_traits(struct contest *contest)
{
	for (uint32_t i = 0; i < contest->book.sketches.count; i++) {
		struct demangle_buffer buffer;
		const char *name;
		size_t start, end;
		uint64_t scope;

		if (!is_open(contest, i) || starts_with(name_of(contest, i), "__BOLT_"))
			continue;
		name = demangle(name_of(contest, i), DEMANGLE_NAME_ONLY, &buffer);
		start = scope_length(name);
		end = MIN(names_base_length(name), start + MAX_NAME_BYTES);
		scope = hash_bytes(0, name, start);
		for (size_t at = start; at + 3 <= end; at++)
			add_trait(contest, i, hash_bytes(scope, name + at, 3));
	}
}

static int compare_sketches(const void *left, const void *right)
{
	return COMPARE(((const struct sort_pair *)left)->value,
		       ((const struct sort_pair *)right)->value);
}

/* Takes the @count holders of one trait, in any order and with repeats. */
static void cast_votes(struct contest *contest, struct sort_pair *holders, size_t count)
{
	size_t distinct = 0, olds = 0, news;
	uint64_t weight;

	qsort(holders, count, sizeof(*holders), compare_sketches);
	for (size_t i = 0; i < count; i++) {
		if (distinct && holders[distinct - 1].value == holders[i].value)
			continue;
		olds += contest->book.sketches.items[holders[i].value].side == OLD;
		holders[distinct++] = holders[i];
	}
	news = distinct - olds;
	/* What one side lacks altogether is a change, which says less than what is shared. */
	weight = FULL_WEIGHT / MAX(MAX(olds, news), 1) / (olds && news ? 1 : 4);
	for (size_t i = 0; i < distinct; i++)
		contest->standings[holders[i].value].weight += weight;
	for (size_t i = 0; olds * news <= MAX_PAIRS_PER_TRAIT && i < olds * news; i++) {
		uint64_t pair = holders[i / news].value << 32 | holders[olds + i % news].value;

		if (vec_push(&contest->votes, (struct sort_pair){ pair, weight }) < 0)
			contest->is_out_of_memory = true;
	}
}

static void rank(struct standing *standing, uint32_t other, double score)
{
	standing->second = MAX(standing->second, MIN(standing->best, score));
	if (score > standing->best) {
		standing->best = score;
		standing->favourite = other;
	}
}

static void count_votes(struct contest *contest, double min_share)
{
	const struct sketch *sketches = contest->book.sketches.items;
	struct standing *standings = contest->standings;
	const struct sort_pair *votes = contest->votes.items;

	for (size_t first = 0, end = 0; first < contest->votes.count; first = end) {
		uint32_t old = (uint32_t)(votes[first].key >> 32), new = (uint32_t)votes[first].key;
		double share = 0, code;

		for (; end < contest->votes.count && votes[end].key == votes[first].key; end++)
			share += (double)votes[end].value;
		share *= 2 / (double)(standings[old].weight + standings[new].weight);
		if (share < min_share)
			continue;
		code = sketch_similarity(&sketches[old], &sketches[new]);
		if (code < MIN_CODE_SIMILARITY)
			continue;
		rank(&standings[old], new, (share + code) / 2);
		rank(&standings[new], old, (share + code) / 2);
	}
}

static bool is_decided(const struct standing *standing)
{
	return standing->best >= standing->second + MIN_LEAD;
}

/* Pairs by the listed traits, of which two routines must share @min_share. Returns how many. */
static int play(struct contest *contest, enum stage stage, double min_share)
{
	const struct sketch *sketches = contest->book.sketches.items;
	struct sort_pair *traits = contest->traits.items;
	struct standing *standings = contest->standings;
	int joined = 0;

	memset(standings, 0, contest->book.sketches.count * sizeof(*standings));
	if (sort_pairs(traits, contest->traits.count) < 0)
		return -ENOMEM;
	for (size_t first = 0, end = 0; first < contest->traits.count; first = end) {
		while (end < contest->traits.count && traits[end].key == traits[first].key)
			end++;
		cast_votes(contest, traits + first, end - first);
	}
	if (contest->is_out_of_memory || sort_pairs(contest->votes.items, contest->votes.count) < 0)
		return -ENOMEM;
	count_votes(contest, min_share);
	for (uint32_t old = 0; old < contest->book.sketches.count; old++) {
		uint32_t new = standings[old].favourite;

		if (sketches[old].side != OLD || !is_decided(&standings[old]) ||
		    !is_decided(&standings[new]) || standings[new].favourite != old)
			continue;
		pairing_join(contest->pairing, sketches[old].function, sketches[new].function,
			     stage);
		joined++;
	}
	contest->traits.count = contest->votes.count = 0;
	return joined;
}

int pairing_resemble(struct pairing *pairing)
{
	struct contest contest = { .pairing = pairing };
	int ret = -ENOMEM;

	if (sketchbook_make(&contest.book, pairing) == 0)
		contest.standings =
			calloc(contest.book.sketches.count + 1, sizeof(struct standing));
	if (contest.standings)
		ret = 1;
	for (int round = 0; ret > 0 && round < MAX_ROUNDS; round++) {
		list_graph_traits(&contest);
		ret = play(&contest, STAGE_CALL_GRAPH, MIN_GRAPH_SHARE);
	}
	if (ret >= 0) {
		list_name_traits(&contest);
		ret = play(&contest, STAGE_SIMILAR_NAME, MIN_NAME_SHARE);
	}
	sketchbook_free(&contest.book);
	vec_free(&contest.traits);
	vec_free(&contest.votes);
	free(contest.standings);
	return MIN(ret, 0);
}
