#include "daemon/ingest/session.h"

#include <inttypes.h>

#include "base/log.h"
#include "daemon/files/binaries.h"
#include "daemon/ingest/batch.h"
#include "daemon/ingest/upload.h"
#include "trace/protocol.h"

enum {
	MAX_OWED_REPLIES = 512,
	/* A sender may write many requests before it reads, unless memory is tight. */
	MAX_UNSENT_BYTES = 1 << 20,
	MAX_UNSENT_BYTES_WHEN_TIGHT = 4 << 10,
};

void session_init(struct session *session, struct intake *intake)
{
	*session = (struct session){ .intake = intake };
	stream_init(&session->stream, intake, session);
	STAILQ_INIT(&session->owed);
}

static void count_verdict(const struct ticket *ticket)
{
	static const enum metric of_batch[] = {
		[TICKET_OK] = METRIC_BATCHES_STORED,
		[TICKET_REPEATED] = METRIC_BATCHES_REPEATED,
		[TICKET_ERROR] = METRIC_BATCHES_REFUSED,
		[TICKET_RETRY] = METRIC_BATCHES_DEFERRED,
		[TICKET_IN_DOUBT] = METRIC_BATCHES_DEFERRED,
	};
	bool is_ok = ticket->verdict == TICKET_OK;

	if (ticket->kind == TICKET_BATCH)
		metric_add(of_batch[ticket->verdict], 1);
	if (ticket->kind == TICKET_BATCH && is_ok)
		metric_add(METRIC_RECORDS_FOREIGN, (int64_t)ticket->foreign);
	if (ticket->kind == TICKET_UPLOAD)
		metric_add(is_ok ? METRIC_UPLOADS_STORED : METRIC_UPLOADS_FAILED, 1);
	if (ticket->verdict == TICKET_ERROR && ticket->text)
		log_warn("a sender is answered with ERROR: %s", ticket->text);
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

static void write_reply(struct writer *out, const struct ticket *ticket)
{
	static const char *const words[] = {
		[TICKET_OK] = "OK",
		[TICKET_REPEATED] = PROTOCOL_REPEATED,
		[TICKET_ERROR] = "ERROR",
		[TICKET_RETRY] = "RETRY",
	};

	writer_text(out, words[ticket->verdict]);
	if (ticket->text)
		writer_printf(out, " %s", ticket->text);
	else if (ticket->verdict == TICKET_OK && ticket->kind == TICKET_BATCH)
		writer_printf(out, " stored %" PRIu64 " records", ticket->records);
	else if (ticket->verdict == TICKET_OK && ticket->kind == TICKET_UPLOAD)
		writer_text(out, " stored");
	if (ticket->verdict == TICKET_OK && ticket->foreign)
		writer_printf(out, ", left out %" PRIu64 " of other binaries", ticket->foreign);
	writer_text(out, "\n");
}

static void send_reply(struct session *session, const struct ticket *ticket)
{
	/* Without its text, an OK to HAVE would say nothing. */
	bool is_mute = ticket->kind == TICKET_OTHER && !ticket->text;

	if (session->state == SESSION_OVER)
		return;
	if (ticket->verdict != TICKET_IN_DOUBT && !is_mute) {
		write_reply(&session->replies, ticket);
		if (!session->replies.error)
			return;
	}
	stop_input(session);
	session->state = SESSION_OVER;
}

static struct ticket *pop_owed(struct session *session)
{
	struct ticket *ticket = STAILQ_FIRST(&session->owed);

	STAILQ_REMOVE_HEAD(&session->owed, in_session);
	session->owed_count--;
	return ticket;
}

/* Sends the replies whose turn has come, and after the last one the stream's. */
static void send_replies(struct session *session)
{
	while (session->owed_count && !STAILQ_FIRST(&session->owed)->is_away) {
		struct ticket *ticket = pop_owed(session);

		send_reply(session, ticket);
		ticket_free(ticket);
	}
	if (session->state != SESSION_ENDED || session->owed_count ||
	    stream_is_waiting(&session->stream))
		return;
	if (session->stream.is_used) {
		struct ticket summary = { .kind = TICKET_OTHER };

		stream_sum_up(&session->stream, &summary);
		count_verdict(&summary);
		send_reply(session, &summary);
		free(summary.text);
	}
	session->state = SESSION_OVER;
}

/* The next place in the order of replies. Without the memory for one, the session ends with the
 * replies before it, and the sender will try again. */
static struct ticket *owe_reply(struct session *session, enum ticket_kind kind)
{
	struct ticket *ticket = ticket_new(kind, session, &session->intake->mailbox);

	if (!ticket) {
		stop_input(session);
		return NULL;
	}
	STAILQ_INSERT_TAIL(&session->owed, ticket, in_session);
	session->owed_count++;
	return ticket;
}

static void reply_failure(struct session *session, enum ticket_kind kind, int error,
			  const struct diag *diag)
{
	struct ticket *ticket = owe_reply(session, kind);

	if (!ticket)
		return;
	ticket_judge_error(ticket, error, diag);
	count_verdict(ticket);
}

/* The reply goes out at once, so that a sender need not finish a batch that is lost. */
static void fail_batch(struct session *session, int error, const struct diag *diag)
{
	batch_close(session->batch);
	session->batch = NULL;
	session->last_batch_size = 0;
	session->state = SESSION_SKIPPING;
	reply_failure(session, TICKET_BATCH, error, diag);
}

static void fail_upload(struct session *session, int error, const struct diag *diag)
{
	upload_close(session->upload);
	session->upload = NULL;
	reply_failure(session, TICKET_UPLOAD, error, diag);
}

/* Answers a line that is no record and no request that may come here. */
static void refuse_line(struct session *session, int error, struct diag *diag)
{
	if (session->state == SESSION_BATCH)
		fail_batch(session, batch_blame_next_line(session->batch, error, diag), diag);
	else if (session->state == SESSION_BETWEEN && session->stream.is_used)
		stream_refuse(&session->stream, diag);
	else if (session->state == SESSION_BETWEEN)
		reply_failure(session, TICKET_OTHER, error, diag);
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
	ret = batch_open(session->intake, fields, session->last_batch_size, &session->batch, &diag);
	if (ret < 0)
		fail_batch(session, ret, &diag);
}

static void submit_batch(struct session *session)
{
	struct ticket *ticket = owe_reply(session, TICKET_BATCH);
	struct diag diag;
	int ret;

	if (!ticket)
		return;
	session->last_batch_size = batch_size(session->batch);
	ret = batch_submit(session->batch, ticket, &diag);
	ticket->is_away = ret == 0;
	session->must_hurry |= ret == 0;
	if (ret < 0) {
		ticket_judge_error(ticket, ret, &diag);
		count_verdict(ticket);
	}
	batch_close(session->batch);
	session->batch = NULL;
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
	if (ret == 0 && parts_word.length)
		ret = parts_parse(parts_text.text, &parts, diag);
	return ret < 0 ? ret : binaries_have(store, &id, parts, diag);
}

static void on_have(struct session *session, struct word fields)
{
	struct diag diag;
	int ret = look_up(session->intake->shared->daemon->store, fields, &diag);
	struct ticket *ticket;

	if (ret < 0)
		reply_failure(session, TICKET_OTHER, ret, &diag);
	else if ((ticket = owe_reply(session, TICKET_OTHER)))
		ticket_judge(ticket, TICKET_OK, ret ? "yes" : "no");
}

static void finish_upload(struct session *session)
{
	struct ticket *ticket;

	session->state = SESSION_BETWEEN;
	if (!session->upload || !(ticket = owe_reply(session, TICKET_UPLOAD)))
		return;
	ticket->upload = session->upload;
	ticket->is_away = true;
	session->upload = NULL;
	/* The next request may well be about this binary. */
	session->awaits_upload = true;
	uploader_submit(session->intake->shared->uploader, ticket);
}

static void on_upload(struct session *session, struct word fields)
{
	struct word id = word_take(&fields), size = word_take(&fields);
	struct intake *intake = session->intake;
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
	ret = upload_open(intake->shared->uploader, &intake->limits, id, session->upload_left,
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
	{ "BEGIN", on_begin, true },
	{ "END", on_end, true },
	{ "HAVE", on_have, false },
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

static enum sender_mood mood_of(const struct session *session)
{
	if (session->state == SESSION_BATCH && session_wants_input(session))
		return SENDER_SENDING;
	return session->owed_count ? SENDER_WAITING : SENDER_IDLE;
}

/* Once for all that was read, so that a sender's next BEGIN is known before its last END starts
 * a flush. */
static void tell_flusher(struct session *session)
{
	struct flusher *flusher = session->intake->shared->batches;
	enum sender_mood mood = mood_of(session);

	if (mood != session->mood)
		flusher_note_mood(flusher, session->mood, mood);
	if (session->must_hurry)
		flusher_hurry(flusher);
	session->mood = mood;
	session->must_hurry = false;
}

size_t session_feed(struct session *session, const char *data, size_t length, bool *is_stalled)
{
	const char *at = data, *end = data + length, *feed = memrchr(data, '\n', length);
	const char *lines_end = feed ? feed + 1 : data;

	while (!(*is_stalled = at < end && !session_wants_input(session)) && at < end) {
		if (session->state == SESSION_UPLOAD)
			at = take_upload(session, at, end);
		else if (at < lines_end && !session->in_long_line)
			at = take_lines(session, at, lines_end);
		else if (session->in_long_line || end - at > PARSER_MAX_LINE_BYTES)
			at = skip_long_line(session, at, end);
		else
			break;
		send_replies(session);
	}
	if (session->state >= SESSION_ENDED)
		session_end(session, SESSION_CLOSED, (struct word){ "", 0 });
	tell_flusher(session);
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
	if (session->batch && word_is(word_trim(rest), "END")) {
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
		flusher_hurry(session->intake->shared->streams);
	send_replies(session);
	tell_flusher(session);
}

struct session *session_receive(struct ticket *ticket)
{
	struct session *session = ticket->session;

	count_verdict(ticket);
	ticket->is_away = false;
	if (!session) {
		ticket_free(ticket);
		return NULL;
	}
	if (ticket->kind == TICKET_UPLOAD)
		session->awaits_upload = false;
	if (ticket->kind == TICKET_STREAM)
		stream_receive(&session->stream, ticket);
	send_replies(session);
	tell_flusher(session);
	return session;
}

bool session_wants_input(const struct session *session)
{
	size_t unsent = session->replies.length;

	return session->state < SESSION_ENDED && !session->awaits_upload &&
	       session->owed_count < MAX_OWED_REPLIES && unsent < MAX_UNSENT_BYTES &&
	       (unsent < MAX_UNSENT_BYTES_WHEN_TIGHT || !intake_is_tight(session->intake));
}

bool session_must_wait(struct session *session)
{
	const struct intake *intake = session->intake;

	if (session->state == SESSION_UPLOAD || session->state == SESSION_SKIPPING)
		return false;
	if (session->state == SESSION_BETWEEN && session->stream.is_used)
		return flusher_is_full(intake->shared->streams, &intake->limits);
	return flusher_is_full(intake->shared->batches, &intake->limits) ||
	       (session->batch && !batch_may_grow(session->batch));
}

size_t session_appetite(const struct session *session)
{
	if (!intake_is_crowded(session->intake) ||
	    (session->batch && batch_has_turn(session->batch)))
		return SESSION_MAX_APPETITE;
	return SESSION_MAX_APPETITE / (intake_is_tight(session->intake) ? 16 : 4);
}

void session_free(struct session *session)
{
	if (session->batch)
		metric_add(METRIC_BATCHES_REFUSED, 1);
	stop_input(session);
	while (session->owed_count) {
		struct ticket *ticket = pop_owed(session);

		ticket->session = NULL;
		if (!ticket->is_away)
			ticket_free(ticket);
	}
	tell_flusher(session);
	stream_free(&session->stream);
	writer_free(&session->replies);
}
