/* The views that lbrctl prints: top, diff, annotate and heatmap. */
#include "daemon/query/viewing.h"
#include "views/annotate.h"
#include "views/diff.h"
#include "views/heatmap_output.h"

/* A profile with its functions ranked. */
struct ranking {
	struct viewing viewing;
	struct top top;
};

static int rank(struct ranking *ranking, struct exchange *exchange, struct diag *diag)
{
	struct viewing *viewing = &ranking->viewing;
	int ret = viewing_gather(viewing, exchange, diag);

	if (ret == 0)
		ret = viewing_prepare(viewing, diag);
	return ret < 0 ? ret
		       : top_make(&ranking->top, &viewing->prepared.job, viewing->options.sort,
				  diag);
}

static void ranking_free(struct ranking *ranking)
{
	top_free(&ranking->top);
	viewing_close(&ranking->viewing);
}

static struct writer *start_body(struct exchange *exchange, const struct viewing *viewing)
{
	route_describe(&exchange->reply, &viewing->sources,
		       viewing->prepared.kept ? &viewing->prepared.job : NULL);
	return reply_body(&exchange->reply, view_media_type(viewing->options.format));
}

int route_top(struct exchange *exchange, struct diag *diag)
{
	struct ranking ranking = { 0 };
	int ret = viewing_parse(&ranking.viewing, exchange, &view_of_functions, diag);

	if (ret == 0)
		ret = rank(&ranking, exchange, diag);
	if (ret == 0)
		ret = top_write(&ranking.top, &ranking.viewing.options,
				start_body(exchange, &ranking.viewing), diag);
	ranking_free(&ranking);
	return ret;
}

/* The base is the same binary unless it is named, and has selectors of its own. */
static int parse_base(const struct request *request, struct source_query *query, struct diag *diag)
{
	struct parameter selectors[REQUEST_MAX_PARAMETERS];
	struct request base = { .parameters.items = selectors };
	const char *binary = request_get(request, "base");

	vec_foreach (parameter, &request->parameters)
		if (starts_with(parameter->name, ROUTE_BASE_PREFIX))
			selectors[base.parameters.count++] =
				(struct parameter){ parameter->name + strlen(ROUTE_BASE_PREFIX),
						    parameter->value };
	query->binary = binary ? binary : query->binary;
	return selection_parse(&base, &query->selection, diag);
}

static int rank_base(struct ranking *before, struct exchange *exchange, struct diag *diag)
{
	int ret = parse_base(&exchange->request, &before->viewing.query, diag);

	if (ret == 0)
		ret = rank(before, exchange, diag);
	return ret < 0 ? diag_wrap(diag, ret, "base") : 0;
}

static void describe_side(struct writer *notes, const char *side, const struct sources *sources)
{
	const char *text = sources->notes.data, *end = text + sources->notes.length;

	for (const char *next; text < end; text = next) {
		next = (const char *)rawmemchr(text, '\n') + 1;
		writer_text(notes, side);
		writer_bytes(notes, text, (size_t)(next - text));
	}
}

static int send_diff(struct exchange *exchange, const struct ranking *before,
		     const struct ranking *after, struct diag *diag)
{
	struct viewing both = { .options = after->viewing.options };
	struct diff diff = { 0 };
	int ret = diff_make(&diff, &before->top, &after->top, diag);

	store_totals_add(&both.sources.totals, &before->viewing.sources.totals);
	store_totals_add(&both.sources.totals, &after->viewing.sources.totals);
	describe_side(&both.sources.notes, "before: ", &before->viewing.sources);
	describe_side(&both.sources.notes, "after:  ", &after->viewing.sources);
	if (ret == 0)
		ret = diff_write(&diff, &both.options, start_body(exchange, &both), diag);
	writer_free(&both.sources.notes);
	diff_free(&diff);
	return ret;
}

int route_diff(struct exchange *exchange, struct diag *diag)
{
	struct ranking before = { 0 }, after = { 0 };
	int ret = viewing_parse(&after.viewing, exchange, &view_of_functions, diag);

	before.viewing = after.viewing;
	if (ret == 0)
		ret = rank_base(&before, exchange, diag);
	if (ret == 0)
		ret = rank(&after, exchange, diag);
	if (ret == 0)
		ret = send_diff(exchange, &before, &after, diag);
	ranking_free(&after);
	ranking_free(&before);
	return ret;
}

int route_annotate(struct exchange *exchange, struct diag *diag)
{
	struct viewing viewing;
	struct annotation code = { 0 };
	int ret = viewing_parse(&viewing, exchange, &view_of_code, diag);

	if (ret == 0)
		ret = viewing_gather(&viewing, exchange, diag);
	if (ret == 0)
		ret = annotate_make_named(&code, &viewing.sources.request, viewing.options.function,
					  diag);
	if (ret == 0)
		ret = annotate_write(&code, &viewing.options, start_body(exchange, &viewing), diag);
	annotate_free(&code);
	viewing_close(&viewing);
	return ret;
}

int route_heatmap(struct exchange *exchange, struct diag *diag)
{
	struct viewing viewing;
	struct heatmap heat = { 0 };
	int ret = viewing_parse(&viewing, exchange, &view_of_addresses, diag);

	if (ret == 0)
		ret = viewing_gather(&viewing, exchange, diag);
	if (ret == 0)
		ret = heatmap_make(&heat, &viewing.sources.request, viewing.options.block_bytes,
				   diag);
	if (ret == 0)
		ret = heatmap_write(&heat, &viewing.options, start_body(exchange, &viewing), diag);
	heatmap_free(&heat);
	viewing_close(&viewing);
	return ret;
}
