/* The views that lbrctl prints: top, diff, annotate and heatmap. */
#include "daemon/http/routes.h"
#include "daemon/query/diff_query.h"
#include "views/annotate.h"
#include "views/heatmap.h"

static struct writer *start_body(struct exchange *exchange, const struct query *query)
{
	exchange_describe(exchange, query);
	return reply_body(&exchange->reply, view_media_type(exchange->options.format));
}

int route_top(struct exchange *exchange, struct diag *diag)
{
	struct query query = exchange_query(exchange, &view_of_functions);
	struct top top = { 0 };
	int ret = query_prepare(&query, diag);

	if (ret < 0)
		goto out;
	ret = top_make(&top, &query.job, query.options.sort, diag);
	if (ret < 0)
		goto out;
	top_search(&top, query.options.search);
	ret = top_write(&top, &query.options, start_body(exchange, &query), diag);
out:
	top_free(&top);
	query_close(&query);
	return ret;
}

static void describe_side(struct query *both, const char *name, const struct query *side,
			  const struct top *top)
{
	const char *text = side->notes.data, *end = text + side->notes.length;

	batch_span_add(&both->span, &side->span);
	for (const char *next; text < end; text = next) {
		next = (const char *)rawmemchr(text, '\n') + 1;
		writer_text(&both->notes, name);
		writer_bytes(&both->notes, text, (size_t)(next - text));
	}
	if (top->inferred_percent > 0 && top->measure != MEASURE_SAMPLES)
		writer_printf(&both->notes,
			      "%s%.3g%% of the weight is inferred from plain samples\n", name,
			      top->inferred_percent);
}

int route_diff(struct exchange *exchange, struct diag *diag)
{
	struct query both = exchange_query(exchange, &view_of_functions);
	struct diff_query comparison = { 0 };
	const struct diff *diff = &comparison.diff;
	int ret = diff_query_open(&comparison, &both, diag);

	if (ret < 0)
		goto out;
	describe_side(&both, "before: ", &comparison.sides[0], &diff->sides[0].top);
	describe_side(&both, "after:  ", &comparison.sides[1], &diff->sides[1].top);
	if (diff_is_different(diff) || !diff->doubt)
		reply_header(&exchange->reply, "Lbrd-Different", "%s",
			     diff_is_different(diff) ? "yes" : "no");
	ret = diff_write(diff, &exchange->options, start_body(exchange, &both), diag);
out:
	diff_query_close(&comparison);
	query_close(&both);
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
