/* The pages for a browser, and the report that holds them all. */
#include "base/parallel.h"
#include "daemon/http/routes.h"
#include "daemon/query/diff_query.h"
#include "daemon/query/inventory.h"
#include "daemon/query/overview.h"
#include "pages/arrivals_page.h"
#include "pages/binary_page.h"
#include "pages/diff_page.h"
#include "pages/fleet_page.h"
#include "pages/form.h"
#include "pages/function_page.h"
#include "pages/index_page.h"

enum {
	MAX_BINARIES_LISTED = 200,
	/* A report analyses each of these, and disassembles so many functions of each. */
	MAX_BINARIES_REPORTED = 20,
	MAX_FUNCTIONS_REPORTED = 1000,
	MAX_BUILDS_OFFERED = 50,
};

struct visit {
	struct exchange *exchange;
	struct inventory inventory;
	struct page page;
};

/* "" unless the parameter was given, and is valid. */
static const char *text_of(const struct exchange *exchange, const char *name)
{
	vec_foreach (parameter, &exchange->request.parameters)
		if (!parameter->is_refused && strcmp(parameter->name, name) == 0)
			return parameter->value;
	return "";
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

static struct visit visit_of(struct exchange *exchange, bool is_report)
{
	return (struct visit){
		.exchange = exchange,
		.page = { .is_report = is_report,
			  .options = &exchange->options,
			  .parameters = &exchange->request.parameters,
			  .since = text_of(exchange, "since"),
			  .until = text_of(exchange, "until"),
			  .labels = &exchange->options.selection.labels },
	};
}

static void leave(struct visit *visit)
{
	if (visit->page.out)
		page_end(&visit->page);
	page_free(&visit->page);
	inventory_free(&visit->inventory);
}

/* Answers with the page that @write makes. */
static int serve(struct exchange *exchange, int (*write)(struct visit *, struct diag *),
		 bool is_report, struct diag *diag)
{
	struct visit visit = visit_of(exchange, is_report);
	int ret = write(&visit, diag);

	leave(&visit);
	return ret;
}

/* Writes the form of the page that was asked for, so that the request can be mended. */
static void write_form_again(struct visit *visit)
{
	const struct exchange *exchange = visit->exchange;
	const struct request *request = &exchange->request;
	struct page *page = &visit->page;
	struct writer path = { 0 };

	if (exchange->takes & TAKES_DIFF_PAGE) {
		diff_page_write_head(page, exchange->subject, exchange->subject,
				     &(struct page_builds){ 0 });
		return;
	}
	for (size_t i = 0; i < MAX(request->segments.count, 1); i++) {
		writer_text(&path, "/");
		url_escape(&path, request->segments.count ? request->segments.items[i] : "");
	}
	markup(page->out, "<div class='title'><h1>%s</h1>",
	       exchange->subject ? exchange->subject : "Selection");
	page_selection(page, writer_string(&path) ? path.data : "/", "");
	markup(page->out, "</div>\n");
	if (exchange->takes & TAKES_CODE_PAGE)
		form_search(page, exchange->subject, "");
	writer_free(&path);
}

int route_failure_page(void *context, const struct diag *cause)
{
	struct exchange *exchange = context;
	struct visit visit = visit_of(exchange, false);
	const struct selection *selection = &exchange->options.selection;
	struct diag ignored;
	int ret;

	/* The links must not repeat the mistake. */
	if (selection->until <= selection->since)
		visit.page.until = "";
	ret = begin(&visit, "Error", &ignored);
	if (ret < 0)
		goto out;
	if (exchange->is_page)
		write_form_again(&visit);
	page_problem(visit.page.out, "This page cannot be shown", cause->text);
out:
	leave(&visit);
	return ret;
}

/* The form suggests all labels of the binary, and not only those that are selected. */
static int offer_labels(struct visit *visit, const struct id *id, struct diag *diag)
{
	struct store_selection all = { .binary = id };
	struct store_series_list list = { 0 };
	int ret = store_list_series(visit->exchange->daemon->store, &all, &list, diag);

	vec_foreach (series, &list)
		page_offer_labels(&visit->page, series->labels);
	store_series_list_free(&list);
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
	ret = subject ? offer_labels(visit, &id, diag) : 0;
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
	int ret = query_prepare(query, diag);

	request->options.max_misfit_percent = 100;
	return ret == -ERANGE ? query_prepare(query, diag) : ret;
}

/* The heat map needs no profile, so it is drawn while that is prepared. */
struct analysis {
	struct query *query;
	struct export_request request; /* the heat map's own, since preparing changes the other */
	struct heat_section *heat;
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

static int analyse(struct query *query, struct heat_section *heat, struct diag *diag)
{
	struct analysis analysis = { .query = query, .heat = heat, .diag = diag };
	int ret = query_gather(query, diag);

	if (ret < 0)
		return ret;
	analysis.request = query->request;
	return parallel_for(2, analysis_task, &analysis);
}

/* Without symbols there is no profile, but the addresses still make a heat map. */
static void draw_bare_heatmap(struct visit *visit, const char *id, struct heat_section *heat)
{
	struct query query = exchange_query(visit->exchange, &view_of_addresses);
	struct diag ignored;

	query.options.binary = id;
	if (query_gather(&query, &ignored) == 0)
		binary_page_draw_heatmap(heat, &query.request);
	query_close(&query);
}

/* Whatever keeps one binary's profile from being shown is said in its place. */
static int write_binary(struct visit *visit, const struct page_binary *binary, struct diag *diag)
{
	struct query query = exchange_query(visit->exchange, &view_of_functions);
	struct heat_section heat = { .subject = binary->id };
	int ret;

	query.options.binary = binary->id->text;
	ret = analyse(&query, &heat, diag);
	/* The original has the source lines. It comes late, so that exports share the job. */
	if (ret == 0)
		ret = release_add_original(&query.release, diag);
	if (ret == -ENOPKG && !heat.text.length)
		draw_bare_heatmap(visit, binary->id->text, &heat);
	if (ret == 0 || reply_status_of(ret) < 500) {
		ret = binary_page_write(&visit->page, binary, ret == 0 ? &query.job : NULL, &heat,
					diag->text);
		ret = ret < 0 ? diag_nomem(diag) : 0;
	}
	writer_free(&heat.text);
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
	       (inventory->binaries.items[count].series.count ||
		inventory->binaries.items[count].has_shared))
		count++;
	vec_foreach (series, &inventory->series)
		page_offer_labels(&visit->page, series->labels);
	index_page_write(&visit->page, &inventory->timeline, inventory->binaries.items,
			 inventory->binaries.count, inventory->total_count, count);
	if (count == MAX_BINARIES_REPORTED && count < inventory->total_count)
		markup(visit->page.out,
		       "<section class='problem'><p>This report has the details of the %zu binaries "
		       "that got traces last. For any other, save its own report with "
		       "<code>lbrctl report ID</code>.</p></section>\n",
		       count);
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
	ret = offer_labels(visit, &query.request.sources->id, diag);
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

/* Comparisons */

static int add_builds(struct page_builds *builds, struct store *store, enum store_match match,
		      const char *text, const struct id *own, struct diag *diag)
{
	struct store_binary_list list = { 0 };
	int ret = store_list_binaries(store, match, text, &list, diag);

	vec_foreach (binary, &list)
		if (binary->has_traces && builds->count < MAX_BUILDS_OFFERED &&
		    page_add_build(builds, &binary->id, binary->name, own) < 0)
			ret = diag_nomem(diag);
	vec_free(&list);
	return ret;
}

/* What a binary may be compared with: its original or its variants, and its program's builds. */
static int list_builds(struct store *store, const struct store_binary *own,
		       struct page_builds *builds, struct diag *diag)
{
	struct id across = id_across_bolt(&own->id), bare = id_bare(&own->id);
	const char *texts[] = { across.text, bare.text, *own->program ? own->program : own->name };

	for (size_t i = 0; i < ARRAY_SIZE(texts) && *texts[i]; i++) {
		enum store_match match = i < 2 ? STORE_MATCH_BUILD_ID : STORE_MATCH_PROGRAM;
		int ret = add_builds(builds, store, match, texts[i], &own->id, diag);

		if (ret < 0)
			return ret;
	}
	return 0;
}

/* Whatever keeps the two from being compared is said below the form. */
static int write_differences(struct visit *visit, const char *id, const struct page_builds *builds,
			     struct diag *diag)
{
	struct query query = exchange_query(visit->exchange, &view_of_functions);
	struct diff_query comparison = { 0 };
	int ret = options_complete_base(&query.options, diag);

	if (ret == -ENODATA)
		diff_page_write_choices(&visit->page, id, builds);
	if (ret < 0)
		return ret == -ENODATA ? 0 : ret;
	query.options.binary = id;
	ret = diff_query_open(&comparison, &query, diag);
	if (ret == 0) {
		diff_page_write(&visit->page, id, &comparison.diff, &query.options.base);
	} else if (reply_status_of(ret) < 500) {
		page_problem(visit->page.out, "These cannot be compared", diag->text);
		ret = 0;
	}
	diff_query_close(&comparison);
	return ret;
}

static int write_comparison(struct visit *visit, struct diag *diag)
{
	struct store *store = visit->exchange->daemon->store;
	struct options options = exchange_query(visit->exchange, &view_of_code).options;
	struct page_builds builds = { 0 };
	struct store_binary own;
	struct id id;
	int ret = history_find_binary(store, &options, options.binary, &id, diag);

	if (ret < 0)
		return ret;
	/* BOLT's input need not be stored, if its variants are. */
	own = (struct store_binary){ .id = id };
	ret = store_find_binary(store, &id, &own, diag);
	if (ret < 0 && ret != -ENOENT)
		return ret;
	ret = offer_labels(visit, &id, diag);
	if (ret < 0)
		return ret;
	ret = list_builds(store, &own, &builds, diag);
	if (ret < 0)
		goto out;
	ret = begin(visit, "Comparison", diag);
	if (ret < 0)
		goto out;
	diff_page_write_head(&visit->page, id.text, selection_name_of(&own), &builds);
	ret = write_differences(visit, id.text, &builds, diag);
out:
	vec_free(&builds);
	return ret;
}

/* Programs */

static int begin_fleet(struct visit *visit, const struct fleet *fleet, const char *title,
		       struct diag *diag)
{
	vec_foreach (labels, &fleet->label_sets)
		page_offer_labels(&visit->page, *labels);
	return begin(visit, title, diag);
}

/* Without a subject, the front page. */
static int write_fleet(struct visit *visit, struct diag *diag)
{
	struct query query = exchange_query(visit->exchange, NULL);
	const char *name = visit->exchange->subject;
	const struct program *program = NULL;
	struct overview_hold hold = { 0 };
	int ret = overview_acquire(&query.requester, &query.options.selection, &hold, diag);

	if (ret < 0)
		return ret;
	ret = name ? fleet_find_program(hold.fleet, name, &program, diag) : 0;
	if (ret < 0)
		goto out;
	ret = begin_fleet(visit, hold.fleet, name ? name : "Programs", diag);
	if (ret < 0)
		goto out;
	if (program)
		fleet_page_write_program(&visit->page, hold.fleet, program);
	else
		fleet_page_write(&visit->page, hold.fleet);
out:
	overview_release(&hold);
	return ret;
}

static int write_arrivals(struct visit *visit, struct diag *diag)
{
	const struct exchange *exchange = visit->exchange;
	struct arrivals arrivals = { 0 };
	int ret = arrivals_read(&arrivals, exchange->daemon, &exchange->options.selection,
				ARRIVALS_PAGE_ROWS, diag);

	if (ret < 0)
		goto out;
	ret = begin_fleet(visit, arrivals.hold.fleet, "Arrivals", diag);
	if (ret < 0)
		goto out;
	arrivals_page_write(&visit->page, arrivals.hold.fleet, &arrivals.refused,
			    &arrivals.accepted);
out:
	arrivals_free(&arrivals);
	return ret;
}

/* Routes */

static int write_binaries(struct visit *visit, struct diag *diag)
{
	struct options *options = &visit->exchange->options;

	if (visit->page.is_report)
		options->limit = MIN(options->limit, MAX_FUNCTIONS_REPORTED);
	return visit->exchange->subject ? write_subject(visit, diag) : write_index(visit, diag);
}

int route_page(struct exchange *exchange, struct diag *diag)
{
	return serve(exchange, write_binaries, false, diag);
}

int route_fleet_page(struct exchange *exchange, struct diag *diag)
{
	return serve(exchange, write_fleet, false, diag);
}

int route_arrivals_page(struct exchange *exchange, struct diag *diag)
{
	return serve(exchange, write_arrivals, false, diag);
}

int route_code_page(struct exchange *exchange, struct diag *diag)
{
	return serve(exchange, write_function, false, diag);
}

int route_diff_page(struct exchange *exchange, struct diag *diag)
{
	return serve(exchange, write_comparison, false, diag);
}

int route_report(struct exchange *exchange, struct diag *diag)
{
	return serve(exchange, write_binaries, true, diag);
}
