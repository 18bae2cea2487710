/* The pages for a browser, and the report that holds them all. */
#include "base/parallel.h"
#include "daemon/http/routes.h"
#include "daemon/query/inventory.h"
#include "pages/binary_page.h"
#include "pages/function_page.h"
#include "pages/index_page.h"

enum {
	MAX_BINARIES_LISTED = 200,
	/* A report analyses each of these, and disassembles so many functions of each. */
	MAX_BINARIES_REPORTED = 20,
	MAX_FUNCTIONS_REPORTED = 1000,
};

struct visit {
	struct exchange *exchange;
	struct inventory inventory;
	struct page page;
};

static const char *text_of(const struct exchange *exchange, const char *name)
{
	const char *value = request_get(&exchange->request, name);

	return value ? value : "";
}

static int begin(struct visit *visit, const char *title, struct diag *diag)
{
	struct reply *reply = &visit->exchange->reply;
	int ret = page_init(&visit->page, diag);

	if (ret < 0)
		return ret;
	/* Only a header can forbid framing. */
	reply_header(reply, "Content-Security-Policy", "%s; frame-ancestors 'none'",
		     visit->page.policy);
	reply_header(reply, "Referrer-Policy", "no-referrer");
	visit->page.out = reply_body(reply, "text/html; charset=utf-8");
	page_begin(&visit->page, title);
	return 0;
}

static int write_failure(struct visit *visit, int error, struct diag *diag)
{
	int ret;

	visit->page.since = visit->page.until = "";
	visit->exchange->reply.status = reply_status_of(error);
	ret = begin(visit, "Error", diag);
	if (ret < 0)
		return ret;
	page_problem(visit->page.out, "This page cannot be shown", diag->text);
	return 0;
}

/* Answers with the page that @write makes. People get a page for a failure too, unless a part of
 * another is already written. */
static int serve(struct exchange *exchange, int (*write)(struct visit *, struct diag *),
		 bool is_report, struct diag *diag)
{
	struct visit visit = {
		.exchange = exchange,
		.page = { .is_report = is_report,
			  .options = &exchange->options,
			  .since = text_of(exchange, "since"),
			  .until = text_of(exchange, "until"),
			  .labels = &exchange->options.selection.labels },
	};
	int ret = exchange_parse_options(exchange, diag);

	if (ret == 0)
		ret = write(&visit, diag);
	if (ret < 0 && !visit.page.out && !is_report)
		ret = write_failure(&visit, ret, diag);
	if (visit.page.out)
		page_end(&visit.page);
	inventory_free(&visit.inventory);
	return ret;
}

/* Reads the subject's entry or, if there is no subject, those of all. */
static int take_inventory(struct visit *visit, struct diag *diag)
{
	struct store *store = visit->exchange->daemon->store;
	const char *subject = visit->exchange->subject;
	struct options options = exchange_query(visit->exchange, &view_of_code).options;
	struct id id;
	int ret = subject ? history_find_binary(store, &options, subject, &id, diag) : 0;

	if (ret < 0)
		return ret;
	return inventory_read(&visit->inventory, store, &visit->exchange->options.selection,
			      subject ? &id : NULL, MAX_BINARIES_LISTED, diag);
}

/* A page shows a profile that fits badly too, and says so. The usual limit comes first, since
 * exports prepare the same job. */
static int prepare(struct query *query, struct diag *diag)
{
	struct export_request *request = &query->request;
	int ret;

	request->options.format = &view_of_functions;
	ret = query_prepare(query, diag);
	request->options.max_misfit_percent = 100;
	return ret == -ERANGE ? query_prepare(query, diag) : ret;
}

/* The heat map needs no profile, so it is drawn while that is prepared. */
struct analysis {
	struct query *query;
	struct export_request request; /* the heat map's own, since preparing changes the other */
	struct writer *heat;
	struct diag *diag;
};

