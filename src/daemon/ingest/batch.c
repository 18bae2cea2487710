#include "daemon/ingest/batch.h"

#include <xxhash.h>

#include "base/clock.h"
#include "daemon/ingest/begin.h"
#include "daemon/metrics.h"
#include "trace/map.h"
#include "trace/parser.h"

struct batch {
	struct ingest_context *context;
	struct parser parser;
	struct begin begin;
	struct store_token_query query, bare_query;
	struct trace_digest digest;
	int64_t opened_ms;
	struct throttled_batch throttled;
	size_t expected, compacted;
};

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
			       sizeof(*batch) + parser_bytes(&batch->parser) +
				       vec_bytes(&batch->begin.names) +
				       vec_bytes(&batch->begin.losses),
			       diag);
}

int batch_open(struct ingest_context *context, struct word fields, size_t expected,
	       struct batch **out, struct diag *diag)
{
	struct batch *batch = malloc(sizeof(*batch));
	int ret;

	*out = batch;
	if (!batch)
		return diag_nomem(diag);
	*batch = (struct batch){
		.context = context, .parser.lines = 1, .opened_ms = clock_ms(), .expected = expected
	};
	metric_add(METRIC_BATCHES_OPEN, 1);
	ret = begin_parse(fields, &context->limits, &batch->begin, diag);
	if (ret < 0)
		return ret;
	batch->parser.own.id = batch->begin.binary;
	if (batch->begin.expected)
		batch->expected = MIN(batch->begin.expected,
				      MIN(context->limits.max_batch_traces, UINT32_MAX));
	reserve_expected(batch);
	return charge_memory(batch, diag);
}

void batch_describe(const struct batch *batch, struct ack *ack)
{
	ack->binary = batch->begin.binary;
	ack->labels = strdup(batch->begin.labels.text);
}

