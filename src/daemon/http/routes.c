#include "daemon/http/routes.h"

#define SELECTING(takes) (TAKES_SELECTORS | (takes))

static const struct route routes[] = {
	{ "GET", "/v1/binaries", ROUTE_HEAVY, TAKES_SELECTORS, route_binaries },
	{ "GET", "/v1/binaries/*", 0, TAKES_SELECTORS, route_binaries },
	{ "GET", "/v1/binaries/*/profile", ROUTE_HEAVY, SELECTING(TAKES_EXPORT), route_profile },
	{ "GET", "/v1/profile", ROUTE_HEAVY, SELECTING(TAKES_EXPORT), route_profile },
	{ "GET", "/v1/binaries/*/top", ROUTE_HEAVY, SELECTING(TAKES_TOP), route_top },
	{ "GET", "/v1/top", ROUTE_HEAVY, SELECTING(TAKES_TOP), route_top },
	{ "GET", "/v1/binaries/*/diff", ROUTE_HEAVY, SELECTING(TAKES_DIFF), route_diff },
	{ "GET", "/v1/diff", ROUTE_HEAVY, SELECTING(TAKES_DIFF), route_diff },
	{ "GET", "/v1/binaries/*/annotate", ROUTE_HEAVY, SELECTING(TAKES_ANNOTATE),
	  route_annotate },
	{ "GET", "/v1/annotate", ROUTE_HEAVY, SELECTING(TAKES_ANNOTATE), route_annotate },
	{ "GET", "/v1/binaries/*/heatmap", ROUTE_HEAVY, SELECTING(TAKES_HEATMAP), route_heatmap },
	{ "GET", "/v1/heatmap", ROUTE_HEAVY, SELECTING(TAKES_HEATMAP), route_heatmap },
	{ "GET", "/v1/binaries/*/report", ROUTE_HEAVY, SELECTING(TAKES_BINARY_PAGE), route_report },
	{ "GET", "/v1/report", ROUTE_HEAVY, SELECTING(TAKES_BINARY_PAGE), route_report },
	{ "GET", "/v1/programs", ROUTE_OVERVIEW, TAKES_SELECTORS, route_programs },
	{ "GET", "/v1/programs/*", ROUTE_OVERVIEW, TAKES_SELECTORS, route_programs },
	{ "GET", "/v1/arrivals", 0, TAKES_SELECTORS, route_arrivals },
	{ "GET", "/", ROUTE_OVERVIEW | ROUTE_PAGE, TAKES_SELECTORS, route_fleet_page },
	{ "GET", "/programs/*", ROUTE_OVERVIEW | ROUTE_PAGE, TAKES_SELECTORS, route_fleet_page },
	{ "GET", "/arrivals", ROUTE_PAGE, TAKES_SELECTORS, route_arrivals_page },
	{ "GET", "/binaries", ROUTE_HEAVY | ROUTE_PAGE, TAKES_SELECTORS, route_page },
	{ "GET", "/binaries/*", ROUTE_HEAVY | ROUTE_PAGE, SELECTING(TAKES_BINARY_PAGE),
	  route_page },
	{ "GET", "/binaries/*/code", ROUTE_HEAVY | ROUTE_PAGE, SELECTING(TAKES_CODE_PAGE),
	  route_code_page },
	{ "GET", "/binaries/*/diff", ROUTE_HEAVY | ROUTE_PAGE, SELECTING(TAKES_DIFF_PAGE),
	  route_diff_page },
	{ "POST", "/v1/binaries/*/forget", ROUTE_ADMIN, TAKES_SELECTORS, route_forget },
	{ "POST", "/v1/forget", ROUTE_ADMIN, TAKES_SELECTORS, route_forget },
	{ "GET", "/v1/backup", ROUTE_ADMIN, 0, route_backup },
	{ "GET", "/v1/check", ROUTE_ADMIN, 0, route_check },
	{ "GET", "/v1/status", 0, 0, route_status },
	{ "GET", "/metrics", 0, 0, route_metrics },
	{ "GET", "/healthz", 0, 0, route_health },
};

/* An unset variable in a script must not widen what is deleted. */
static int refuse_blanks(const struct request *request, struct diag *diag)
{
	vec_foreach (parameter, &request->parameters)
		if (!*parameter->value)
			return diag_fail(diag, -EINVAL, "'%.80s' has no value", parameter->name);
	return 0;
}

int routes_find(struct exchange *exchange, const char *method, bool is_admin,
		const struct route **out, struct diag *diag)
{
	const struct route *route = routes;

	while (!request_matches(&exchange->request, route->path, &exchange->subject))
		if (++route == routes + ARRAY_SIZE(routes))
			return diag_fail(diag, -ENOENT, "there is no such path; see lbrd-http(7)");
	if ((route->flags & ROUTE_ADMIN) && !is_admin) {
		exchange->reply.status = 403;
		return diag_fail(diag, -EPERM, "%s is served only on admin.sock", route->path);
	}
	if (strcmp(method, route->method) != 0) {
		exchange->reply.status = 405;
		reply_header(&exchange->reply, "Allow", "%s%s", route->method,
			     strcmp(route->method, "GET") == 0 ? ", HEAD" : "");
		return diag_fail(diag, -EPERM, "this path takes only %s", route->method);
	}
	if ((route->flags & ROUTE_ADMIN) && refuse_blanks(&exchange->request, diag) < 0)
		return -EINVAL;
	*out = route;
	exchange->takes = route->takes;
	exchange->is_page = route->flags & ROUTE_PAGE;
	return exchange_parse_options(exchange, diag);
}

bool route_is_heavy(const struct route *route, const struct exchange *exchange)
{
	if (route->flags & ROUTE_OVERVIEW)
		return !selection_is_everything(&exchange->options.selection);
	return route->flags & ROUTE_HEAVY;
}
