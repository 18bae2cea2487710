/* begin.h - the fields of a BEGIN line, as lbrd-protocol(7) gives them. */
#pragma once

#include "daemon/config.h"
#include "trace/words.h"

struct begin {
	struct id binary; /* empty if the batch only reports losses */
	struct labels labels;
	char token[PROTOCOL_TOKEN_SIZE];
	int64_t time; /* -1 for the time of its END */
	uint64_t weight;
	uint64_t cpu_ns;   /* 0 if it is not known */
	uint64_t expected; /* the branch records that the sender announces; or 0 */
	struct store_name_list names;
	struct store_loss_list losses;
};

/* After a failure, *out has the fields that came before it. Call begin_free() in any case. */
int begin_parse(struct word fields, const struct ingest_config *limits, struct begin *out,
		struct diag *diag);
void begin_free(struct begin *begin);
