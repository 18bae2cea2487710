#include "daemon/ingest/have.h"

#include "daemon/files/accept.h"
#include "trace/words.h"

#define USAGE "the request is HAVE ID [PARTS [symbols=COUNT] [code=HASH]]"

static const char *const answers[] = {
	[ACCEPTED_NOT_YET] = "no",
	[ACCEPTED_ALREADY] = "yes",
	[ACCEPTED_OTHER_CODE] = "other",
};

static bool read_hash(struct word word, uint64_t *out)
{
	if (word.length != 16 || strspn(word.text, "0123456789abcdef") != 16)
		return false;
	*out = strtoull(word.text, NULL, 16);
	return true;
}

static bool read_field(struct word word, struct contents *file)
{
	uint64_t count;

	if (word_skip(&word, "code="))
		return read_hash(word, &file->code_hash);
	if (!word_skip(&word, "symbols=") || word_decimal(word, &count) < 0 || count > UINT32_MAX)
		return false;
	file->symbol_count = (uint32_t)count;
	return true;
}

/* Returns an enum accepted, or an error. */
static int look_up(struct store *store, struct word fields, struct diag *diag)
{
	struct word id_word = word_take(&fields), parts_word = word_take(&fields);
	struct parts_text parts_text = { 0 };
	struct contents file = { .parts = PART_CODE };
	struct id id;
	int ret;

	if (!id_word.length || parts_word.length >= sizeof(parts_text.text))
		return diag_fail(diag, -EINVAL, USAGE);
	for (struct word word = word_take(&fields); word.length; word = word_take(&fields))
		if (!read_field(word, &file))
			return diag_fail(diag, -EINVAL, USAGE);
	memcpy(parts_text.text, parts_word.text, parts_word.length);
	ret = id_parse(id_word.text, id_word.length, &id, diag);
	if (ret < 0)
		return ret;
	if (strcmp(parts_text.text, "any") == 0) {
		ret = accepted_has_any(store, &id, diag);
		return ret > 0 ? ACCEPTED_ALREADY : ret;
	}
	ret = parts_word.length ? parts_parse(parts_text.text, &file.parts, diag) : 0;
	return ret < 0 ? ret : accepted_compare(store, &id, &file, diag);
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
			ack_set(ack, ACK_OK, answers[ret]);
		ack_complete(ack);
	}
}
