#include "daemon/ingest/session.h"

#include "base/clock.h"
#include "base/log.h"
#include "daemon/ingest/batch.h"
#include "daemon/ingest/upload.h"
#include "daemon/metrics.h"

enum {
	/* A sender is not read while this many of its records wait for their tokens' look-up. */
	MAX_WAITING_RECORDS = 32768
};

static_assert((size_t)PROTOCOL_MAX_SEGMENT_BYTES <= PARSER_MAX_LINE_BYTES,
	      "the connection keeps an unfinished segment as it does a line");

void session_init(struct session *session, struct ingest_context *context)
{
	*session = (struct session){ .context = context };
	stream_init(&session->stream, context, session);
	STAILQ_INIT(&session->owed);
}

static void log_event(struct ingest_shared *shared, const struct ack *ack)
{
	static const enum store_outcome outcomes[] = {
		[ACK_OK] = STORE_ARRIVED,	 [ACK_REPEATED] = STORE_REPEATED,
		[ACK_ERROR] = STORE_REFUSED,	 [ACK_RETRY] = STORE_DEFERRED,
		[ACK_IN_DOUBT] = STORE_DEFERRED,
	};
	bool is_ok = ack->status == ACK_OK, is_upload = ack->kind == ACK_UPLOAD;

	if (is_ok && !ack->records && !is_upload)
		return;
	store_log_event(shared->daemon->store,
			is_ok && is_upload ? STORE_UPLOADED : outcomes[ack->status], &ack->binary,
			ack->labels ? ack->labels : "", ack->text && !is_ok ? ack->text : "");
}

static void note_postponement(struct postponement *postponed, const char *why)
{
	log_warn("a sender is told to retry %s", why);
	pthread_mutex_lock(&postponed->lock);
	postponed->time_ms = clock_ms();
	diag_set(&postponed->why, "%s", why);
	pthread_mutex_unlock(&postponed->lock);
}

static void count_status(struct ingest_shared *shared, const struct ack *ack)
{
	static const enum metric of_batch[] = {
		[ACK_OK] = METRIC_BATCHES_STORED,	  [ACK_REPEATED] = METRIC_BATCHES_REPEATED,
		[ACK_ERROR] = METRIC_BATCHES_REFUSED,	  [ACK_RETRY] = METRIC_BATCHES_DEFERRED,
		[ACK_IN_DOUBT] = METRIC_BATCHES_DEFERRED,
	};
	bool is_ok = ack->status == ACK_OK;

	if (ack->kind == ACK_BATCH)
		metric_add(of_batch[ack->status], 1);
	if (ack->kind == ACK_BATCH && is_ok)
		metric_add(METRIC_RECORDS_FOREIGN, (int64_t)ack->foreign);
	if (ack->kind == ACK_UPLOAD)
		metric_add(is_ok ? METRIC_UPLOADS_STORED : METRIC_UPLOADS_FAILED, 1);
	if (ack->status == ACK_ERROR && ack->text)
		log_warn("a sender is answered with ERROR: %s", ack->text);
	if (ack->text && starts_with(ack->text, PROTOCOL_LATER))
		note_postponement(&shared->postponed, ack->text);
	log_event(shared, ack);
}

/* Drops the request that is being read, and takes no more. */
static void stop_input(struct session *session)
{
	batch_close(session->batch);
	session->batch = NULL;
	upload_close(session->upload);
	session->upload = NULL;
	session->state = MAX(session->state, SESSION_ENDED);
}

static void write_reply(struct writer *out, const struct ack *ack)
{
	static const char *const words[] = {
		[ACK_OK] = "OK",
		[ACK_REPEATED] = PROTOCOL_REPEATED,
		[ACK_ERROR] = "ERROR",
		[ACK_RETRY] = "RETRY",
	};

	writer_text(out, words[ack->status]);
	if (ack->text)
		writer_printf(out, " %s", ack->text);
	else if (ack->status == ACK_OK && ack->kind == ACK_BATCH)
		writer_printf(out, " stored %" PRIu64 " records", ack->records);
	else if (ack->status == ACK_OK && ack->kind == ACK_UPLOAD)
		writer_text(out, " stored");
	if (ack->status == ACK_OK && ack->foreign)
		writer_printf(out, ", left out %" PRIu64 " of other binaries", ack->foreign);
	writer_text(out, "\n");
}

