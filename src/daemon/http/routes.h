/* routes.h - what the daemon serves over HTTP. The table in routes.c has one row for each route.
 *
 * Threads: each request has a thread of its own, at a lower priority than ingest's, and a
 * handler may block.
 */
#pragma once

#include "daemon/http/exchange.h"

enum route_flags {
	ROUTE_ADMIN = 1 << 0, /* served on admin.sock alone */
	ROUTE_HEAVY = 1 << 1, /* reads traces or binaries, and waits its turn with the exports */
	ROUTE_PAGE = 1 << 2,  /* a failure is a page with its form, whatever the client accepts */
	ROUTE_OVERVIEW = 1 << 3, /* is heavy only with selectors; otherwise its answer is at hand */
};

struct route {
	const char *method; /* "GET", which covers HEAD, or "POST" */
	const char *path;
	unsigned flags;
	unsigned takes; /* a mask of enum option_takers */
	/* Fills in the reply. A failure becomes a JSON error, or a page for a browser, with the
	 * status that reply.c gives its errno. -EBUSY asks the client to send the request again
	 * soon. */
	int (*handle)(struct exchange *exchange, struct diag *diag);
};

bool route_is_heavy(const struct route *route, const struct exchange *exchange);

/* Finds the route for a parsed request, and sets the exchange's subject and options. */
int routes_find(struct exchange *exchange, const char *method, bool is_admin,
		const struct route **out, struct diag *diag);

/* route_admin.c */
int route_forget(struct exchange *exchange, struct diag *diag);
int route_backup(struct exchange *exchange, struct diag *diag);
int route_check(struct exchange *exchange, struct diag *diag);

/* route_binaries.c */
int route_binaries(struct exchange *exchange, struct diag *diag);

/* route_pages.c */
int route_page(struct exchange *exchange, struct diag *diag);
int route_fleet_page(struct exchange *exchange, struct diag *diag);
int route_arrivals_page(struct exchange *exchange, struct diag *diag);
int route_code_page(struct exchange *exchange, struct diag *diag);
int route_diff_page(struct exchange *exchange, struct diag *diag);
int route_report(struct exchange *exchange, struct diag *diag);
/* A reply's write_error(), whose context is the exchange. */
int route_failure_page(void *context, const struct diag *cause);

/* route_profile.c */
int route_profile(struct exchange *exchange, struct diag *diag);

/* route_programs.c */
int route_programs(struct exchange *exchange, struct diag *diag);
int route_arrivals(struct exchange *exchange, struct diag *diag);

/* route_status.c */
int route_status(struct exchange *exchange, struct diag *diag);
int route_metrics(struct exchange *exchange, struct diag *diag);
int route_health(struct exchange *exchange, struct diag *diag);

/* route_views.c */
int route_top(struct exchange *exchange, struct diag *diag);
int route_diff(struct exchange *exchange, struct diag *diag);
int route_annotate(struct exchange *exchange, struct diag *diag);
int route_heatmap(struct exchange *exchange, struct diag *diag);
