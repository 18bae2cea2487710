/* pair_traits.c - pairs routines by the traits that they share, such as a caller or a part of a
 * name.
 *
 * A trait weighs the less the more routines have it. Two routines are paired if each is clearly
 * the other's best, by traits and by code together.
 */
#include "base/demangle.h"
#include "base/hash.h"
#include "base/parallel.h"
#include "base/sort.h"
#include "binary/listing.h"
#include "match/base_name.h"
#include "match/pair.h"
#include "match/token.h"

enum {
	/* A trait that more pairs share proposes none of them, which keeps the work linear. */
	MAX_PAIRS_PER_TRAIT = 64,
	/* Each round of the call graph builds on the pairs of the one before. */
	MAX_ROUNDS = 8,
	MAX_NAME_BYTES = 64,
	OUTLINE_BINS = 128,
	FUNCTIONS_PER_TASK = 256,
	/* Sums of integers do not depend on the order in which threads found the traits. */
	FULL_WEIGHT = 1 << 16,
};

#define MIN_CODE_SIMILARITY 0.5
#define MIN_LEAD 0.04
/* The share of their traits that two routines must have in common. */
#define MIN_GRAPH_SHARE 0.3
#define MIN_NAME_SHARE 0.6

#define OUTLINE_NONE UINT32_MAX

/* What is known of a routine that no key could pair. */
struct outline {
	uint32_t function;
	enum side side;
	uint64_t loose_hash;	     /* of its opcodes, in any order */
	uint16_t bins[OUTLINE_BINS]; /* how often each opcode and constant occurs */
};

/* A call, a tail call or the taking of an address, of which at least one end has an outline. */
struct reference {
	uint32_t from, to; /* heads */
	uint32_t offset;
	enum side side;
};

/* Pairs of hashes and indices of outlines. */
VEC_STRUCT(trait_list, struct sort_pair);

struct outlines {
	VEC(struct outline) list;
	uint32_t *index_of[SIDE_COUNT]; /* by function; or OUTLINE_NONE */
	VEC(struct reference) references;
	struct trait_list data; /* the labels of the data that each refers to */
};

struct findings {
	struct token_memo *memo;
	VEC(struct reference) references;
	struct trait_list data;
};

struct survey {
	struct outlines *outlines;
	const struct pairing *pairing;
	enum side side;
	struct findings findings[PARALLEL_MAX_WORKERS];
};

static void count_hash(struct outline *outline, uint32_t hash)
{
	uint16_t *bin = &outline->bins[hash % OUTLINE_BINS];

	*bin += *bin < UINT16_MAX;
}