static void write_or_close(struct session *session, const struct ack *ack)
{
	/* Without its text, an OK to HAVE would say nothing. */
	bool is_mute = (ack->kind == ACK_OTHER || ack->kind == ACK_HAVE) && !ack->text;

	if (session->state == SESSION_OVER)
		return;
	if (ack->status != ACK_IN_DOUBT && !is_mute) {
		write_reply(&session->replies, ack);
		if (!session->replies.error)
			return;
	}
	stop_input(session);
	session->state = SESSION_OVER;
}

static struct ack *pop_owed(struct session *session)
{
	struct ack *ack = STAILQ_FIRST(&session->owed);

	STAILQ_REMOVE_HEAD(&session->owed, in_session);
	session->owed_count--;
	return ack;
}

/* Writes the replies that are next in order, and after the last one the stream's. */
static void write_ready_replies(struct session *session)
{
	while (session->owed_count && !STAILQ_FIRST(&session->owed)->is_pending) {
		struct ack *ack = pop_owed(session);

		write_or_close(session, ack);
		ack_free(ack);
	}
	if (session->state != SESSION_ENDED || session->owed_count ||
	    stream_is_waiting(&session->stream))
		return;
	if (session->stream.is_used) {
		struct ack summary = { .kind = ACK_OTHER };

		stream_sum_up(&session->stream, &summary);
		count_status(session->context->shared, &summary);
		write_or_close(session, &summary);
		free(summary.text);
	}
	session->state = SESSION_OVER;
}

/* Takes the next place in the order of replies. Without the memory for one, the session ends with
 * the replies before it, and the sender will try again. */
static struct ack *owe_reply(struct session *session, enum ack_kind kind)
{
	struct ack *ack = ack_new(kind, session, &session->context->completed);

	if (!ack) {
		stop_input(session);
		return NULL;
	}
	STAILQ_INSERT_TAIL(&session->owed, ack, in_session);
	session->owed_count++;
	return ack;
}

static void reply_failure(struct session *session, enum ack_kind kind, int error,
			  const struct diag *diag)
{
	struct ack *ack = owe_reply(session, kind);

	if (!ack)
		return;
	if (session->batch)
		batch_describe(session->batch, ack);
	ack_set_error(ack, error, diag);
	count_status(session->context->shared, ack);
}

/* The reply goes out at once, so that a sender need not finish a batch that is lost. */
static void fail_batch(struct session *session, int error, const struct diag *diag)
{
	session->last_batch_size = 0;
	session->state = SESSION_SKIPPING;
	reply_failure(session, ACK_BATCH, error, diag);
	batch_close(session->batch);
	session->batch = NULL;
}

static void fail_upload(struct session *session, int error, const struct diag *diag)
{
	upload_close(session->upload);
	session->upload = NULL;
	reply_failure(session, ACK_UPLOAD, error, diag);
}

/* Answers a line that is no record and no request that may come here. */
static void refuse_line(struct session *session, int error, struct diag *diag)
{
	if (session->state == SESSION_BATCH)
		fail_batch(session, batch_blame_next_line(session->batch, error, diag), diag);
	else if (session->state == SESSION_BETWEEN && session->stream.is_used)
		stream_refuse(&session->stream, diag);
	else if (session->state == SESSION_BETWEEN)
		reply_failure(session, ACK_OTHER, error, diag);
}

static void on_begin(struct session *session, struct word fields)
{
	struct diag diag;
	int ret;

	if (session->state == SESSION_BATCH)
		refuse_line(session, diag_fail(&diag, -EINVAL, "BEGIN comes before END"), &diag);
	if (session->state >= SESSION_ENDED)
		return;
	session->state = SESSION_BATCH;
	ret = batch_open(session->context, fields, session->last_batch_size, &session->batch,
			 &diag);
	if (ret < 0)
		fail_batch(session, ret, &diag);
}

