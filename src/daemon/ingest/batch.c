#include "daemon/ingest/batch.h"

#include <inttypes.h>
#include <xxhash.h>

#include "base/clock.h"
#include "trace/map.h"
#include "trace/parser.h"
#include "trace/protocol.h"

enum {
	SMALL_BATCH_BYTES = 256 << 10,
	/* A batch needs no turn for this many, and shows by as many that it has not stalled. */
	FREE_RECORDS = 1400,
};

struct batch {
	struct intake *intake;
	struct parser parser;
	struct labels labels;
	char token[PROTOCOL_TOKEN_SIZE];
	int64_t time; /* -1 for the time of its END */
	uint64_t weight;
	struct trace_digest digest;
	int64_t opened_ms;
	struct turn *turn; /* the one that it has had, or NULL */
	size_t expected, compacted, held_bytes;
};

static int parse_binary(struct batch *batch, struct word value, struct diag *diag)
{
	return id_parse(value.text, value.length, &batch->parser.own.id, diag);
}

static int parse_token(struct batch *batch, struct word value, struct diag *diag)
{
	int ret = protocol_check_token(value.text, value.length, sizeof(batch->token) - 1, diag);

	if (ret == 0)
		memcpy(batch->token, value.text, value.length);
	return ret;
}

static int parse_time(struct batch *batch, struct word value, struct diag *diag)
{
	const struct ingest_config *limits = &batch->intake->limits;
	int64_t now = time(NULL);
	uint64_t seconds;

	if (word_decimal(value, &seconds) < 0)
		return diag_fail(diag, -EINVAL, "time '%.*s' is not Unix seconds",
				 WORD_QUOTE(value));
	batch->time = (int64_t)seconds;
	if (batch->time > now + (int64_t)limits->max_future_s)
		return diag_fail(diag, -ERANGE,
				 "time %" PRIu64 " is further in the future than max_future allows",
				 seconds);
	if (batch->time < now - (int64_t)limits->max_past_s)
		return diag_fail(diag, -ERANGE,
				 "time %" PRIu64 " is further in the past than max_past allows",
				 seconds);
	return 0;
}

static int parse_weight(struct batch *batch, struct word value, struct diag *diag)
{
	if (word_decimal(value, &batch->weight) < 0 || !batch->weight)
		return diag_fail(diag, -EINVAL, "weight '%.*s' is not a positive integer",
				 WORD_QUOTE(value));
	return 0;
}

static int parse_label(struct batch *batch, struct word pair, struct diag *diag)
{
	return labels_add_escaped(&batch->labels, pair.text, pair.length, diag);
}

static const struct {
	const char *prefix;
	int (*parse)(struct batch *batch, struct word value, struct diag *diag);
	bool may_repeat;
} begin_fields[] = {
	{ "binary=", parse_binary, false }, { "id=", parse_token, false },
	{ "time=", parse_time, false },	    { "weight=", parse_weight, false },
	{ "label.", parse_label, true },
};

static int parse_field(struct batch *batch, struct word field, unsigned *seen, struct diag *diag)
{
	for (size_t i = 0; i < ARRAY_SIZE(begin_fields); i++) {
		if (!word_skip(&field, begin_fields[i].prefix))
			continue;
		if (*seen & 1U << i && !begin_fields[i].may_repeat)
			return diag_fail(diag, -EINVAL, "BEGIN has %s twice",
					 begin_fields[i].prefix);
		*seen |= 1U << i;
		return begin_fields[i].parse(batch, field, diag);
	}
	return diag_fail(
		diag, -EINVAL,
		"'%.*s' is none of binary=, id=, time=, weight= and label.KEY=", WORD_QUOTE(field));
}

static int parse_begin(struct batch *batch, struct word fields, struct diag *diag)
{
	unsigned seen = 0;
	int ret = 0;

	for (struct word field; ret == 0 && (field = word_take(&fields)).length;)
		ret = parse_field(batch, field, &seen, diag);
	if (ret == 0 && !batch->parser.own.id.text[0])
		ret = diag_fail(diag, -EINVAL, "BEGIN needs binary=ID");
	return ret < 0 ? diag_wrap(diag, ret, "line 1") : 0;
}

/* Growing a large list step by step would copy it several times. The guess is taken only if that
 * keeps memory under @limit, and the batch does as well without it. */
