/* ticket.h - a request whose reply is owed, and the mailbox that brings it back to its loop.
 *
 * A session makes a ticket and may hand it to one holder: a shard, a token's claim or the
 * uploader. The holder gives it a verdict and posts it. Only the event loop frees a ticket, and
 * not while it is away.
 */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "store/store.h"

enum ticket_kind {
	TICKET_BATCH,
	TICKET_STREAM, /* records of a plain stream, which get no reply of their own */
	TICKET_UPLOAD,
	TICKET_OTHER,
};

enum ticket_verdict {
	TICKET_OK,
	TICKET_REPEATED, /* OK, and nothing was added */
	TICKET_ERROR,
	TICKET_RETRY,
	TICKET_IN_DOUBT, /* no reply would be true, so the connection is closed */
};

STAILQ_HEAD(ticket_list, ticket);

struct ticket {
	/* The event loop's alone. */
	STAILQ_ENTRY(ticket) in_session;
	struct session *session; /* NULL once the connection is gone */
	bool is_away;

	/* The holder's while the ticket is away. */
	STAILQ_ENTRY(ticket) in_holder;
	struct mailbox *mailbox;
	enum ticket_kind kind;
	enum ticket_verdict verdict;
	char *text; /* the rest of the reply; or NULL */
	uint64_t records, foreign;
	uint64_t generation; /* of the shard that took it */
	bool has_token;
	struct store_token token;
	struct upload *upload;
};

struct mailbox {
	pthread_mutex_t lock; /* a leaf */
	struct ticket_list tickets;
	struct event *event; /* made active by a post */
};

/* NULL when out of memory. */
struct ticket *ticket_new(enum ticket_kind kind, struct session *session, struct mailbox *mailbox);
void ticket_free(struct ticket *ticket);

/* Copies @text, which may be NULL. Without the memory for it, the verdict stands alone. */
void ticket_judge(struct ticket *ticket, enum ticket_verdict verdict, const char *text);

/* The verdict on a request that ended with @error, which may be 0: ERROR if the fault is the
 * sender's, and RETRY if it may pass. @diag is read only after a failure. */
void ticket_judge_error(struct ticket *ticket, int error, const struct diag *diag);

/* Any thread. The caller must not touch the ticket again. */
void ticket_post(struct ticket *ticket);

void mailbox_init(struct mailbox *mailbox);

/* Makes the loop look, even if nothing was posted. */
void mailbox_wake(struct mailbox *mailbox);

/* Moves what was posted to the end of @out. */
void mailbox_take(struct mailbox *mailbox, struct ticket_list *out);

static inline struct ticket *ticket_list_pop(struct ticket_list *list)
{
	struct ticket *ticket = STAILQ_FIRST(list);

	if (ticket)
		STAILQ_REMOVE_HEAD(list, in_holder);
	return ticket;
}
