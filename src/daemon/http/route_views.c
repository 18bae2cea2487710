/* The views that lbrctl prints: top, diff, annotate and heatmap. */
#include "daemon/http/routes.h"
#include "views/annotate.h"
#include "views/diff.h"
#include "views/heatmap.h"

static int rank_functions(struct query *query, struct top *top, struct diag *diag)
{
	int ret = query_prepare(query, diag);

	return ret < 0 ? ret : top_make(top, &query->job, query->options.sort, diag);
}

static struct writer *start_body(struct exchange *exchange, const struct query *query)
{
	exchange_describe(exchange, query);
	return reply_body(&exchange->reply, view_media_type(exchange->options.format));
}

int route_top(struct exchange *exchange, struct diag *diag)
{
	struct query query = exchange_query(exchange, &view_of_functions);
	struct top top = { 0 };
	int ret = rank_functions(&query, &top, diag);

	if (ret < 0)
		goto out;
	ret = top_write(&top, &query.options, start_body(exchange, &query), diag);
out:
	top_free(&top);
	query_close(&query);
	return ret;
}

static void describe_side(struct query *both, const char *name, const struct query *side)
{
	const char *text = side->notes.data, *end = text + side->notes.length;

	batch_span_add(&both->span, &side->span);
	for (const char *next; text < end; text = next) {
		next = (const char *)rawmemchr(text, '\n') + 1;
		writer_text(&both->notes, name);
		writer_bytes(&both->notes, text, (size_t)(next - text));
	}
	if (side->job.inferred_percent > 0 && !export_is_sampled(&side->job))
		writer_printf(&both->notes,
			      "%s%.3g%% of the weight is inferred from plain samples\n", name,
			      side->job.inferred_percent);
}

int route_diff(struct exchange *exchange, struct diag *diag)
{
	const struct options *options = &exchange->options;
	struct query after = exchange_query(exchange, &view_of_functions);
	struct query before = after, both = after;
	struct top top_before = { 0 }, top_after = { 0 };
	struct diff diff = { 0 };
	int ret;

	/* The base is the same binary unless it is named, and has selectors of its own. */
	before.options.binary = options->base_binary ? options->base_binary : options->binary;
	before.options.selection = options->base;
	ret = rank_functions(&before, &top_before, diag);
	if (ret < 0) {
		diag_prepend(diag, "base");
		goto out;
	}
	ret = rank_functions(&after, &top_after, diag);
	if (ret < 0)
		goto out;
	ret = diff_make(&diff, &top_before, &top_after, diag);
	if (ret < 0)
		goto out;
	describe_side(&both, "before: ", &before);
	describe_side(&both, "after:  ", &after);
	ret = diff_write(&diff, options, start_body(exchange, &both), diag);
out:
	diff_free(&diff);
	top_free(&top_after);
	top_free(&top_before);
	query_close(&both);
	query_close(&after);
	query_close(&before);
	return ret;
}

int route_annotate(struct exchange *exchange, struct diag *diag)
{
	struct query query = exchange_query(exchange, &view_of_code);
	struct annotation code = { 0 };
	int ret = query_gather(&query, diag);

	if (ret < 0)
		goto out;
	ret = annotate_make_named(&code, &query.request, query.options.function, diag);
	if (ret < 0)
		goto out;
	ret = annotate_write(&code, &query.options, start_body(exchange, &query), diag);
out:
	annotate_free(&code);
	query_close(&query);
	return ret;
}

int route_heatmap(struct exchange *exchange, struct diag *diag)
{
	struct query query = exchange_query(exchange, &view_of_addresses);
	struct heatmap heat = { 0 };
	int ret = query_gather(&query, diag);

	if (ret < 0)
		goto out;
	ret = heatmap_make(&heat, &query.request, query.options.block_bytes, diag);
	if (ret < 0)
		goto out;
	if (heat.is_inferred)
		writer_text(&query.notes, "the runs of the plain samples are inferred\n");
	ret = heatmap_write(&heat, &query.options, start_body(exchange, &query), diag);
out:
	heatmap_free(&heat);
	query_close(&query);
	return ret;
}
