/* exchange.h - one HTTP request with its reply, and the steps between it and daemon/query.
 *
 * The code below this folder knows nothing of HTTP. This module translates in both directions: a
 * request's parameters become options and a query, and the query's outcome becomes headers.
 */
#pragma once

#include "daemon/http/reply.h"
#include "daemon/http/request.h"
#include "daemon/query/query.h"

struct exchange {
	struct daemon *daemon;
	struct request request;
	const char *subject; /* what stood for the "*" in the route's path; or NULL */
	unsigned takes;	     /* the route's mask of enum option_takers */
	bool is_page;	     /* the route is one that has a form */
	struct options options;
	struct reply reply;
};

/* Sets the options from the subject and the parameters. -EINVAL if one is unknown or bad;
 * each such is marked, and the others still take effect. */
int exchange_parse_options(struct exchange *exchange, struct diag *diag);

/* A query with the exchange's options. A view gives what it @needs (views/view.h) in the place of
 * an export's format; an export gives NULL. */
struct query exchange_query(struct exchange *exchange, const struct format *needs);

/* Says in headers what the reply is made of and, if the query has a job, how well that fits. */
void exchange_describe(struct exchange *exchange, const struct query *query);