static void submit_batch(struct session *session)
{
	struct ack *ack = owe_reply(session, ACK_BATCH);
	struct diag diag;
	int ret;

	if (!ack)
		return;
	session->last_batch_size = batch_size(session->batch);
	ret = batch_submit(session->batch, ack, &diag);
	session->batch = NULL;
	if (ret == BATCH_WAITS)
		session->waiting_records += ack->records;
	ack->is_pending = ret >= 0;
	session->needs_flush |= ret == 0;
	if (ret < 0) {
		ack_set_error(ack, ret, &diag);
		count_status(session->context->shared, ack);
	}
}

static void on_end(struct session *session, struct word rest)
{
	struct diag diag;

	if (session->state == SESSION_BETWEEN)
		refuse_line(session, diag_fail(&diag, -EINVAL, "END comes without BEGIN"), &diag);
	else if (word_take(&rest).length)
		refuse_line(session, diag_fail(&diag, -EINVAL, "END takes no fields"), &diag);
	else if (session->state == SESSION_BATCH)
		submit_batch(session);
	if (session->state < SESSION_ENDED)
		session->state = SESSION_BETWEEN;
}

static void on_segment(struct session *session, struct word fields)
{
	struct word kind = word_take(&fields), size = word_take(&fields);
	struct diag diag;
	uint64_t bytes;

	if (word_decimal(size, &bytes) < 0 || !bytes || bytes > PROTOCOL_MAX_SEGMENT_BYTES ||
	    word_take(&fields).length) {
		diag_set(&diag, "the request is SEGMENT KIND SIZE, with a SIZE from 1 to %d",
			 PROTOCOL_MAX_SEGMENT_BYTES);
		refuse_line(session, -EINVAL, &diag);
		/* There is no telling where the next request starts. */
		stop_input(session);
		return;
	}
	session->segment_bytes = bytes;
	session->segment_kind = TRACE_BRANCHES;
	while (session->segment_kind < TRACE_OUTCOMES &&
	       !word_is(kind, trace_kind_name(session->segment_kind)))
		session->segment_kind++;
	if (session->state == SESSION_BETWEEN)
		diag_set(&diag, "SEGMENT comes without BEGIN");
	else if (!word_is(kind, trace_kind_name(session->segment_kind)))
		diag_set(&diag, "a segment holds branches, samples, memory or outcomes");
	else
		return;
	refuse_line(session, -EINVAL, &diag);
}

static void on_have(struct session *session, struct word fields)
{
	struct ack *ack = owe_reply(session, ACK_HAVE);

	if (!ack)
		return;
	ack->text = strndup(fields.text, fields.length);
	ack->is_pending = true;
	session->awaits_file = true;
	ack_worker_submit(session->context->shared->file_finder, ack);
}

static void finish_upload(struct session *session)
{
	struct ack *ack;

	session->state = SESSION_BETWEEN;
	ack = session->upload ? owe_reply(session, ACK_UPLOAD) : NULL;
	if (!ack)
		return;
	ack->upload = session->upload;
	ack->is_pending = true;
	session->upload = NULL;
	/* The next request may well be about this binary. */
	session->awaits_file = true;
	uploader_submit(session->context->shared->uploader, ack);
}

static void on_upload(struct session *session, struct word fields)
{
	struct word id = word_take(&fields), size = word_take(&fields);
	struct ingest_context *context = session->context;
	struct diag diag;
	int ret;

	if (word_decimal(size, &session->upload_left) < 0) {
		diag_set(&diag, "the request is UPLOAD ID SIZE NAME");
		fail_upload(session, -EINVAL, &diag);
		/* There is no telling where the next request starts. */
		stop_input(session);
		return;
	}
	session->state = SESSION_UPLOAD;
	ret = upload_open(context->shared->uploader, &context->limits, id, session->upload_left,
			  word_trim(fields), &session->upload, &diag);
	if (ret < 0)
		fail_upload(session, ret, &diag);
	if (session->state == SESSION_UPLOAD && !session->upload_left)
		finish_upload(session);
}

