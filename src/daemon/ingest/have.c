#include "daemon/ingest/have.h"

#include "daemon/files/accept.h"
#include "trace/words.h"

#define USAGE "the request is HAVE ID [PARTS [symbols=COUNT] [code=HASH]]"

enum {
	REQUESTS_AT_ONCE = 256
};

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

struct have_request {
	struct id id;
	struct contents file;
	bool takes_any_file;
};

static int parse(const struct ack *ack, struct have_request *out, struct diag *diag)
{
	struct parts_text parts_text = { 0 };
	struct word fields, id_word, parts_word;
	int ret;

	*out = (struct have_request){ .file.parts = PART_CODE };
	if (!ack->text)
		return diag_nomem(diag);
	fields = (struct word){ ack->text, strlen(ack->text) };
	id_word = word_take(&fields);
	parts_word = word_take(&fields);
	if (!id_word.length || parts_word.length >= sizeof(parts_text.text))
		return diag_fail(diag, -EINVAL, USAGE);
	for (struct word word = word_take(&fields); word.length; word = word_take(&fields))
		if (!read_field(word, &out->file))
			return diag_fail(diag, -EINVAL, USAGE);
	memcpy(parts_text.text, parts_word.text, parts_word.length);
	out->takes_any_file = strcmp(parts_text.text, "any") == 0;
	ret = id_parse(id_word.text, id_word.length, &out->id, diag);
	if (ret < 0 || out->takes_any_file || !parts_word.length)
		return ret;
	return parts_parse(parts_text.text, &out->file.parts, diag);
}

/* What the store has for some requests. */
struct findings {
	struct store_binary_list binaries;
	int error;
	struct diag diag; /* describes `error` */
};

/* Asks the store once for as many of the first @acks as it returns. */
static size_t look_up(struct store *store, const struct ack_list *acks, struct findings *out)
{
	struct id ids[REQUESTS_AT_ONCE];
	size_t requests = 0, count = 0;

	for (const struct ack *ack = STAILQ_FIRST(acks); ack && requests < REQUESTS_AT_ONCE;
	     ack = STAILQ_NEXT(ack, in_worker), requests++) {
		struct have_request request;

		if (parse(ack, &request, &out->diag) == 0)
			ids[count++] = id_bare(&request.id);
	}
	out->error = store_list_families(store, ids, count, &out->binaries, &out->diag);
	return requests;
}

/* Returns an enum accepted, or an error. */
static int judge(struct store *store, const struct ack *ack, const struct findings *findings,
		 struct diag *diag)
{
	struct store_binary *binary;
	struct have_request request;
	int ret = parse(ack, &request, diag);

	if (ret < 0)
		return ret;
	if (findings->error)
		return diag_fail(diag, findings->error, "%s", findings->diag.text);
	binary = store_binary_in(&findings->binaries, &request.id);
	if (!binary || !(binary->files[STORE_CODE].bytes + binary->files[STORE_COMPANION].bytes))
		return ACCEPTED_NOT_YET;
	return request.takes_any_file ? ACCEPTED_ALREADY
				      : accepted_compare(store, binary, &request.file, diag);
}

static void answer(struct store *store, struct ack *ack, const struct findings *findings)
{
	struct diag diag;
	int ret = judge(store, ack, findings, &diag);

	if (ret < 0)
		ack_set_error(ack, ret, &diag);
	else
		ack_set(ack, ACK_OK, answers[ret]);
	ack_complete(ack);
}

void have_answer(struct store *store, struct ack_list *acks)
{
	while (!STAILQ_EMPTY(acks)) {
		struct findings findings = { 0 };

		for (size_t left = look_up(store, acks, &findings); left > 0; left--)
			answer(store, ack_list_pop(acks), &findings);
		vec_free(&findings.binaries);
	}
}