static int analysis_task(void *context, size_t task, unsigned worker UNUSED)
{
	struct analysis *analysis = context;

	if (task == 0)
		return prepare(analysis->query, analysis->diag);
	binary_page_draw_heatmap(analysis->heat, &analysis->request);
	return 0;
}

static int analyse(struct query *query, struct writer *heat, struct diag *diag)
{
	struct analysis analysis = { .query = query, .heat = heat, .diag = diag };
	int ret = query_gather(query, diag);

	if (ret < 0)
		return ret;
	analysis.request = query->request;
	ret = view_check_one_file(&analysis.request, diag);
	return ret < 0 ? ret : parallel_for(2, analysis_task, &analysis);
}

/* Whatever keeps one binary's profile from being shown is said in its place. */
static int write_binary(struct visit *visit, const struct page_binary *binary, struct diag *diag)
{
	struct query query = exchange_query(visit->exchange, &view_of_code);
	struct writer heat = { 0 };
	int ret;

	query.options.binary = binary->id->text;
	ret = analyse(&query, &heat, diag);
	if (ret == 0 || reply_status_of(ret) < 500) {
		ret = binary_page_write(&visit->page, binary, ret == 0 ? &query.job : NULL, &heat,
					diag->text);
		ret = ret < 0 ? diag_nomem(diag) : 0;
	}
	writer_free(&heat);
	query_close(&query);
	return ret;
}

/* A report goes on with the pages of the first binaries that have traces. */
static int write_index(struct visit *visit, struct diag *diag)
{
	const struct inventory *inventory = &visit->inventory;
	const size_t most = visit->page.is_report ? MAX_BINARIES_REPORTED : 0;
	size_t count = 0;
	int ret = take_inventory(visit, diag);

	if (ret < 0)
		return ret;
	ret = begin(visit, visit->page.is_report ? "Report" : "Binaries", diag);
	if (ret < 0)
		return ret;
	while (count < MIN(inventory->binaries.count, most) &&
	       inventory->binaries.items[count].series.count)
		count++;
	index_page_write(&visit->page, &inventory->timeline, inventory->binaries.items,
			 inventory->binaries.count, inventory->total_count, count);
	for (size_t i = 0; i < count && !visit->page.out->error; i++) {
		ret = write_binary(visit, &inventory->binaries.items[i], diag);
		if (ret < 0)
			return ret;
	}
	return 0;
}

static int write_subject(struct visit *visit, struct diag *diag)
{
	int ret = take_inventory(visit, diag);

	if (ret < 0)
		return ret;
	ret = begin(visit, page_binary_name(visit->inventory.binaries.items), diag);
	return ret < 0 ? ret : write_binary(visit, visit->inventory.binaries.items, diag);
}

static int write_function(struct visit *visit, struct diag *diag)
{
	struct query query = exchange_query(visit->exchange, &view_of_code);
	struct demangle_buffer name;
	struct annotation code = { 0 };
	int ret = query_gather(&query, diag);

	if (ret < 0)
		goto out;
	ret = annotate_make_named(&code, &query.request, query.options.function, diag);
	if (ret < 0)
		goto out;
	ret = begin(visit, function_title(code.parts.items->function, DEMANGLE_NAME_ONLY, &name),
		    diag);
	if (ret < 0)
		goto out;
	function_page_write(&visit->page, query.request.sources, &code);
out:
	annotate_free(&code);
	query_close(&query);
	return ret;
}

static int write_overview(struct visit *visit, struct diag *diag)
{
	struct options *options = &visit->exchange->options;

	if (visit->page.is_report)
		options->limit = MIN(options->limit, MAX_FUNCTIONS_REPORTED);
	return visit->exchange->subject ? write_subject(visit, diag) : write_index(visit, diag);
}

int route_page(struct exchange *exchange, struct diag *diag)
{
	return serve(exchange, write_overview, false, diag);
}

int route_code_page(struct exchange *exchange, struct diag *diag)
{
	return serve(exchange, write_function, false, diag);
}

int route_report(struct exchange *exchange, struct diag *diag)
{
	return serve(exchange, write_overview, true, diag);
}