static void take_guess(struct batch *batch, size_t limit)
{
	size_t more = batch->expected + batch->expected / 16;

	if (more > batch_size(batch) &&
	    batch->intake->shared->held_bytes + more * sizeof(struct trace) < limit)
		parser_expect(&batch->parser, more - batch_size(batch));
}

static int account(struct batch *batch, struct diag *diag)
{
	struct intake *intake = batch->intake;
	size_t before = batch->held_bytes, bytes = sizeof(*batch) + parser_bytes(&batch->parser);
	size_t total = intake_hold(intake, &batch->held_bytes, bytes);
	size_t limit = bytes > SMALL_BATCH_BYTES ? intake_large_share(intake)
						 : intake->limits.batch_memory_bytes;

	if (bytes > limit)
		return diag_fail(diag, -ERANGE, "the batch alone is over batch_memory; split it");
	if (bytes > before && total > limit)
		return diag_fail(diag, -EAGAIN, "open batches have used up batch_memory");
	return 0;
}

int batch_open(struct intake *intake, struct word fields, size_t expected, struct batch **out,
	       struct diag *diag)
{
	struct batch *batch = malloc(sizeof(*batch));
	int ret;

	if (!batch)
		return diag_nomem(diag);
	*batch = (struct batch){ .intake = intake,
				 .parser.lines = 1,
				 .time = -1,
				 .weight = 1,
				 .opened_ms = clock_ms() };
	metric_add(METRIC_BATCHES_OPEN, 1);
	ret = parse_begin(batch, fields, diag);
	batch->expected = expected;
	if (ret == 0)
		take_guess(batch, intake->limits.batch_memory_bytes / 4);
	if (ret == 0)
		ret = account(batch, diag);
	if (ret < 0) {
		batch_close(batch);
		return ret;
	}
	*out = batch;
	return 0;
}

void batch_close(struct batch *batch)
{
	if (!batch)
		return;
	if (batch->turn && batch->turn->batch == batch) {
		*batch->turn = (struct turn){ 0 };
		mailbox_wake(&batch->intake->mailbox);
	}
	parser_clear(&batch->parser);
	intake_hold(batch->intake, &batch->held_bytes, 0);
	metric_add(METRIC_BATCHES_OPEN, -1);
	free(batch);
}

bool batch_has_turn(const struct batch *batch)
{
	return batch->turn;
}

static void put_off_end(struct turn *turn, const struct batch *batch)
{
	turn->records = batch->parser.records;
	turn->end_ms = MIN(clock_ms() + INTAKE_TURN_MS, turn->start_ms + INTAKE_LONGEST_TURN_MS);
}

static bool take_turn(struct batch *batch)
{
	struct intake *intake = batch->intake;
	int64_t now_ms = clock_ms();

	for (struct turn *turn = intake->turns; turn < intake->turns + INTAKE_TURNS; turn++) {
		if (turn->end_ms > now_ms)
			continue;
		*turn = (struct turn){ .batch = batch, .start_ms = now_ms };
		batch->turn = turn;
		put_off_end(turn, batch);
		take_guess(batch, intake->limits.batch_memory_bytes / 2);
		return true;
	}
	return false;
}

bool batch_may_grow(struct batch *batch)
{
	struct turn *turn = batch->turn;

	if (turn && turn->batch == batch && batch->parser.records - turn->records >= FREE_RECORDS)
		put_off_end(turn, batch);
	return turn || batch->parser.records < FREE_RECORDS || !intake_is_crowded(batch->intake) ||
	       take_turn(batch);
}

size_t batch_size(const struct batch *batch)
{
	const struct trace_list *branches = batch->parser.own.lists[TRACE_BRANCHES];

	return branches ? branches->count : 0;
}

static int check_distinct(const struct batch *batch, size_t traces, struct diag *diag)
{
	uint64_t limit = batch->intake->limits.max_batch_traces;

	if (traces <= limit)
		return 0;
	return diag_fail(diag, -ERANGE,
			 "the batch has more than %" PRIu64
			 " distinct traces (max_batch_traces); split it",
			 limit);
}

static int check_limits(struct batch *batch, struct diag *diag)
{
	int ret;

	if (clock_ms() - batch->opened_ms > (int64_t)batch->intake->limits.batch_timeout_s * 1000)
		return diag_fail(diag, -ETIMEDOUT, "the batch took longer than batch_timeout");
	if (trace_set_compact(&batch->parser.set, &batch->compacted) < 0)
		return diag_nomem(diag);
	ret = check_distinct(batch, batch->compacted, diag);
	return ret < 0 ? ret : account(batch, diag);
}

