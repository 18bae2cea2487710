/* client.h - one HTTP request to the daemon, and its response.
 *
 * It speaks only what lbrd does, so that lbrctl starts without loading an HTTP library.
 */
#pragma once

#include <jansson.h>
#include <zstd.h>

#include "base/outfile.h"
#include "base/url.h"
#include "ctl/endpoint.h"

/* What a comparison's reply says in its Lbrd-Different header. */
enum difference {
	DIFFERENCE_UNKNOWN,
	DIFFERENCE_NONE,
	DIFFERENCE_FOUND,
};

/* Zeroed, it may be closed. */
struct response {
	struct writer summary;	/* the lines of the Lbrd-Summary headers */
	uint64_t summary_bytes; /* of the JSON that the body begins with, if that was asked for */
	enum difference difference;

	struct channel channel;
	char *buffer;	   /* NULL unless there is a connection */
	size_t start, end; /* of the bytes in it that are not used yet */
	bool is_chunked, asks_to_retry;
	uint64_t left; /* of the body, or of the current chunk */

	ZSTD_DCtx *decompressor; /* NULL unless the body is compressed */
	ZSTD_inBuffer packed;	 /* what it has yet to read, in `packed_space` */
	char *packed_space;
	bool is_mid_frame;
};

/* Sends the request and reads up to the body, for a status of 200. Any other is a failure with
 * the daemon's own words: -EAGAIN for 503, -ENOENT for 404. While the daemon is at a
 * limit it tries again, for up to a minute. Call response_close() either way. */
int client_request(const struct endpoint *endpoint, enum service service, const char *method,
		   struct writer *target, struct response *response, struct diag *diag);

/* Reads the JSON that the body begins with. -EPROTO if it has none. */
int response_copy_summary(struct response *response, struct outfile *out, struct diag *diag);

/* Reads the whole body, and fails if it was cut short. */
int response_copy(struct response *response, struct outfile *out, struct diag *diag);

/* Reads a body that is a JSON array of objects, and lends @visit one at a time. */
int response_visit_array(struct response *response,
			 void (*visit)(void *context, const json_t *object), void *context,
			 struct diag *diag);

void response_close(struct response *response);

/* A whole request whose answer is JSON. The caller releases *out. */
int client_json(const struct endpoint *endpoint, enum service service, const char *method,
		struct writer *target, json_t **out, struct diag *diag);
