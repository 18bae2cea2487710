#include "daemon/ingest/have.h"

#include "daemon/files/accept.h"
#include "trace/words.h"

static int look_up(struct store *store, struct word fields, struct diag *diag)
{
	struct word id_word = word_take(&fields), parts_word = word_take(&fields);
	struct parts_text parts_text = { 0 };
	unsigned parts = PART_CODE;
	struct id id;
	int ret;

	if (!id_word.length || parts_word.length >= sizeof(parts_text.text) ||
	    word_take(&fields).length)
		return diag_fail(diag, -EINVAL, "the request is HAVE ID [PARTS]");
	memcpy(parts_text.text, parts_word.text, parts_word.length);
	ret = id_parse(id_word.text, id_word.length, &id, diag);
	if (ret < 0)
		return ret;
	if (strcmp(parts_text.text, "any") == 0)
		return accepted_has_any(store, &id, diag);
	ret = parts_word.length ? parts_parse(parts_text.text, &parts, diag) : 0;
	return ret < 0 ? ret : accepted_has_parts(store, &id, parts, diag);
}

void have_answer(struct store *store, struct ack_list *acks)
{
	for (struct ack *ack = ack_list_pop(acks); ack; ack = ack_list_pop(acks)) {
		struct diag diag;
		int ret = ack->text ? look_up(store, (struct word){ ack->text, strlen(ack->text) },
					      &diag)
				    : diag_nomem(&diag);

		if (ret < 0)
			ack_set_error(ack, ret, &diag);
		else
			ack_set(ack, ACK_OK, ret ? "yes" : "no");
		ack_complete(ack);
	}
}