static const struct request {
	const char *word;
	void (*handle)(struct session *session, struct word fields);
	bool frames_batches; /* it is heeded inside a batch too */
} requests[] = {
	{ "BEGIN", on_begin, true },	 { "END", on_end, true },
	{ "SEGMENT", on_segment, true }, { "HAVE", on_have, false },
	{ "UPLOAD", on_upload, false },
};

static void take_request(struct session *session, struct word line)
{
	size_t length = line.length;
	struct word word = word_take(&line);
	struct diag diag;

	if (length > PARSER_MAX_LINE_BYTES) {
		refuse_line(session, parser_refuse_long(&diag), &diag);
		return;
	}
	for (const struct request *at = requests; at < requests + ARRAY_SIZE(requests); at++) {
		if (word_is(word, at->word) &&
		    (at->frames_batches || session->state == SESSION_BETWEEN)) {
			at->handle(session, line);
			return;
		}
	}
	if (session->state != SESSION_SKIPPING)
		refuse_line(session, parser_refuse_word(word, &diag), &diag);
}

/* Takes records and then one other line, from whole lines. */
static const char *take_lines(struct session *session, const char *at, const char *end)
{
	struct diag diag;

	if (session->state == SESSION_BETWEEN) {
		stream_feed(&session->stream, &at, end);
	} else if (session->state == SESSION_BATCH) {
		int ret = batch_feed(session->batch, &at, end, &diag);

		if (ret < 0) {
			fail_batch(session, ret, &diag);
			return at;
		}
	}
	if (at < end)
		take_request(session, line_take(&at, end));
	return at;
}

/* All of it has come. One that was refused is only stepped over. */
static const char *take_segment(struct session *session, const char *at)
{
	struct segment segment = { at, session->segment_bytes };
	struct diag diag;
	int ret = 0;

	session->segment_bytes = 0;
	if (session->batch)
		ret = batch_feed_segment(session->batch, session->segment_kind, &segment, &diag);
	if (ret < 0)
		fail_batch(session, ret, &diag);
	return at + segment.length;
}

static const char *take_upload(struct session *session, const char *at, const char *end)
{
	size_t length = MIN((size_t)(end - at), session->upload_left);
	struct diag diag;
	int ret = session->upload ? upload_write(session->upload, at, length, &diag) : 0;

	session->upload_left -= length;
	if (ret < 0)
		fail_upload(session, ret, &diag);
	if (session->state == SESSION_UPLOAD && !session->upload_left)
		finish_upload(session);
	return at + length;
}

static const char *skip_long_line(struct session *session, const char *at, const char *end)
{
	const char *feed = memchr(at, '\n', (size_t)(end - at));
	struct diag diag;

	if (!session->in_long_line)
		refuse_line(session, parser_refuse_long(&diag), &diag);
	session->in_long_line = !feed;
	return feed ? feed + 1 : end;
}

static enum sender_state sender_state_of(const struct session *session)
{
	if (session->state == SESSION_BATCH && session_wants_input(session))
		return SENDER_SENDING;
	return session->owed_count ? SENDER_WAITING : SENDER_IDLE;
}

/* This is called once for all that was read, so that a sender's next BEGIN is known before its last
 * END starts a flush. */
static void notify_flush_timer(struct session *session)
{
	struct flush_timer *timer = flusher_timer(session->context->shared->batches);
	enum sender_state state = sender_state_of(session);

	if (state != session->sender_state)
		flush_timer_note_sender(timer, session->sender_state, state);
	if (session->needs_flush)
		flush_timer_request(timer);
	session->sender_state = state;
	session->needs_flush = false;
}

