#include "daemon/ingest/ticket.h"

#include <event2/event.h>

struct ticket *ticket_new(enum ticket_kind kind, struct session *session, struct mailbox *mailbox)
{
	struct ticket *ticket = malloc(sizeof(*ticket));

	if (ticket)
		*ticket = (struct ticket){ .kind = kind, .session = session, .mailbox = mailbox };
	return ticket;
}

void ticket_free(struct ticket *ticket)
{
	if (ticket)
		free(ticket->text);
	free(ticket);
}

void ticket_judge(struct ticket *ticket, enum ticket_verdict verdict, const char *text)
{
	free(ticket->text);
	ticket->verdict = verdict;
	ticket->text = text ? strdup(text) : NULL;
}

void ticket_judge_error(struct ticket *ticket, int error, const struct diag *diag)
{
	switch (error) {
	case 0:
		ticket_judge(ticket, TICKET_OK, NULL);
		break;
	case STORE_IN_DOUBT:
		ticket_judge(ticket, TICKET_IN_DOUBT, diag->text);
		break;
	case -EINVAL:
	case -ERANGE:
	case -ENOEXEC:
		ticket_judge(ticket, TICKET_ERROR, diag->text);
		break;
	case -EDQUOT:
		/* For an upload it is the file system's quota, and not a limit of the store. */
		ticket_judge(ticket, ticket->kind == TICKET_UPLOAD ? TICKET_RETRY : TICKET_ERROR,
			     diag->text);
		break;
	default:
		ticket_judge(ticket, TICKET_RETRY, diag->text);
	}
}

void ticket_post(struct ticket *ticket)
{
	struct mailbox *mailbox = ticket->mailbox;
	bool was_empty;

	pthread_mutex_lock(&mailbox->lock);
	was_empty = STAILQ_EMPTY(&mailbox->tickets);
	STAILQ_INSERT_TAIL(&mailbox->tickets, ticket, in_holder);
	pthread_mutex_unlock(&mailbox->lock);
	if (was_empty)
		mailbox_wake(mailbox);
}

void mailbox_init(struct mailbox *mailbox)
{
	*mailbox = (struct mailbox){ .lock = PTHREAD_MUTEX_INITIALIZER };
	STAILQ_INIT(&mailbox->tickets);
}

void mailbox_wake(struct mailbox *mailbox)
{
	event_active(mailbox->event, 0, 0);
}

void mailbox_take(struct mailbox *mailbox, struct ticket_list *out)
{
	pthread_mutex_lock(&mailbox->lock);
	STAILQ_CONCAT(out, &mailbox->tickets);
	pthread_mutex_unlock(&mailbox->lock);
}