static int read_code(const struct survey *survey, struct findings *findings, uint32_t index,
		     uint32_t member)
{
	const struct binary *binary = survey->pairing->binaries[survey->side];
	struct walk walk = { binary, &binary->functions.items[member], 0, { 0 } };
	struct outline *outline = &survey->outlines->list.items[index];
	struct instruction instruction;

	while (code_next(&walk, &instruction)) {
		struct token token = token_of(findings->memo, binary->image->arch, &instruction);
		uint64_t label = 0;

		if (token.role >= ROLE_SHUFFLE || instruction.kind == INSN_JUMP)
			continue;
		outline->loose_hash += token.hashes[LEVEL_OPCODE];
		count_hash(outline, token.hashes[LEVEL_OPCODE]);
		count_hash(outline, token.hashes[LEVEL_CONSTANTS]);
		if (instruction.reference && !insn_is_direct(instruction.kind))
			label = code_data_label(binary, &instruction);
		if (label && vec_push(&findings->data, (struct sort_pair){ label, index }) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int find_references(const struct survey *survey, struct findings *findings, uint32_t head,
			   uint32_t member)
{
	const struct binary *binary = survey->pairing->binaries[survey->side];
	const struct function *function = &binary->functions.items[member];
	const uint32_t *index_of = survey->outlines->index_of[survey->side];
	struct insn_scan scan = { 0 };
	struct insn_found found[INSN_SCAN_BATCH];

	for (size_t count; (count = listing_scan(binary, function, &scan, found));) {
		for (const struct insn_found *insn = found; insn < found + count; insn++) {
			struct reference reference = { head, FUNCTION_NONE, insn->offset,
						       survey->side };

			if ((insn_is_direct(insn->kind) || insn->kind == INSN_LOAD_ADDRESS) &&
			    !function_holds(function, insn->target))
				reference.to = binary_function_at(binary, insn->target);
			if (reference.to == FUNCTION_NONE ||
			    (index_of[head] == OUTLINE_NONE &&
			     index_of[reference.to] == OUTLINE_NONE) ||
			    routine_of(binary, reference.to) != reference.to ||
			    reference.to == head)
				continue;
			if (vec_push(&findings->references, reference) < 0)
				return -ENOMEM;
		}
	}
	return 0;
}

/* Whether it is a paired routine that ran. Only such callers are searched: most code is idle. */
static bool has_run(const struct pairing *pairing, enum side side, uint32_t function)
{
	uint32_t partner = pairing->partners[side][function];

	return partner != FUNCTION_NONE && pairing->weights[side == OLD ? function : partner] > 0;
}

static int survey_functions(void *context, size_t task, unsigned worker)
{
	struct survey *survey = context;
	const struct binary *binary = survey->pairing->binaries[survey->side];
	struct findings *findings = &survey->findings[worker];
	size_t end = MIN((task + 1) * FUNCTIONS_PER_TASK, binary->functions.count);

	if (!findings->memo)
		findings->memo = token_memo_new();
	if (!findings->memo)
		return -ENOMEM;
	for (uint32_t head = (uint32_t)(task * FUNCTIONS_PER_TASK); head < end; head++) {
		uint32_t index = survey->outlines->index_of[survey->side][head];

		if (index == OUTLINE_NONE && !has_run(survey->pairing, survey->side, head))
			continue;
		routine_foreach (member, binary, head)
			if (find_references(survey, findings, head, member) < 0 ||
			    (index != OUTLINE_NONE &&
			     read_code(survey, findings, index, member) < 0))
				return -ENOMEM;
	}
	return 0;
}

static int survey_side(struct survey *survey, enum side side)
{
	const struct binary *binary = survey->pairing->binaries[side];
	struct outlines *outlines = survey->outlines;

	survey->side = side;
	outlines->index_of[side] =
		reallocarray(NULL, binary->functions.count + 1, sizeof(uint32_t));
	if (!outlines->index_of[side])
		return -ENOMEM;
	for (uint32_t i = 0; i < binary->functions.count; i++) {
		outlines->index_of[side][i] = OUTLINE_NONE;
		if (function_is_plt(&binary->functions.items[i]) ||
		    !pairing_is_open(survey->pairing, side, i))
			continue;
		outlines->index_of[side][i] = (uint32_t)outlines->list.count;
		if (vec_push(&outlines->list, (struct outline){ .function = i, .side = side }) < 0)
			return -ENOMEM;
	}
	return parallel_for(howmany(binary->functions.count, FUNCTIONS_PER_TASK), survey_functions,
			    survey);
}

static int outlines_make(struct outlines *outlines, const struct pairing *pairing)
{
	struct survey survey = { .outlines = outlines, .pairing = pairing };
	int ret = survey_side(&survey, OLD);

	if (ret == 0)
		ret = survey_side(&survey, NEW);
	for (struct findings *findings = survey.findings;
	     findings < survey.findings + PARALLEL_MAX_WORKERS; findings++) {
		vec_foreach (reference, &findings->references)
			ret = ret < 0 ? ret : vec_push(&outlines->references, *reference);
		vec_foreach (trait, &findings->data)
			ret = ret < 0 ? ret : vec_push(&outlines->data, *trait);
		free(findings->memo);
		vec_free(&findings->references);
		vec_free(&findings->data);
	}
	return ret;
}

static void outlines_free(struct outlines *outlines)
{
	vec_free(&outlines->list);
	free(outlines->index_of[OLD]);
	free(outlines->index_of[NEW]);
	vec_free(&outlines->references);
	vec_free(&outlines->data);
}

/* From 0 to 1. */
static double outline_similarity(const struct outline *a, const struct outline *b)
{
	unsigned shared = 0, all = 0;

	for (size_t i = 0; i < OUTLINE_BINS; i++) {
		shared += MIN(a->bins[i], b->bins[i]);
		all += MAX(a->bins[i], b->bins[i]);
	}
	return all ? (double)shared / all : 1;
}

enum trait {
	TRAIT_CODE = 1,
	TRAIT_NAME,
	TRAIT_CALLER,
	TRAIT_CALL_SITE,
	TRAIT_CALLEE,
};

struct ranking {
	uint64_t weight; /* of all its traits */
	double best, second;
	uint32_t choice;
};

struct vote {
	struct pairing *pairing;
	struct outlines outlines;
	struct trait_list traits;
	struct trait_list votes;  /* old outline << 32 | new outline, and a weight */
	struct ranking *rankings; /* by outline */
	bool is_out_of_memory;
};

static bool is_open(const struct vote *vote, uint32_t index)
{
	const struct outline *list = vote->outlines.list.items;

	return index != OUTLINE_NONE &&
	       pairing_is_open(vote->pairing, list[index].side, list[index].function);
}

static const char *name_of(const struct vote *vote, uint32_t index)
{
	const struct outline *outline = &vote->outlines.list.items[index];

	return function_symbol(
		&vote->pairing->binaries[outline->side]->functions.items[outline->function]);
}

static void add_trait(struct vote *vote, uint32_t index, uint64_t hash)
{
	if (is_open(vote, index) && vec_push(&vote->traits, (struct sort_pair){ hash, index }) < 0)
		vote->is_out_of_memory = true;
}

/* A neighbour goes by its pair if it has one, and by its loose hash until then. */
static uint64_t identify(const struct vote *vote, enum side side, uint32_t function)
{
	uint32_t index = vote->outlines.index_of[side][function];
	uint32_t partner = vote->pairing->partners[side][function];

	if (partner != FUNCTION_NONE)
		return side == OLD ? partner : function;
	return index == OUTLINE_NONE ? pairing_label(vote->pairing, side, function)
				     : hash_number(0, vote->outlines.list.items[index].loose_hash);
}

static void list_graph_traits(struct vote *vote)
{
	const struct outlines *outlines = &vote->outlines;

	for (uint32_t i = 0; i < outlines->list.count; i++) {
		add_trait(vote, i, hash_number(TRAIT_CODE, outlines->list.items[i].loose_hash));
		add_trait(vote, i, hash_number(TRAIT_NAME, base_name_hash(name_of(vote, i))));
	}
	vec_foreach (trait, &outlines->data)
		add_trait(vote, (uint32_t)trait->value, trait->key);
	vec_foreach (reference, &outlines->references) {
		const uint32_t *index_of = outlines->index_of[reference->side];
		uint64_t caller = identify(vote, reference->side, reference->from);
		uint64_t callee = identify(vote, reference->side, reference->to);

		add_trait(vote, index_of[reference->from], hash_number(TRAIT_CALLEE, callee));
		add_trait(vote, index_of[reference->to], hash_number(TRAIT_CALLER, caller));
		/* Tells apart twins with one caller. A change to the caller moves its calls, so
		 * the trait is of the code as well. */
		if (is_open(vote, index_of[reference->to]))
			add_trait(vote, index_of[reference->to],
				  hash_number(hash_number(TRAIT_CALL_SITE, caller),
					      callee + reference->offset));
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
static void list_name_traits(struct vote *vote)
{
	for (uint32_t i = 0; i < vote->outlines.list.count; i++) {
		struct demangle_buffer buffer;
		const char *name;
		size_t start, end;
		uint64_t scope;

		if (!is_open(vote, i) || starts_with(name_of(vote, i), "__BOLT_"))
			continue;
		name = demangle(name_of(vote, i), DEMANGLE_NAME_ONLY, &buffer);
		start = scope_length(name);
		end = MIN(base_name_length(name), start + MAX_NAME_BYTES);
		scope = hash_bytes(0, name, start);
		for (size_t at = start; at + 3 <= end; at++)
			add_trait(vote, i, hash_bytes(scope, name + at, 3));
	}
}

DEFINE_RISING_ORDER(compare_outlines, struct sort_pair, value)

/* Takes the @count holders of one trait, in any order and with repeats. */
static void cast_votes(struct vote *vote, struct sort_pair *holders, size_t count)
{
	size_t distinct = 0, olds = 0, news;
	uint64_t weight;

	qsort(holders, count, sizeof(*holders), compare_outlines);
	for (size_t i = 0; i < count; i++) {
		if (distinct && holders[distinct - 1].value == holders[i].value)
			continue;
		olds += vote->outlines.list.items[holders[i].value].side == OLD;
		holders[distinct++] = holders[i];
	}
	news = distinct - olds;
	/* What one side lacks altogether is a change, which says less than what is shared. */
	weight = FULL_WEIGHT / MAX(MAX(olds, news), 1) / (olds && news ? 1 : 4);
	for (size_t i = 0; i < distinct; i++)
		vote->rankings[holders[i].value].weight += weight;
	for (size_t i = 0; olds * news <= MAX_PAIRS_PER_TRAIT && i < olds * news; i++) {
		uint64_t pair = holders[i / news].value << 32 | holders[olds + i % news].value;

		if (vec_push(&vote->votes, (struct sort_pair){ pair, weight }) < 0)
			vote->is_out_of_memory = true;
	}
}

static void rank(struct ranking *ranking, uint32_t other, double score)
{
	ranking->second = MAX(ranking->second, MIN(ranking->best, score));
	if (score > ranking->best) {
		ranking->best = score;
		ranking->choice = other;
	}
}

static void count_votes(struct vote *vote, double min_share)
{
	const struct outline *list = vote->outlines.list.items;
	struct ranking *rankings = vote->rankings;
	const struct sort_pair *votes = vote->votes.items;

	for (size_t first = 0, end = 0; first < vote->votes.count; first = end) {
		uint32_t old = (uint32_t)(votes[first].key >> 32), new = (uint32_t)votes[first].key;
		double share = 0, code;

		for (; end < vote->votes.count && votes[end].key == votes[first].key; end++)
			share += (double)votes[end].value;
		share *= 2 / (double)(rankings[old].weight + rankings[new].weight);
		if (share < min_share)
			continue;
		code = outline_similarity(&list[old], &list[new]);
		if (code < MIN_CODE_SIMILARITY)
			continue;
		rank(&rankings[old], new, (share + code) / 2);
		rank(&rankings[new], old, (share + code) / 2);
	}
}

static bool is_decided(const struct ranking *ranking)
{
	return ranking->best >= ranking->second + MIN_LEAD;
}

/* Pairs by the listed traits, of which two routines must share @min_share. Returns how many. */
static int pair_winners(struct vote *vote, enum stage stage, double min_share)
{
	const struct outline *list = vote->outlines.list.items;
	struct sort_pair *traits = vote->traits.items;
	struct ranking *rankings = vote->rankings;
	int joined = 0;

	memset(rankings, 0, vote->outlines.list.count * sizeof(*rankings));
	if (sort_pairs(traits, vote->traits.count) < 0)
		return -ENOMEM;
	for (size_t first = 0, end = 0; first < vote->traits.count; first = end) {
		while (end < vote->traits.count && traits[end].key == traits[first].key)
			end++;
		cast_votes(vote, traits + first, end - first);
	}
	if (vote->is_out_of_memory || sort_pairs(vote->votes.items, vote->votes.count) < 0)
		return -ENOMEM;
	count_votes(vote, min_share);
	for (uint32_t old = 0; old < vote->outlines.list.count; old++) {
		uint32_t new = rankings[old].choice;

		if (list[old].side != OLD || !is_decided(&rankings[old]) ||
		    !is_decided(&rankings[new]) || rankings[new].choice != old)
			continue;
		pairing_join(vote->pairing, list[old].function, list[new].function, stage);
		joined++;
	}
	vote->traits.count = vote->votes.count = 0;
	return joined;
}

int pair_by_traits(struct pairing *pairing)
{
	struct vote vote = { .pairing = pairing };
	int ret = -ENOMEM;

	if (outlines_make(&vote.outlines, pairing) < 0)
		goto out;
	vote.rankings = calloc(vote.outlines.list.count + 1, sizeof(*vote.rankings));
	if (!vote.rankings)
		goto out;
	for (int round = 0; round < MAX_ROUNDS; round++) {
		list_graph_traits(&vote);
		ret = pair_winners(&vote, STAGE_CALL_GRAPH, MIN_GRAPH_SHARE);
		if (ret < 0)
			goto out;
		if (!ret)
			break;
	}
	list_name_traits(&vote);
	ret = pair_winners(&vote, STAGE_SIMILAR_NAME, MIN_NAME_SHARE);
out:
	outlines_free(&vote.outlines);
	vec_free(&vote.traits);
	vec_free(&vote.votes);
	free(vote.rankings);
	return MIN(ret, 0);
}
