#include "match/sketch.h"

#include "base/parallel.h"
#include "binary/listing.h"
#include "match/token.h"

enum {
	FUNCTIONS_PER_TASK = 256
};

struct page {
	struct token_memo *memo;
	VEC(struct link) links;
	struct trait_list data;
};

struct survey {
	struct sketchbook *book;
	const struct pairing *pairing;
	enum side side;
	struct page pages[PARALLEL_MAX_WORKERS];
};

static void tally(struct sketch *sketch, uint32_t hash)
{
	uint16_t *bin = &sketch->bins[hash % SKETCH_BINS];

	*bin += *bin < UINT16_MAX;
}

static int draw(const struct survey *survey, struct page *page, uint32_t index, uint32_t member)
{
	const struct binary *binary = survey->pairing->binaries[survey->side];
	struct walk walk = { binary, &binary->functions.items[member], 0, { 0 } };
	struct sketch *sketch = &survey->book->sketches.items[index];
	struct instruction instruction;

	while (code_next(&walk, &instruction)) {
		struct token token = token_of(page->memo, binary->image->arch, &instruction);
		uint64_t label = 0;

		if (token.role >= ROLE_SHUFFLE || instruction.kind == INSN_JUMP)
			continue;
		sketch->loose_hash += token.hashes[LEVEL_OPCODE];
		tally(sketch, token.hashes[LEVEL_OPCODE]);
		tally(sketch, token.hashes[LEVEL_CONSTANTS]);
		if (instruction.reference && !insn_is_direct(instruction.kind))
			label = code_data_label(binary, &instruction);
		if (label && vec_push(&page->data, (struct sort_pair){ label, index }) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int find_links(const struct survey *survey, struct page *page, uint32_t head,
		      uint32_t member)
{
	const struct binary *binary = survey->pairing->binaries[survey->side];
	const struct function *function = &binary->functions.items[member];
	const uint32_t *sketch_of = survey->book->sketch_of[survey->side];
	struct insn_scan scan = { 0 };
	struct insn_found found[INSN_SCAN_BATCH];

	for (size_t count; (count = listing_scan(binary, function, &scan, found));) {
		for (const struct insn_found *insn = found; insn < found + count; insn++) {
			struct link link = { head, FUNCTION_NONE, insn->offset, survey->side };

			if ((insn_is_direct(insn->kind) || insn->kind == INSN_LOAD_ADDRESS) &&
			    !function_holds(function, insn->target))
				link.to = binary_function_at(binary, insn->target);
			if (link.to == FUNCTION_NONE ||
			    (sketch_of[head] == SKETCH_NONE && sketch_of[link.to] == SKETCH_NONE) ||
			    routine_of(binary, link.to) != link.to || link.to == head)
				continue;
			if (vec_push(&page->links, link) < 0)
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
	struct page *page = &survey->pages[worker];
	size_t end = MIN((task + 1) * FUNCTIONS_PER_TASK, binary->functions.count);

	if (!page->memo && !(page->memo = token_memo_new()))
		return -ENOMEM;
	for (uint32_t head = (uint32_t)(task * FUNCTIONS_PER_TASK); head < end; head++) {
		uint32_t index = survey->book->sketch_of[survey->side][head];

		if (index == SKETCH_NONE && !has_run(survey->pairing, survey->side, head))
			continue;
		routine_foreach (member, binary, head)
			if (find_links(survey, page, head, member) < 0 ||
			    (index != SKETCH_NONE && draw(survey, page, index, member) < 0))
				return -ENOMEM;
	}
	return 0;
}

static int survey_side(struct survey *survey, enum side side)
{
	const struct binary *binary = survey->pairing->binaries[side];
	struct sketchbook *book = survey->book;

	survey->side = side;
	book->sketch_of[side] = reallocarray(NULL, binary->functions.count + 1, sizeof(uint32_t));
	if (!book->sketch_of[side])
		return -ENOMEM;
	for (uint32_t i = 0; i < binary->functions.count; i++) {
		book->sketch_of[side][i] = SKETCH_NONE;
		if (function_is_plt(&binary->functions.items[i]) ||
		    !pairing_is_open(survey->pairing, side, i))
			continue;
		book->sketch_of[side][i] = (uint32_t)book->sketches.count;
		if (vec_push(&book->sketches, (struct sketch){ .function = i, .side = side }) < 0)
			return -ENOMEM;
	}
	return parallel_for(howmany(binary->functions.count, FUNCTIONS_PER_TASK), survey_functions,
			    survey);
}

int sketchbook_make(struct sketchbook *book, const struct pairing *pairing)
{
	struct survey survey = { .book = book, .pairing = pairing };
	int ret = survey_side(&survey, OLD);

	if (ret == 0)
		ret = survey_side(&survey, NEW);
	for (struct page *page = survey.pages; page < survey.pages + PARALLEL_MAX_WORKERS; page++) {
		vec_foreach (link, &page->links)
			ret = ret < 0 ? ret : vec_push(&book->links, *link);
		vec_foreach (trait, &page->data)
			ret = ret < 0 ? ret : vec_push(&book->data, *trait);
		free(page->memo);
		vec_free(&page->links);
		vec_free(&page->data);
	}
	return ret;
}

void sketchbook_free(struct sketchbook *book)
{
	vec_free(&book->sketches);
	free(book->sketch_of[OLD]);
	free(book->sketch_of[NEW]);
	vec_free(&book->links);
	vec_free(&book->data);
}

double sketch_similarity(const struct sketch *a, const struct sketch *b)
{
	unsigned shared = 0, all = 0;

	for (size_t i = 0; i < SKETCH_BINS; i++) {
		shared += MIN(a->bins[i], b->bins[i]);
		all += MAX(a->bins[i], b->bins[i]);
	}
	return all ? (double)shared / all : 1;
}
