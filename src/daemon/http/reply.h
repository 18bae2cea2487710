/* reply.h - makes one HTTP response, on the thread of its request.
 *
 * Nothing is sent until the body outgrows its buffer, so a failure until then is an ordinary
 * error response. After that the body is chunked, and a failure withholds the last chunk.
 * Only such a body is compressed, each chunk as a zstd frame of its own.
 *
 * HTTP/1.0 has no chunks, so its clients would take a body that was cut short for a whole one. For
 * them a long body goes into a temporary file first, and is then sent with its length.
 */
#pragma once

#include <jansson.h>
#include <semaphore.h>
#include <zstd.h>

#include "base/writer.h"

/* http.c sets the first group, and leaves the rest zero. */
struct reply {
	struct connection *connection;
	struct evkeyvalq *headers;
	bool omits_body;   /* for HEAD */
	bool takes_zstd;   /* the client's Accept-Encoding says so */
	bool needs_length; /* it speaks HTTP/1.0 */
	sem_t *turn;	   /* if set, posted once the pace depends on the client */
	/* If set, writes the body of an error in the place of JSON. */
	int (*write_error)(void *context, const struct diag *cause);
	void *context;

	int status; /* 0 is 200 or, after a failure, what fits its errno */
	struct writer body;
	struct writer spare; /* the body's other buffer, which is sent while the first is filled */
	FILE *held;	     /* the pieces that wait until their length is known */
	ZSTD_CCtx *compressor;
	struct writer frames; /* the last that it made, or all of them */
	bool keeps_frames;    /* a handler may set it, and take `frames` after a flush */
	bool lacks_header;    /* memory ran out */
	bool has_started;
	bool is_sending; /* the event loop has a piece that nobody has waited for */
	bool is_broken;	 /* the client left, or stopped reading */
	bool is_whole;	 /* all of the body, or of an error, was sent */
};

/* The value is made printable, and cut to a length that every client takes. */
void reply_header(struct reply *reply, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);

/* Where to write the body, after the last header. */
struct writer *reply_body(struct reply *reply, const char *media_type);

/* Sends the `frames` of an earlier reply as the body, to a client that takes zstd. */
int reply_frames(struct reply *reply, const struct writer *frames);

/* Makes @value the body, and takes its reference. NULL means that memory ran out. */
int reply_json(struct reply *reply, json_t *value, struct diag *diag);

/* Adds @value to a body that is a JSON array, and takes its reference. *@out starts as NULL, and is
 * the body from the first element on. 0 or -ENOMEM. */
int reply_json_element(struct reply *reply, json_t *value, struct writer **out);
int reply_json_end(struct reply *reply, struct writer *out, struct diag *diag);

/* The status that stands for a negative errno. */
int reply_status_of(int error);

/* Whether the client has hung up, or the daemon has because it is stopping. */
bool reply_is_abandoned(const struct reply *reply);

/* Sends what is left or, if @error is negative, reports it. Frees the reply's buffers, and
 * returns the failure that the client met, or 0. */
int reply_finish(struct reply *reply, int error, struct diag *diag);
