#include "daemon/ingest/stream.h"

#include "daemon/metrics.h"

void stream_init(struct stream *stream, struct ingest_context *context, struct session *session)
{
	*stream = (struct stream){ .context = context, .session = session };
	stream->parser.needs_names = true;
	STAILQ_INIT(&stream->pending);
}

void stream_free(struct stream *stream)
{
	struct ack *ack;

	STAILQ_FOREACH (ack, &stream->pending, in_session)
		ack->session = NULL;
	free(stream->problem);
}

static void note_problem(struct stream *stream, const char *text)
{
	stream->is_used = true;
	if (!stream->problem && text)
		stream->problem = strdup(text);
}

static void count_refusal(struct stream *stream, struct diag *why)
{
	if (!stream->problem)
		diag_prepend(why, "line %" PRIu64, stream->parser.lines);
	note_problem(stream, why->text);
	stream->refused++;
	metric_add(METRIC_STREAM_LINES_REFUSED, 1);
}

void stream_refuse(struct stream *stream, struct diag *why)
{
	stream->parser.lines++;
	count_refusal(stream, why);
}

static void count_loss(struct stream *stream, uint64_t records, const struct diag *why)
{
	note_problem(stream, why->text);
	stream->parser.records -= records;
	stream->lost += records;
	metric_add(METRIC_STREAM_RECORDS_LOST, (int64_t)records);
}

/* Drops the traces of binaries that the store has no room for. */
static void admit(struct stream *stream)
{
	struct parser *parser = &stream->parser;
	struct diag diag;

	for (size_t i = 0; i < parser->set.count; i++) {
		struct trace_group *group = parser->set.items[i];

		if (store_take_quota(stream->context->shared->daemon->store, &group->key.binary, "",
				     &diag) == 0)
			continue;
		/* A record between two binaries is a trace in each. */
		count_loss(stream, MIN(group->traces.count, parser->records), &diag);
		group->traces.count = 0;
	}
}

static int submit(struct stream *stream)
{
	static const struct labels no_labels;
	struct ingest_context *context = stream->context;
	struct memtable_input input = { &stream->parser.set, &stream->parser.own.id, &no_labels,
					time(NULL) };
	struct ack *ack = ack_new(ACK_STREAM, stream->session, &context->completed);

	if (!ack)
		return -ENOMEM;
	ack->records = stream->parser.records;
	if (!flusher_add(context->shared->streams, &input, ack, stream->latest)) {
		ack_free(ack);
		return 0;
	}
	STAILQ_INSERT_TAIL(&stream->pending, ack, in_session);
	stream->latest = ack;
	return 0;
}

void stream_feed(struct stream *stream, const char **text, const char *end)
{
	struct parser *parser = &stream->parser;
	struct diag diag;

	parser->records = parser->foreign = 0;
	while (parser_feed(parser, text, end, &diag) < 0)
		count_refusal(stream, &diag);
	stream->is_used |= parser->records || parser->foreign;
	metric_add(METRIC_RECORDS_FOREIGN, (int64_t)parser->foreign);
	admit(stream);
	if (trace_set_size(&parser->set) && submit(stream) < 0) {
		diag_set(&diag, "out of memory");
		count_loss(stream, parser->records, &diag);
	}
	parser_clear(parser);
}

void stream_receive(struct stream *stream, struct ack *ack)
{
	STAILQ_REMOVE(&stream->pending, ack, ack, in_session);
	if (stream->latest == ack)
		stream->latest = NULL;
	if (ack->status == ACK_OK) {
		stream->stored += ack->records;
	} else {
		stream->lost += ack->records;
		stream->is_doubted |= ack->status == ACK_IN_DOUBT;
		note_problem(stream, ack->text);
	}
	ack_free(ack);
}

void stream_sum_up(const struct stream *stream, struct ack *reply)
{
	/* Sending it all again is right only if none of it counts. */
	enum ack_status status = stream->stored || stream->refused ? ACK_ERROR : ACK_RETRY;
	struct diag text;

	if (!stream->refused && !stream->lost) {
		diag_set(&text, "stored %" PRIu64 " records", stream->stored);
		ack_set(reply, ACK_OK, text.text);
		return;
	}
	diag_set(&text, "%.600s; stored %" PRIu64 " records, refused %" PRIu64 ", lost %" PRIu64,
		 stream->problem ? stream->problem : "out of memory", stream->stored,
		 stream->refused, stream->lost);
	ack_set(reply, stream->is_doubted ? ACK_IN_DOUBT : status, text.text);
}