size_t session_feed(struct session *session, const char *data, size_t length, bool *is_stalled)
{
	const char *at = data, *end = data + length, *feed = memrchr(data, '\n', length);
	const char *lines_end = feed ? feed + 1 : data;

	while (at < end && session_wants_input(session) &&
	       session->segment_bytes <= (size_t)(end - at)) {
		if (session->state == SESSION_UPLOAD)
			at = take_upload(session, at, end);
		else if (session->segment_bytes)
			at = take_segment(session, at);
		else if (at < lines_end && !session->in_long_line)
			at = take_lines(session, at, lines_end);
		else if (session->in_long_line || end - at > PARSER_MAX_LINE_BYTES)
			at = skip_long_line(session, at, end);
		else
			break;
		write_ready_replies(session);
	}
	*is_stalled = at < end && !session_wants_input(session);
	if (session->state >= SESSION_ENDED)
		session_end(session, SESSION_CLOSED, (struct word){ "", 0 });
	notify_flush_timer(session);
	return (size_t)(at - data);
}

void session_end(struct session *session, enum session_end why, struct word rest)
{
	static const struct {
		int error;
		const char *cause;
	} ends[] = {
		[SESSION_CLOSED] = { -EINVAL, "the sender closed the connection" },
		[SESSION_IDLE] = { -ETIMEDOUT, "nothing came within idle_timeout" },
		[SESSION_STOPPING] = { -EAGAIN, "lbrd is stopping" },
	};
	struct diag diag;

	/* Any other line may have been cut short, but this one is whole without its line feed. */
	if (session->batch && !session->segment_bytes && word_is(word_trim(rest), "END")) {
		submit_batch(session);
		rest.length = 0;
	}
	diag_set(&diag, "cut off: %s", ends[why].cause);
	if (session->upload)
		fail_upload(session, ends[why].error, &diag);
	else if (session->batch || word_trim(rest).length)
		refuse_line(session, ends[why].error, &diag);
	stop_input(session);
	if (stream_is_waiting(&session->stream))
		flush_timer_request(flusher_timer(session->context->shared->streams));
	write_ready_replies(session);
	notify_flush_timer(session);
}

struct session *session_receive(struct ingest_context *context, struct ack *ack)
{
	struct session *session = ack->session;

	if (ack->batch) {
		if (session)
			session->waiting_records -= ack->records;
		batch_admit(ack);
		flush_timer_request(flusher_timer(context->shared->batches));
		return session;
	}
	count_status(context->shared, ack);
	ack->is_pending = false;
	if (!session) {
		ack_free(ack);
		return NULL;
	}
	if (ack->kind == ACK_UPLOAD || ack->kind == ACK_HAVE)
		session->awaits_file = false;
	if (ack->kind == ACK_STREAM)
		stream_receive(&session->stream, ack);
	write_ready_replies(session);
	notify_flush_timer(session);
	return session;
}

bool session_wants_input(const struct session *session)
{
	return session->state < SESSION_ENDED && !session->awaits_file &&
	       session->waiting_records < MAX_WAITING_RECORDS &&
	       throttle_may_request(&session->context->throttle, session->owed_count,
				    session->replies.length);
}

bool session_must_wait(struct session *session)
{
	const struct ingest_context *context = session->context;

	if (session->state == SESSION_UPLOAD || session->state == SESSION_SKIPPING)
		return false;
	if (session->state == SESSION_BETWEEN && session->stream.is_used)
		return flusher_is_full(context->shared->streams, &context->limits);
	return flusher_is_full(context->shared->batches, &context->limits) ||
	       (session->batch && !batch_may_read(session->batch));
}

size_t session_read_bytes(const struct session *session)
{
	if (session->batch)
		return batch_read_bytes(session->batch);
	return throttle_read_bytes(&session->context->throttle, NULL);
}

void session_free(struct session *session)
{
	if (session->batch)
		metric_add(METRIC_BATCHES_REFUSED, 1);
	stop_input(session);
	while (session->owed_count) {
		struct ack *ack = pop_owed(session);

		ack->session = NULL;
		if (!ack->is_pending)
			ack_free(ack);
	}
	notify_flush_timer(session);
	stream_free(&session->stream);
	writer_free(&session->replies);
}
