/* ack.h - the reply that is owed for a request, and the queue that brings it back to its loop.
 *
 * Most requests are finished by another thread, long after they were read, and replies must still
 * leave in order. So a session makes an ack for each request, and may hand it to one worker: a
 * flusher, the table of tokens in flight, or an ack_worker. The ack is then pending, until the
 * worker sets its status and completes it. Only the event loop frees an ack, and never a pending
 * one.
 */
#pragma once

#include "store/store.h"

enum ack_kind {
	ACK_BATCH,
	ACK_STREAM, /* records of a plain stream, which get no reply of their own */
	ACK_UPLOAD,
	ACK_HAVE,
	ACK_OTHER,
};

enum ack_status {
	ACK_OK,
	ACK_REPEATED, /* OK, and nothing was added */
	ACK_ERROR,
	ACK_RETRY,
	ACK_IN_DOUBT, /* no reply would be true, so the connection is closed */
};

STAILQ_HEAD(ack_list, ack);

struct ack {
	/* These belong to the event loop. */
	STAILQ_ENTRY(ack) in_session;
	struct session *session; /* NULL once the connection is gone */
	bool is_pending;

	/* These belong to the worker while the ack is pending. */
	STAILQ_ENTRY(ack) in_worker;
	struct ack_queue *queue;
	enum ack_kind kind;
	enum ack_status status;
	char *text; /* the rest of the reply, or of a HAVE until it is answered; or NULL */
	uint64_t records, foreign;
	uint64_t generation; /* of the shard that took it */
	bool has_token;
	struct store_token token;
	struct store_token bare_token; /* of a BOLTed variant, and then optional; see batch.c */
	struct id binary;	       /* that the request is about; or empty */
	char *labels;		       /* or NULL */
	/* What a batch brings beside its counts. */
	struct store_name_list names;
	struct store_loss_list losses;
	bool is_repeat;	     /* only its names are stored */
	struct batch *batch; /* while its token is looked up */
	struct upload *upload;
};

/* The completed acks of one loop. Any thread may use it. */
struct ack_queue {
	pthread_mutex_t lock; /* a leaf */
	struct ack_list acks;
	struct event *wake;
};

/* Returns NULL when out of memory. */
struct ack *ack_new(enum ack_kind kind, struct session *session, struct ack_queue *queue);
void ack_free(struct ack *ack);

/* Copies @text, which may be NULL. Without the memory for it, the status stands alone. */
void ack_set(struct ack *ack, enum ack_status status, const char *text);

/* Sets the status of a request that ended with @error, which may be 0: ERROR if the fault is the
 * sender's, and RETRY if it may pass. @diag is read only after a failure. */
void ack_set_error(struct ack *ack, int error, const struct diag *diag);

/* Returns the ack to its loop. The caller must not touch it again. */
void ack_complete(struct ack *ack);

void ack_queue_init(struct ack_queue *queue, struct event *wake);

/* Wakes the queue's loop, even if nothing was completed. */
void ack_queue_wake(struct ack_queue *queue);

/* Moves the completed acks to the end of @out. */
void ack_queue_take(struct ack_queue *queue, struct ack_list *out);

/* Returns NULL if the list is empty. */
static inline struct ack *ack_list_pop(struct ack_list *list)
{
	struct ack *ack = STAILQ_FIRST(list);

	if (ack)
		STAILQ_REMOVE_HEAD(list, in_worker);
	return ack;
}
