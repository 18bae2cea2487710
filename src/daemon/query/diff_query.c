#include "daemon/query/diff_query.h"

enum {
	/* With this many windows, label sets are not kept apart: they may be different services. */
	ENOUGH_WINDOWS = 3,
	MAX_REPEATS = 16,
};

static struct store *store_of(const struct query *query)
{
	return query->requester.daemon->store;
}

static int keep_variants_apart(struct query sides[2], struct diag *diag)
{
	struct id ids[2];

	if (!sides[0].options.base_binary || !sides[1].options.binary)
		return 0;
	for (size_t i = 0; i < 2; i++) {
		const struct options *options = &sides[i].options;
		int ret = history_find_binary(store_of(sides), options, options->binary, &ids[i],
					      diag);

		if (ret < 0)
			return i ? ret : diag_wrap(diag, ret, "base");
	}
	for (size_t i = 0; i < 2; i++) {
		struct id bolted = id_across_bolt(&ids[i]), other = id_bare(&ids[!i]);

		if (!id_is_variant(&ids[i]) && id_equal(&bolted, &other))
			sides[i].options.export.format = &view_of_code;
	}
	return 0;
}

struct repeat_reader {
	struct diff *diff;
	size_t side, count;
};

static int take_repeat(void *context, struct store_part *part, struct diag *diag)
{
	struct repeat_reader *reader = context;

	if (diff_add_repeat(reader->diff, reader->side, &part->traces) < 0)
		return diag_nomem(diag);
	return ++reader->count < MAX_REPEATS ? 0 : -ECANCELED;
}

/* Of many windows, it takes some at even steps. */
static int read_windows(struct store *store, struct store_selection selection,
			const struct store_timeline *windows, struct repeat_reader *reader,
			struct diag *diag)
{
	size_t count = MIN(windows->count, MAX_REPEATS);
	int64_t reached = selection.since;

	for (size_t i = 0; i < count; i++) {
		const struct store_totals *window = &windows->items[i * windows->count / count];
		int ret;

		/* During a roll-up, a wide window overlaps narrow ones. */
		if (i > 0 && window->since < reached)
			continue;
		selection.since = window->since;
		selection.until = reached = window->until;
		ret = store_read_parts(store, &selection, 0, take_repeat, reader, diag);
		if (ret < 0)
			return ret;
	}
	return 0;
}

static int read_repeats(struct diff_query *comparison, size_t side, struct diag *diag)
{
	const struct query *query = &comparison->sides[side];
	struct store_selection selection = selection_for_store(
		&query->options.selection, &comparison->diff.sides[side].source->id);
	struct repeat_reader reader = { .diff = &comparison->diff, .side = side };
	struct store_timeline windows = { 0 };
	int ret;

	if (query->span.batches < 2)
		return 0;
	ret = store_list_windows(store_of(query), &selection, &windows, diag);
	if (ret == 0 && windows.count >= ENOUGH_WINDOWS)
		ret = read_windows(store_of(query), selection, &windows, &reader, diag);
	else if (ret == 0)
		ret = store_read_parts(store_of(query), &selection,
				       STORE_BY_LABELS | STORE_BY_WINDOW, take_repeat, &reader,
				       diag);
	vec_free(&windows);
	return ret == -ECANCELED ? 0 : ret;
}

static bool ends_before(const struct query *a, const struct query *b)
{
	const struct selection *first = &a->options.selection, *second = &b->options.selection;

	return first->until && first->until <= second->since && !a->options.base_binary &&
	       strcmp(first->labels.text, second->labels.text) == 0;
}

/* A selection takes every window that it overlaps. So that none counts for both sides, a window
 * that reaches from one span into the next goes to the later one. */
static int prepare_sides(struct query *before, struct query *after, struct diag *diag)
{
	struct query *later = ends_before(after, before) ? before : after;
	struct query *earlier = later == after ? before : after;
	int64_t *until = &earlier->options.selection.until;
	int ret = query_prepare(later, diag);

	if (ret < 0)
		return later == before ? diag_wrap(diag, ret, "base") : ret;
	if (ends_before(earlier, later))
		*until = MAX(MIN(*until, later->span.since), 1);
	ret = query_prepare(earlier, diag);
	return ret < 0 && earlier == before ? diag_wrap(diag, ret, "base") : ret;
}

int diff_query_open(struct diff_query *comparison, const struct query *query, struct diag *diag)
{
	const struct options *options = &query->options;
	struct query *before = &comparison->sides[0], *after = &comparison->sides[1];
	int ret;

	/* The base is the same binary unless it is named, and has selectors of its own. */
	*before = *after = *query;
	before->options.binary = options->base_binary ? options->base_binary : options->binary;
	before->options.selection = options->base;
	ret = keep_variants_apart(comparison->sides, diag);
	if (ret < 0)
		return ret;
	ret = prepare_sides(before, after, diag);
	if (ret < 0)
		return ret;
	ret = diff_make(&comparison->diff, &before->job, &after->job, options->sort, diag);
	if (ret < 0)
		return ret;
	for (size_t side = 0; side < 2; side++) {
		ret = read_repeats(comparison, side, diag);
		if (ret < 0)
			return ret;
	}
	diff_judge(&comparison->diff, options->min_change);
	diff_search(&comparison->diff, options->search);
	return 0;
}

void diff_query_close(struct diff_query *comparison)
{
	diff_free(&comparison->diff);
	query_close(&comparison->sides[1]);
	query_close(&comparison->sides[0]);
}