int batch_feed(struct batch *batch, const char **text, const char *end, struct diag *diag)
{
	struct parser *parser = &batch->parser;
	size_t before = batch_size(batch);
	int stop = parser_feed(parser, text, end, diag), ret;

	if (stop < 0)
		return diag_wrap(diag, stop, "line %" PRIu64, parser->lines);
	/* Now, while they are in the cache and before compaction can blur their flags. */
	if (batch->token[0] && batch_size(batch) > before)
		trace_digest_add(&batch->digest, 0,
				 parser->own.lists[TRACE_BRANCHES]->items + before,
				 batch_size(batch) - before);
	ret = check_limits(batch, diag);
	return ret < 0 ? ret : stop;
}

int batch_blame_next_line(const struct batch *batch, int error, struct diag *diag)
{
	return diag_wrap(diag, error, "line %" PRIu64, batch->parser.lines + 1);
}

/* Samples join the digest only at the end, when their event is known. */
static int finish_group(struct batch *batch, struct trace_group *group)
{
	const struct trace_key *key = &group->key;

	if (key->kind != TRACE_BRANCHES) {
		if (trace_list_normalize(&group->traces) < 0)
			return -ENOMEM;
		if (group->traces.count)
			trace_digest_add(&batch->digest,
					 XXH3_64bits(key->event, strlen(key->event)) + key->kind,
					 group->traces.items, group->traces.count);
	}
	if (batch->weight == 1)
		return 0;
	vec_foreach (trace, &group->traces) {
		trace->count = count_multiply(trace->count, batch->weight);
		trace->mispreds = count_multiply(trace->mispreds, batch->weight);
	}
	return 0;
}

static int finish(struct batch *batch, struct diag *diag)
{
	struct trace_set *set = &batch->parser.set;
	int ret = parser_finish(&batch->parser);

	if (ret == 0 && trace_set_size(set) > batch->intake->limits.max_batch_traces)
		ret = trace_set_normalize(set);
	for (size_t i = 0; ret == 0 && i < set->count; i++)
		ret = finish_group(batch, set->items[i]);
	return ret < 0 ? diag_nomem(diag) : check_distinct(batch, trace_set_size(set), diag);
}

static int add_to_shard(struct batch *batch, struct ticket *ticket, struct diag *diag)
{
	struct intake_shared *shared = batch->intake->shared;
	struct delivery delivery = { .set = &batch->parser.set,
				     .binary = &batch->parser.own.id,
				     .labels = &batch->labels,
				     .time = batch->time < 0 ? time(NULL) : batch->time };
	int ret = 0;

	if (ticket->records)
		ret = store_admit(shared->daemon->store, &batch->parser.own.id, batch->labels.text,
				  diag);
	if (ret == 0)
		flusher_add(shared->batches, &delivery, ticket, NULL);
	return ret;
}

/* The ticket has its token, if there is one, and from here on is posted whatever happens. */
static void submit_claimed(struct batch *batch, struct ticket *ticket, struct diag *diag)
{
	struct intake_shared *shared = batch->intake->shared;
	uint64_t stored;
	int ret = 0;

	if (ticket->has_token)
		ret = store_token_find(shared->daemon->store, &ticket->token.key, &stored, diag);
	if (ret > 0) {
		claims_judge_repeat(ticket, stored);
		claims_settle(&shared->claims, ticket, &stored);
	} else if (ret < 0 || (ret = add_to_shard(batch, ticket, diag)) < 0) {
		ticket_judge_error(ticket, ret, diag);
		claims_settle(&shared->claims, ticket, NULL);
	}
}

int batch_submit(struct batch *batch, struct ticket *ticket, struct diag *diag)
{
	int ret = finish(batch, diag);

	if (ret < 0)
		return ret;
	ticket->records = batch->parser.records;
	ticket->foreign = batch->parser.foreign;
	if (batch->token[0]) {
		ticket->has_token = true;
		ticket->token.key =
			store_token_key(&batch->parser.own.id, batch->labels.text, batch->token);
		ticket->token.digest = trace_digest_value(&batch->digest, batch->weight);
		ret = claims_take(&batch->intake->shared->claims, ticket);
		if (ret <= 0)
			return ret < 0 ? diag_nomem(diag) : 0;
	}
	submit_claimed(batch, ticket, diag);
	return 0;
}
