/* request.h - the path and the parameters of an HTTP request, decoded. */
#pragma once

#include "base/url.h"

enum {
	REQUEST_MAX_PARAMETERS = 128
};

struct request {
	VEC(char *) segments; /* of the path; "/" has none */
	struct parameter_list parameters;
};

/* Fills in the zeroed @request from a URL's encoded @path and @query, which may be NULL. -EINVAL
 * for a NUL or too many parameters. After a failure the request may only be freed. */
int request_parse(struct request *request, const char *path, const char *query, struct diag *diag);
void request_free(struct request *request);

/* Whether an Accept-Encoding @header, which may be NULL, names @coding with a weight above 0. */
bool request_accepts(const char *header, const char *coding);

/* Whether the path is @pattern, in which a segment "*" stands for any. *wildcard is then that. */
bool request_matches(const struct request *request, const char *pattern, const char **wildcard);
