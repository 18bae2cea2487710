#include "daemon/ingest/begin.h"

#include "base/text.h"
#include "trace/escape.h"

static int parse_binary(struct begin *begin, struct word value, struct diag *diag)
{
	return id_parse(value.text, value.length, &begin->binary, diag);
}

static int parse_token(struct begin *begin, struct word value, struct diag *diag)
{
	int ret = protocol_check_token(value.text, value.length, sizeof(begin->token) - 1, diag);

	if (ret < 0)
		return ret;
	memcpy(begin->token, value.text, value.length);
	return 0;
}

static int parse_time(struct begin *begin, struct word value, struct diag *diag)
{
	uint64_t seconds;

	if (word_decimal(value, &seconds) < 0)
		return diag_fail(diag, -EINVAL, "time '%.*s' is not Unix seconds",
				 WORD_QUOTE(value));
	begin->time = (int64_t)seconds;
	return 0;
}

static int parse_cpu(struct begin *begin, struct word value, struct diag *diag)
{
	if (word_decimal(value, &begin->cpu_ns) < 0)
		return diag_fail(diag, -EINVAL, "cpu '%.*s' is not a number of nanoseconds",
				 WORD_QUOTE(value));
	return 0;
}

static int parse_expect(struct begin *begin, struct word value, struct diag *diag)
{
	if (word_decimal(value, &begin->expected) < 0)
		return diag_fail(diag, -EINVAL, "expect '%.*s' is not a number of records",
				 WORD_QUOTE(value));
	return 0;
}

static int add_name(struct begin *begin, enum store_name_kind kind, struct word value,
		    struct diag *diag)
{
	struct store_name name = { .kind = kind };

	if (begin->names.count == PROTOCOL_MAX_NAMES)
		return diag_fail(diag, -ERANGE, "BEGIN has more than %d names", PROTOCOL_MAX_NAMES);
	if (!value.length)
		return diag_fail(diag, -EINVAL, "a name is empty");
	unescape(name.text, sizeof(name.text), value.text, value.text + value.length);
	text_sanitize(name.text);
	return vec_push(&begin->names, name) < 0 ? diag_nomem(diag) : 0;
}

static int parse_name(struct begin *begin, struct word value, struct diag *diag)
{
	return add_name(begin, STORE_FILE_NAME, value, diag);
}

static int parse_soname(struct begin *begin, struct word value, struct diag *diag)
{
	return add_name(begin, STORE_SONAME, value, diag);
}

static int parse_program(struct begin *begin, struct word value, struct diag *diag)
{
	return add_name(begin, STORE_PROGRAM, value, diag);
}

static int add_loss(struct begin *begin, const char *reason, struct word value, struct diag *diag)
{
	struct store_loss loss = { 0 };

	if (begin->losses.count > PROTOCOL_MAX_LOSSES)
		return diag_fail(diag, -ERANGE, "BEGIN has more than %d losses",
				 PROTOCOL_MAX_LOSSES);
	if (word_decimal(value, &loss.samples) < 0)
		return diag_fail(diag, -EINVAL, "'%.*s' is not a number of samples",
				 WORD_QUOTE(value));
	/* So that no sum of them overflows in the database. */
	loss.samples = MIN(loss.samples, UINT32_MAX);
	snprintf(loss.reason, sizeof(loss.reason), "%s", reason);
	return vec_push(&begin->losses, loss) < 0 ? diag_nomem(diag) : 0;
}

static int parse_kept(struct begin *begin, struct word value, struct diag *diag)
{
	return add_loss(begin, STORE_KEPT, value, diag);
}

static int parse_lost(struct begin *begin, struct word pair, struct diag *diag)
{
	char reason[STORE_REASON_SIZE] = "";
	size_t length;

	memcpy(reason, pair.text, MIN(pair.length, sizeof(reason) - 1));
	length = strspn(reason, "abcdefghijklmnopqrstuvwxyz_-");
	if (!length || length == pair.length || pair.text[length] != '=')
		return diag_fail(
			diag, -EINVAL,
			"a loss is lost.REASON=SAMPLES, with up to %d of a-z, '_' and '-' in REASON",
			STORE_REASON_SIZE - 1);
	reason[length] = '\0';
	return add_loss(begin, reason, word_after(pair, length + 1), diag);
}

