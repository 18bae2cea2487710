/* routes.h - what the daemon serves over HTTP. The table in routes.c has one row for each route.
 *
 * Threads: each request has a thread of its own, at a lower priority than ingest's, and a
 * handler may block.
 */
#pragma once

#include "daemon/files/download.h"
#include "daemon/http/reply.h"
#include "daemon/http/request.h"

/* One request and its reply. */
struct exchange {
	struct daemon *daemon;
	struct request request; /* has only parameters that the route declares */
	const char *subject;	/* what stood for the "*" in the route's path; or NULL */
	struct reply reply;
};

/* The client of @exchange, as the code below HTTP knows it. */
struct requester exchange_requester(struct exchange *exchange);

enum route_flags {
	ROUTE_ADMIN = 1 << 0,	 /* served on admin.sock alone */
	ROUTE_HEAVY = 1 << 1,	 /* reads traces or binaries, and waits its turn with the exports */
	ROUTE_SELECTS = 1 << 2,	 /* takes since, until and label.KEY */
	ROUTE_EXPORTS = 1 << 3,	 /* takes the options of export/options.h */
	ROUTE_COMPARES = 1 << 4, /* takes the selectors again, after "base." */
};

#define ROUTE_BASE_PREFIX "base."

struct route {
	const char *method; /* "GET", which covers HEAD, or "POST" */
	const char *path;
	unsigned flags;
	const char *parameters; /* further ones, between spaces; or NULL */
	/* Fills in the reply. A failure becomes a JSON error, with the status that reply.c gives
	 * its errno. -EBUSY asks the client to send the request again soon. */
	int (*handle)(struct exchange *exchange, struct diag *diag);
};

/* Finds the route for a parsed request, checks its parameters, and sets the exchange's subject. */
int routes_find(struct exchange *exchange, const char *method, bool is_admin,
		const struct route **out, struct diag *diag);

/* route_admin.c */
int route_forget(struct exchange *exchange, struct diag *diag);
int route_backup(struct exchange *exchange, struct diag *diag);
int route_check(struct exchange *exchange, struct diag *diag);

/* route_binaries.c */
int route_binaries(struct exchange *exchange, struct diag *diag);
int route_binary(struct exchange *exchange, struct diag *diag);

/* route_pages.c */
int route_index_page(struct exchange *exchange, struct diag *diag);
int route_binary_page(struct exchange *exchange, struct diag *diag);
int route_code_page(struct exchange *exchange, struct diag *diag);
int route_report(struct exchange *exchange, struct diag *diag);

/* route_profile.c */
int route_profile(struct exchange *exchange, struct diag *diag);

/* Says in headers what a reply is made of and, if there is a @job, how well that fits. */
struct sources;
struct export_job;
void route_describe(struct reply *reply, const struct sources *sources,
		    const struct export_job *job);

/* route_status.c */
int route_status(struct exchange *exchange, struct diag *diag);
int route_metrics(struct exchange *exchange, struct diag *diag);
int route_health(struct exchange *exchange, struct diag *diag);

/* route_views.c */
int route_top(struct exchange *exchange, struct diag *diag);
int route_diff(struct exchange *exchange, struct diag *diag);
int route_annotate(struct exchange *exchange, struct diag *diag);
int route_heatmap(struct exchange *exchange, struct diag *diag);
