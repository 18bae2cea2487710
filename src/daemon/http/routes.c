#include "daemon/http/routes.h"

#include "daemon/query/selection.h"
#include "export/options.h"

#define ROUTE_PROFILE (ROUTE_HEAVY | ROUTE_SELECTS | ROUTE_EXPORTS)
#define ROUTE_VIEW (ROUTE_HEAVY | ROUTE_SELECTS)

#define VIEW_PARAMETERS "format width color samples event "
#define TOP_PARAMETERS VIEW_PARAMETERS "sort limit max-misfit "
#define PAGE_PARAMETERS "samples event sort limit"

static const struct route routes[] = {
	{ "GET", "/v1/binaries", ROUTE_SELECTS, NULL, route_binaries },
	{ "GET", "/v1/binaries/*", ROUTE_SELECTS, NULL, route_binary },
	{ "GET", "/v1/binaries/*/profile", ROUTE_PROFILE, "onto", route_profile },
	{ "GET", "/v1/profile", ROUTE_PROFILE, "onto", route_profile },
	{ "GET", "/v1/binaries/*/top", ROUTE_VIEW, TOP_PARAMETERS, route_top },
	{ "GET", "/v1/top", ROUTE_VIEW, TOP_PARAMETERS, route_top },
	{ "GET", "/v1/binaries/*/diff", ROUTE_VIEW | ROUTE_COMPARES, TOP_PARAMETERS "base",
	  route_diff },
	{ "GET", "/v1/diff", ROUTE_VIEW | ROUTE_COMPARES, TOP_PARAMETERS "base", route_diff },
	{ "GET", "/v1/binaries/*/annotate", ROUTE_VIEW, VIEW_PARAMETERS "function",
	  route_annotate },
	{ "GET", "/v1/annotate", ROUTE_VIEW, VIEW_PARAMETERS "function", route_annotate },
	{ "GET", "/v1/binaries/*/heatmap", ROUTE_VIEW, VIEW_PARAMETERS "block-size",
	  route_heatmap },
	{ "GET", "/v1/heatmap", ROUTE_VIEW, VIEW_PARAMETERS "block-size", route_heatmap },
	{ "GET", "/v1/binaries/*/report", ROUTE_VIEW, PAGE_PARAMETERS, route_report },
	{ "GET", "/v1/report", ROUTE_VIEW, PAGE_PARAMETERS, route_report },
	{ "GET", "/", ROUTE_SELECTS, NULL, route_index_page },
	{ "GET", "/binaries/*", ROUTE_VIEW, PAGE_PARAMETERS, route_binary_page },
	{ "GET", "/binaries/*/code", ROUTE_VIEW, "samples event function", route_code_page },
	{ "POST", "/v1/binaries/*/forget", ROUTE_ADMIN | ROUTE_SELECTS, NULL, route_forget },
	{ "POST", "/v1/forget", ROUTE_ADMIN | ROUTE_SELECTS, NULL, route_forget },
	{ "GET", "/v1/backup", ROUTE_ADMIN, NULL, route_backup },
	{ "GET", "/v1/check", ROUTE_ADMIN, NULL, route_check },
	{ "GET", "/v1/status", 0, NULL, route_status },
	{ "GET", "/metrics", 0, NULL, route_metrics },
	{ "GET", "/healthz", 0, NULL, route_health },
};

static bool is_listed(const char *list, const char *name)
{
	while (list && *list) {
		size_t length = strcspn(list, " ");

		if (strlen(name) == length && starts_with(list, name))
			return true;
		list += length + strspn(list + length, " ");
	}
	return false;
}

static bool is_export_option(const char *name)
{
	for (const struct export_option *option = export_option_table; option->name; option++)
		if (strcmp(option->name, name) == 0)
			return true;
	return false;
}

static bool is_base_selector(const char *name)
{
	return starts_with(name, ROUTE_BASE_PREFIX) &&
	       selection_takes(name + strlen(ROUTE_BASE_PREFIX));
}

static int check_parameters(const struct route *route, const struct request *request,
			    struct diag *diag)
{
	vec_foreach (parameter, &request->parameters) {
		/* An unset variable in a script must not widen what is deleted. */
		if ((route->flags & ROUTE_ADMIN) && !*parameter->value)
			return diag_fail(diag, -EINVAL, "'%.80s' has no value", parameter->name);
		if (is_listed(route->parameters, parameter->name) ||
		    ((route->flags & ROUTE_SELECTS) && selection_takes(parameter->name)) ||
		    ((route->flags & ROUTE_COMPARES) && is_base_selector(parameter->name)) ||
		    ((route->flags & ROUTE_EXPORTS) && is_export_option(parameter->name)))
			continue;
		return diag_fail(diag, -EINVAL, "unknown parameter '%.80s'; see lbrd-http(7)",
				 parameter->name);
	}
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
	*out = route;
	return check_parameters(route, &exchange->request, diag);
}