static int parse_weight(struct begin *begin, struct word value, struct diag *diag)
{
	if (word_decimal(value, &begin->weight) < 0 || !begin->weight)
		return diag_fail(diag, -EINVAL, "weight '%.*s' is not a positive integer",
				 WORD_QUOTE(value));
	return 0;
}

static int parse_label(struct begin *begin, struct word pair, struct diag *diag)
{
	return labels_add_escaped(&begin->labels, pair.text, pair.length, diag);
}

static const struct {
	const char *prefix;
	int (*parse)(struct begin *begin, struct word value, struct diag *diag);
	bool may_repeat;
} begin_fields[] = {
	{ "binary=", parse_binary, false },   { "id=", parse_token, false },
	{ "time=", parse_time, false },	      { "weight=", parse_weight, false },
	{ "label.", parse_label, true },      { "cpu=", parse_cpu, false },
	{ "name=", parse_name, true },	      { "soname=", parse_soname, false },
	{ "program=", parse_program, false }, { "kept=", parse_kept, false },
	{ "lost.", parse_lost, true },	      { "expect=", parse_expect, false },
};

static int parse_field(struct begin *begin, struct word field, unsigned *seen, struct diag *diag)
{
	for (size_t i = 0; i < ARRAY_SIZE(begin_fields); i++) {
		if (!word_skip(&field, begin_fields[i].prefix))
			continue;
		if (*seen & 1U << i && !begin_fields[i].may_repeat)
			return diag_fail(diag, -EINVAL, "BEGIN has %s twice",
					 begin_fields[i].prefix);
		*seen |= 1U << i;
		return begin_fields[i].parse(begin, field, diag);
	}
	return diag_fail(diag, -EINVAL, "'%.*s' is no field of BEGIN; see lbrd-protocol(7)",
			 WORD_QUOTE(field));
}

static int check_time(int64_t when, const struct ingest_config *limits, struct diag *diag)
{
	int64_t now = time(NULL);

	if (when > 2 * now + (int64_t)limits->max_future_s)
		return diag_fail(diag, -ERANGE, "line 1: time %" PRId64 " is not in seconds", when);
	/* Either clock may be the wrong one, and time mends it. */
	if (when > now + (int64_t)limits->max_future_s)
		return diag_fail(
			diag, -EAGAIN,
			PROTOCOL_LATER
			": the batch's time is further in the future than max_future allows; check both clocks");
	if (when >= 0 && when < now - (int64_t)limits->max_past_s)
		return diag_fail(diag, -ERANGE,
				 "line 1: time %" PRId64
				 " is further in the past than max_past allows",
				 when);
	return 0;
}

/* Says whose the names and losses are, since fields come in any order. */
static void attach_notes(struct begin *begin)
{
	const char *file_name = "";

	vec_foreach (name, &begin->names) {
		name->binary = begin->binary;
		if (name->kind == STORE_FILE_NAME && !*file_name)
			file_name = name->text;
	}
	vec_foreach (loss, &begin->losses) {
		loss->binary = begin->binary;
		loss->time = begin->time < 0 ? time(NULL) : begin->time;
		snprintf(loss->name, sizeof(loss->name), "%s", file_name);
		memcpy(loss->labels, begin->labels.text, sizeof(loss->labels));
	}
}

int begin_parse(struct word fields, const struct ingest_config *limits, struct begin *out,
		struct diag *diag)
{
	unsigned seen = 0;

	*out = (struct begin){ .time = -1, .weight = 1 };
	for (struct word field = word_take(&fields); field.length; field = word_take(&fields)) {
		int ret = parse_field(out, field, &seen, diag);

		if (ret < 0)
			return diag_wrap(diag, ret, "line 1");
	}
	if (!out->binary.text[0] && !out->losses.count)
		return diag_fail(diag, -EINVAL, "line 1: BEGIN needs binary=ID");
	attach_notes(out);
	return check_time(out->time, limits, diag);
}

void begin_free(struct begin *begin)
{
	vec_free(&begin->names);
	vec_free(&begin->losses);
}
