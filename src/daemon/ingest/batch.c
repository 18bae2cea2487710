#include "daemon/ingest/batch.h"

#include <xxhash.h>

#include "base/clock.h"
#include "daemon/metrics.h"
#include "trace/map.h"
#include "trace/parser.h"

struct batch {
	struct ingest_context *context;
	struct parser parser;
	struct labels labels;
	char token[PROTOCOL_TOKEN_SIZE];
	int64_t time; /* -1 for the time of its END */
	uint64_t weight;
	struct trace_digest digest;
	int64_t opened_ms;
	struct throttled_batch throttled;
	size_t expected, compacted;
};

static int parse_binary(struct batch *batch, struct word value, struct diag *diag)
{
	return id_parse(value.text, value.length, &batch->parser.own.id, diag);
}

static int parse_token(struct batch *batch, struct word value, struct diag *diag)
{
	int ret = protocol_check_token(value.text, value.length, sizeof(batch->token) - 1, diag);

	if (ret < 0)
		return ret;
	memcpy(batch->token, value.text, value.length);
	return 0;
}

static int parse_time(struct batch *batch, struct word value, struct diag *diag)
{
	const struct ingest_config *limits = &batch->context->limits;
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

	for (struct word field = word_take(&fields); field.length; field = word_take(&fields)) {
		int ret = parse_field(batch, field, &seen, diag);

		if (ret < 0)
			return ret;
	}
	if (!batch->parser.own.id.text[0])
		return diag_fail(diag, -EINVAL, "BEGIN needs binary=ID");
	return 0;
}

/* Growing a large list step by step would copy it several times. */
static void reserve_expected(struct batch *batch)
{
	size_t records = batch->expected + batch->expected / 16;

	if (records > batch_size(batch) &&
	    throttle_may_reserve(&batch->context->throttle, &batch->throttled,
				 records * sizeof(struct trace)))
		parser_expect(&batch->parser, records - batch_size(batch));
}

static int charge_memory(struct batch *batch, struct diag *diag)
{
	return throttle_charge(&batch->context->throttle, &batch->throttled,
			       sizeof(*batch) + parser_bytes(&batch->parser), diag);
}

static int begin(struct batch *batch, struct word fields, struct diag *diag)
{
	int ret = parse_begin(batch, fields, diag);

	if (ret < 0)
		return diag_wrap(diag, ret, "line 1");
	reserve_expected(batch);
	return charge_memory(batch, diag);
}

int batch_open(struct ingest_context *context, struct word fields, size_t expected,
	       struct batch **out, struct diag *diag)
{
	struct batch *batch = malloc(sizeof(*batch));
	int ret;

	if (!batch)
		return diag_nomem(diag);
	*batch = (struct batch){ .context = context,
				 .parser.lines = 1,
				 .time = -1,
				 .weight = 1,
				 .opened_ms = clock_ms(),
				 .expected = expected };
	metric_add(METRIC_BATCHES_OPEN, 1);
	ret = begin(batch, fields, diag);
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
	parser_clear(&batch->parser);
	if (throttle_release(&batch->context->throttle, &batch->throttled))
		ack_queue_wake(&batch->context->completed);
	metric_add(METRIC_BATCHES_OPEN, -1);
	free(batch);
}

bool batch_may_read(struct batch *batch)
{
	bool had_slot = batch->throttled.slot;

	if (!throttle_may_read(&batch->context->throttle, &batch->throttled, batch->parser.records))
		return false;
	if (batch->throttled.slot && !had_slot)
		reserve_expected(batch);
	return true;
}

size_t batch_read_bytes(const struct batch *batch)
{
	return throttle_read_bytes(&batch->context->throttle, &batch->throttled);
}

size_t batch_size(const struct batch *batch)
{
	const struct trace_list *branches = batch->parser.own.lists[TRACE_BRANCHES];

	return branches ? branches->count : 0;
}

static int check_distinct(const struct batch *batch, size_t traces, struct diag *diag)
{
	uint64_t limit = batch->context->limits.max_batch_traces;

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

	if (clock_ms() - batch->opened_ms > (int64_t)batch->context->limits.batch_timeout_s * 1000)
		return diag_fail(diag, -ETIMEDOUT, "the batch took longer than batch_timeout");
	if (trace_set_compact(&batch->parser.set, &batch->compacted) < 0)
		return diag_nomem(diag);
	ret = check_distinct(batch, batch->compacted, diag);
	return ret < 0 ? ret : charge_memory(batch, diag);
}

int batch_feed(struct batch *batch, const char **text, const char *end, struct diag *diag)
{
	struct parser *parser = &batch->parser;
	size_t before = batch_size(batch);
	int stop = parser_feed(parser, text, end, diag);
	int ret;

	if (stop < 0)
		return diag_wrap(diag, stop, "line %" PRIu64, parser->lines);
	/* The digest takes records while they are in the cache, and before compaction merges their
	 * flags. */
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

	if (parser_finish(&batch->parser) < 0)
		return diag_nomem(diag);
	if (trace_set_size(set) > batch->context->limits.max_batch_traces &&
	    trace_set_normalize(set) < 0)
		return diag_nomem(diag);
	for (size_t i = 0; i < set->count; i++)
		if (finish_group(batch, set->items[i]) < 0)
			return diag_nomem(diag);
	return check_distinct(batch, trace_set_size(set), diag);
}

/* Adds the batch to its shard unless its token is stored. On success the ack is passed on. */
static int add_unless_stored(struct batch *batch, struct ack *ack, struct diag *diag)
{
	struct ingest_shared *shared = batch->context->shared;
	struct store *store = shared->daemon->store;
	struct memtable_input input = { .set = &batch->parser.set,
					.binary = &batch->parser.own.id,
					.labels = &batch->labels,
					.time = batch->time < 0 ? time(NULL) : batch->time };
	uint64_t stored = 0;
	int ret = ack->has_token ? store_token_find(store, &ack->token.key, &stored, diag) : 0;

	if (ret < 0)
		return ret;
	if (ret > 0) {
		inflight_set_repeated(ack, stored);
		inflight_complete(&shared->inflight, ack, &stored);
		return 0;
	}
	ret = ack->records ? store_take_quota(store, input.binary, batch->labels.text, diag) : 0;
	if (ret < 0)
		return ret;
	flusher_add(shared->batches, &input, ack, NULL);
	return 0;
}

int batch_submit(struct batch *batch, struct ack *ack, struct diag *diag)
{
	struct inflight *inflight = &batch->context->shared->inflight;
	int ret = finish(batch, diag);

	if (ret < 0)
		return ret;
	ack->records = batch->parser.records;
	ack->foreign = batch->parser.foreign;
	if (batch->token[0]) {
		ack->has_token = true;
		ack->token.key =
			store_token_key(&batch->parser.own.id, batch->labels.text, batch->token);
		ack->token.digest = trace_digest_value(&batch->digest, batch->weight);
		ret = inflight_add(inflight, ack);
		if (ret <= 0)
			return ret < 0 ? diag_nomem(diag) : 0;
	}
	ret = add_unless_stored(batch, ack, diag);
	if (ret < 0) {
		/* Others may be waiting for this token by now, and must hear of the failure too. */
		ack_set_error(ack, ret, diag);
		inflight_complete(inflight, ack, NULL);
	}
	return 0;
}
