#include "daemon/ingest/ack.h"

#include <event2/event.h>

struct ack *ack_new(enum ack_kind kind, struct session *session, struct ack_queue *queue)
{
	struct ack *ack = malloc(sizeof(*ack));

	if (ack)
		*ack = (struct ack){ .kind = kind, .session = session, .queue = queue };
	return ack;
}

void ack_free(struct ack *ack)
{
	if (!ack)
		return;
	free(ack->text);
	free(ack->labels);
	vec_free(&ack->names);
	vec_free(&ack->losses);
	free(ack);
}

void ack_set(struct ack *ack, enum ack_status status, const char *text)
{
	free(ack->text);
	ack->status = status;
	ack->text = text ? strdup(text) : NULL;
}

void ack_set_error(struct ack *ack, int error, const struct diag *diag)
{
	switch (error) {
	case 0:
		ack_set(ack, ack->is_repeat ? ACK_REPEATED : ACK_OK, NULL);
		break;
	case STORE_IN_DOUBT:
		ack_set(ack, ACK_IN_DOUBT, diag->text);
		break;
	case -EINVAL:
	case -ERANGE:
	case -ENOEXEC:
		ack_set(ack, ACK_ERROR, diag->text);
		break;
	default:
		ack_set(ack, ACK_RETRY, diag->text);
	}
}

void ack_complete(struct ack *ack)
{
	struct ack_queue *queue = ack->queue;
	bool was_empty;

	pthread_mutex_lock(&queue->lock);
	was_empty = STAILQ_EMPTY(&queue->acks);
	STAILQ_INSERT_TAIL(&queue->acks, ack, in_worker);
	pthread_mutex_unlock(&queue->lock);
	if (was_empty)
		ack_queue_wake(queue);
}

void ack_queue_init(struct ack_queue *queue, struct event *wake)
{
	*queue = (struct ack_queue){ .lock = PTHREAD_MUTEX_INITIALIZER, .wake = wake };
	STAILQ_INIT(&queue->acks);
}

void ack_queue_wake(struct ack_queue *queue)
{
	event_active(queue->wake, 0, 0);
}

void ack_queue_take(struct ack_queue *queue, struct ack_list *out)
{
	pthread_mutex_lock(&queue->lock);
	STAILQ_CONCAT(out, &queue->acks);
	pthread_mutex_unlock(&queue->lock);
}
