/* have.h - answers HAVE requests, on the thread of an ack_worker, since that asks the store. */
#pragma once

#include "daemon/ingest/ack.h"

/* The text of each ack is the rest of its line, or NULL if there was no memory for that. */
void have_answer(struct store *store, struct ack_list *acks);