void batch_close(struct batch *batch)
{
	if (!batch)
		return;
	parser_clear(&batch->parser);
	begin_free(&batch->begin);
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

/* Follows up what the parser has just done, which it ended with @stop. It had @before branch
 * records. */
static int take_records(struct batch *batch, size_t before, int stop, struct diag *diag)
{
	struct parser *parser = &batch->parser;
	int ret;

	if (stop < 0)
		return diag_wrap(diag, stop, "line %" PRIu64, parser->lines);
	/* The digest takes records while they are in the cache, and before compaction merges their
	 * flags. */
	if (batch->begin.token[0] && batch_size(batch) > before)
		trace_digest_add(&batch->digest, 0,
				 parser->own.lists[TRACE_BRANCHES]->items + before,
				 batch_size(batch) - before);
	ret = check_limits(batch, diag);
	return ret < 0 ? ret : stop;
}

int batch_feed(struct batch *batch, const char **text, const char *end, struct diag *diag)
{
	size_t before = batch_size(batch);

	return take_records(batch, before, parser_feed(&batch->parser, text, end, diag), diag);
}

int batch_feed_segment(struct batch *batch, enum trace_kind kind, const struct segment *segment,
		       struct diag *diag)
{
	size_t before = batch_size(batch);
	int ret = parser_feed_segment(&batch->parser, kind, segment, diag);

	/* Sending it again would not mend it, as it might a segment in the store. */
	return take_records(batch, before, ret < 0 && ret != -ENOMEM ? -EINVAL : ret, diag);
}

int batch_blame_next_line(const struct batch *batch, int error, struct diag *diag)
{
	return diag_wrap(diag, error, "line %" PRIu64, batch->parser.lines + 1);
}

static void multiply(struct trace_list *traces, uint64_t weight)
{
	vec_foreach (trace, traces) {
		trace->count = count_multiply(trace->count, weight);
		trace->mispreds = count_multiply(trace->mispreds, weight);
	}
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
	if (batch->begin.weight != 1)
		multiply(&group->traces, batch->begin.weight);
	if (batch->begin.cpu_ns)
		group->cpu =
			(struct cpu_time){ count_multiply(batch->begin.cpu_ns, batch->begin.weight),
					   trace_list_total(&group->traces) };
	trace_group_classify(group);
	return 0;
}

static int finish(struct batch *batch, struct diag *diag)
{
	struct trace_set *set = &batch->parser.set;

	if (!batch->begin.binary.text[0] && batch->parser.records)
		return diag_fail(diag, -EINVAL, "line 1: BEGIN needs binary=ID");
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

/* Takes the names, the losses and the counts of @set to a shard. */
static void add_to_shard(struct batch *batch, struct trace_set *set, struct ack *ack)
{
	struct begin *begin = &batch->begin;
	struct memtable_input input = { set, &begin->binary, &begin->labels,
					begin->time < 0 ? time(NULL) : begin->time };

	ack->names = begin->names;
	ack->losses = begin->losses;
	begin->names = (struct store_name_list){ 0 };
	begin->losses = (struct store_loss_list){ 0 };
	flusher_add(batch->context->shared->batches, &input, ack, NULL);
}

/* A batch that is sent again may well bring a new name for its binary. */
static void repeat(struct batch *batch, struct ack *ack)
{
	uint64_t stored = batch->query.token.digest;

	inflight_set_repeated(ack, stored);
	inflight_release(&batch->context->shared->inflight, ack, &stored);
	if (ack->status != ACK_REPEATED || !batch->begin.names.count) {
		ack_complete(ack);
		return;
	}
	ack->is_repeat = true;
	ack->records = ack->foreign = 0;
	vec_free(&batch->begin.losses);
	add_to_shard(batch, &(struct trace_set){ 0 }, ack);
}

void batch_admit(struct ack *ack)
{
	struct batch *batch = ack->batch;
	struct ingest_shared *shared = batch->context->shared;
	struct diag diag;

	ack->batch = NULL;
	if (!batch->query.is_stored && batch->bare_query.is_stored &&
	    batch->bare_query.token.digest == ack->token.digest)
		batch->query = batch->bare_query;
	if (ack->status == ACK_OK && ack->records && !batch->query.is_stored)
		ack_set_error(ack,
			      store_take_quota(shared->daemon->store, &batch->begin.binary,
					       batch->begin.labels.text, &diag),
			      &diag);
	/* Others may be waiting for this token by now, and must hear of a failure too. */
	if (ack->status != ACK_OK)
		inflight_complete(&shared->inflight, ack, NULL);
	else if (batch->query.is_stored)
		repeat(batch, ack);
	else
		add_to_shard(batch, &batch->parser.set, ack);
	batch_close(batch);
}

void batch_find_tokens(struct store *store, struct ack_list *acks)
{
	VEC(struct store_token_query *) queries = { 0 };
	struct diag diag;
	struct ack *ack;
	int ret = 0;

	STAILQ_FOREACH (ack, acks, in_worker)
		if (vec_push(&queries, &ack->batch->query) < 0 ||
		    (ack->bare_token.is_optional &&
		     vec_push(&queries, &ack->batch->bare_query) < 0))
			ret = -ENOMEM;
	ret = ret < 0 ? diag_nomem(&diag)
		      : store_find_tokens(store, queries.items, queries.count, &diag);
	vec_free(&queries);
	for (ack = ack_list_pop(acks); ack; ack = ack_list_pop(acks)) {
		ack_set_error(ack, ret, &diag);
		ack_complete(ack);
	}
}

/* A recording of a BOLTed program goes under the bare build-id if it cannot prove its variant, and
 * under the variant once that is named. So a variant's token also looks there, and leaves a mark
 * there. The mark has the inverse digest, so that another variant does not take it for its own. */
static void note_bare_token(struct batch *batch, struct ack *ack)
{
	const struct begin *begin = &batch->begin;
	struct id bare = id_bare(&begin->binary);

	ack->bare_token = (struct store_token){ .key = store_token_key(&bare, begin->labels.text,
								       begin->token),
						.digest = ~ack->token.digest,
						.is_optional = true };
	batch->bare_query.token = ack->bare_token;
}

/* Enters the batch's token among those in flight. Returns as inflight_add() does. */
static int enter_token(struct batch *batch, struct ack *ack, struct diag *diag)
{
	const struct begin *begin = &batch->begin;
	int ret;

	ack->has_token = true;
	ack->token.key = store_token_key(&begin->binary, begin->labels.text, begin->token);
	ack->token.digest = trace_digest_value(&batch->digest, begin->weight);
	batch->query.token.key = ack->token.key;
	if (id_is_variant(&begin->binary))
		note_bare_token(batch, ack);
	ret = inflight_add(&batch->context->shared->inflight, ack);
	return ret < 0 ? diag_nomem(diag) : ret;
}

int batch_submit(struct batch *batch, struct ack *ack, struct diag *diag)
{
	struct ingest_shared *shared = batch->context->shared;
	struct store *store = shared->daemon->store;
	struct store_token_query *queries[] = { &batch->query, &batch->bare_query };
	int ret = finish(batch, diag);

	batch_describe(batch, ack);
	if (ret < 0)
		goto out;
	ack->records = batch->parser.records;
	ack->foreign = batch->parser.foreign;
	ret = batch->begin.token[0] ? enter_token(batch, ack, diag) : 1;
	if (ret <= 0)
		goto out;
	ack->batch = batch;
	if (ack->has_token && store_is_remote(store)) {
		ack_worker_submit(shared->token_finder, ack);
		return BATCH_WAITS;
	}
	if (ack->has_token)
		ack_set_error(
			ack,
			store_find_tokens(store, queries, 1 + ack->bare_token.is_optional, diag),
			diag);
	batch_admit(ack);
	return 0;
out:
	batch_close(batch);
	return ret;
}
