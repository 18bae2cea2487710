#include "daemon/http/reply.h"

#include "base/json.h"
#include "base/text.h"
#include "daemon/http/server.h"

enum {
	HEADER_VALUE_SIZE = 1024,
	MAX_FRAME_INPUT_BYTES = 512 << 10,
	/* Shrinks fdata 18 times. Level -3 saves an eighth of the time, for 28% more bytes. */
	COMPRESSION_LEVEL = 1,
	/* A piece that takes longer than this is waiting for the client. */
	PROMPT_SEND_MS = 2,
};

static const struct status {
	int code;
	const char *reason;
	int errors[4]; /* the errnos that it stands for */
} statuses[] = {
	{ 200, "OK", { 0 } },
	{ 400, "Bad Request", { EINVAL } },
	{ 403, "Forbidden", { 0 } },
	{ 404, "Not Found", { ENOENT, ENODATA } },
	{ 405, "Method Not Allowed", { 0 } },
	{ 409, "Conflict", { ENOTUNIQ, ENOPKG } },
	{ 413, "Content Too Large", { 0 } },
	{ 422, "Unprocessable Content", { ERANGE, ENOEXEC, ESTALE } },
	{ 503, "Service Unavailable", { EAGAIN, ENOMEM, EMFILE, EBUSY } },
	{ 507, "Insufficient Storage", { ENOSPC, EDQUOT } },
	{ 500, "Internal Server Error", { 0 } },
};

int reply_status_of(int error)
{
	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++)
		for (size_t j = 0; j < ARRAY_SIZE(statuses[i].errors); j++)
			if (statuses[i].errors[j] == -error)
				return statuses[i].code;
	return 500;
}

static const char *reason_of_status(int code)
{
	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++)
		if (statuses[i].code == code)
			return statuses[i].reason;
	return "";
}

static void end_turn(struct reply *reply)
{
	if (reply->turn)
		sem_post(reply->turn);
	reply->turn = NULL;
}

/* Waits until the event loop has let go of the last piece, if it has one. */
static int await_piece(struct reply *reply)
{
	int ret;

	if (!reply->is_sending)
		return 0;
	ret = connection_wait(reply->connection, reply->turn ? PROMPT_SEND_MS : -1);
	if (ret == -EAGAIN) {
		end_turn(reply);
		ret = connection_wait(reply->connection, -1);
	}
	reply->is_sending = false;
	reply->is_broken = ret < 0;
	return ret;
}

/* @data must last until await_piece(). The first piece takes the status line and the headers with
 * it. */
static int start_piece(struct reply *reply, const void *data, size_t length)
{
	int status = reply->status ? reply->status : HTTP_OK;
	const struct reply_piece piece = { status, reason_of_status(status), data,
					   reply->omits_body ? 0 : length };
	int ret = await_piece(reply);

	if (ret < 0)
		return ret;
	if (!reply->has_started) {
		reply_header(reply, "Connection", "close");
		reply_header(reply, "Cache-Control", "no-store");
		reply_header(reply, "X-Content-Type-Options", "nosniff");
		if (reply->lacks_header)
			return -ENOMEM;
	}
	reply->has_started = true;
	reply->is_sending = true;
	connection_send(reply->connection, &piece);
	return 0;
}

static int send_piece(struct reply *reply, const void *data, size_t length)
{
	int ret = start_piece(reply, data, length);

	return ret < 0 ? ret : await_piece(reply);
}

/* Sends the body's buffer, and gives the body the spare one to go on in. */
static int send_buffer(struct reply *reply)
{
	struct writer *body = &reply->body, idle = reply->spare;
	int ret = start_piece(reply, body->data, body->length);

	if (ret < 0)
		return ret;
	reply->spare = (struct writer){ .data = body->data, .capacity = body->capacity };
	body->data = idle.data;
	body->capacity = idle.capacity;
	return 0;
}

static int add_piece(struct reply *reply, const void *data, size_t length)
{
	if (!reply->needs_length || reply->omits_body)
		return send_piece(reply, data, length);
	if (!reply->held)
		reply->held = tmpfile();
	return reply->held && fwrite(data, 1, length, reply->held) == length ? 0 : -errno;
}

static int send_held(struct reply *reply)
{
	int ret = writer_flush(&reply->body);
	char *piece;

	if (ret < 0)
		return ret;
	if (fflush(reply->held) != 0)
		return -errno;
	reply_header(reply, "Content-Length", "%jd", (intmax_t)ftello(reply->held));
	if (fseeko(reply->held, 0, SEEK_SET) < 0)
		return -errno;
	piece = writer_reserve(&reply->frames, MAX_FRAME_INPUT_BYTES);
	if (!piece)
		return -ENOMEM;
	while (ret == 0 && !feof(reply->held)) {
		size_t length = fread(piece, 1, MAX_FRAME_INPUT_BYTES, reply->held);

		ret = ferror(reply->held) ? -EIO : send_piece(reply, piece, length);
	}
	return ret;
}

static void drop_held(struct reply *reply)
{
	if (reply->held)
		fclose(reply->held);
	reply->held = NULL;
}

static int send_frame(struct reply *reply, const char *data, size_t length)
{
	size_t size = ZSTD_compressBound(length);
	char *frame = writer_reserve(&reply->frames, size);

	if (!frame)
		return -ENOMEM;
	size = ZSTD_compressCCtx(reply->compressor, frame, size, data, length, COMPRESSION_LEVEL);
	if (ZSTD_isError(size))
		return -ENOMEM;
	if (reply->keeps_frames)
		writer_commit(&reply->frames, frame + size);
	return add_piece(reply, frame, size);
}

static int drain_body(void *context, const void *data, size_t length)
{
	struct reply *reply = context;

	if (reply->takes_zstd && !reply->compressor) {
		reply->compressor = ZSTD_createCCtx();
		if (!reply->compressor)
			return -ENOMEM;
		reply_header(reply, "Content-Encoding", "zstd");
	}
	if (!reply->compressor && !reply->needs_length && data == reply->body.data)
		return send_buffer(reply);
	if (!reply->compressor || reply->omits_body)
		return add_piece(reply, data, length);
	for (size_t at = 0; at < length; at += MAX_FRAME_INPUT_BYTES) {
		int ret = send_frame(reply, (const char *)data + at,
				     MIN(length - at, MAX_FRAME_INPUT_BYTES));

		if (ret < 0)
			return ret;
	}
	return 0;
}

void reply_header(struct reply *reply, const char *name, const char *format, ...)
{
	char value[HEADER_VALUE_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(value, sizeof(value), format, args);
	va_end(args);
	text_sanitize(value);
	if (evhttp_add_header(reply->headers, name, value) < 0)
		reply->lacks_header = true;
}

struct writer *reply_body(struct reply *reply, const char *media_type)
{
	reply_header(reply, "Content-Type", "%s", media_type);
	reply->body = (struct writer){ .drain = drain_body, .context = reply };
	return &reply->body;
}

int reply_frames(struct reply *reply, const struct writer *frames)
{
	reply_header(reply, "Content-Encoding", "zstd");
	return add_piece(reply, frames->data, frames->length);
}

int reply_json(struct reply *reply, json_t *value, struct diag *diag)
{
	return json_write(value, reply_body(reply, "application/json"), diag);
}

/* The element is written in an array of its own, which indents it, and is then cut out of that. */
int reply_json_element(struct reply *reply, json_t *value, struct writer **out)
{
	const char *before = *out ? "," : "[";
	struct writer text = { 0 };
	struct diag diag;
	int ret = json_write(json_appended(json_array(), value), &text, &diag);

	if (ret < 0 || text.error) {
		ret = -ENOMEM;
		goto out;
	}
	if (!*out)
		*out = reply_body(reply, "application/json");
	writer_text(*out, before);
	writer_bytes(*out, text.data + strlen("["), text.length - strlen("[\n]\n"));
out:
	writer_free(&text);
	return ret;
}

int reply_json_end(struct reply *reply, struct writer *out, struct diag *diag)
{
	if (!out)
		return reply_json(reply, json_array(), diag);
	writer_text(out, "\n]\n");
	return 0;
}

bool reply_is_abandoned(const struct reply *reply)
{
	return connection_is_abandoned(reply->connection);
}

static int send_rest(struct reply *reply)
{
	if (reply->held)
		return send_held(reply);
	if (reply->has_started || reply->body.error)
		return writer_flush(&reply->body) < 0 ? reply->body.error : await_piece(reply);
	reply_header(reply, "Content-Length", "%zu", reply->body.length);
	return send_piece(reply, reply->body.data, reply->body.length);
}

static int send_error(struct reply *reply, int error, const struct diag *cause)
{
	struct diag ignored;
	int ret;

	/* Whoever chose a status also chose the headers that go with it. */
	if (!reply->status) {
		evhttp_clear_headers(reply->headers);
		reply->lacks_header = false;
		reply->status = reply_status_of(error);
	}
	if (error == -EBUSY)
		reply_header(reply, "Retry-After", "1");
	drop_held(reply);
	reply->takes_zstd = false;
	ZSTD_freeCCtx(reply->compressor);
	reply->compressor = NULL;
	writer_free(&reply->body);
	if (reply->write_error)
		ret = reply->write_error(reply->context, cause);
	else
		ret = reply_json(reply, json_pack("{ss}", "error", cause->text), &ignored);
	return ret < 0 ? ret : send_rest(reply);
}

int reply_finish(struct reply *reply, int error, struct diag *diag)
{
	end_turn(reply);
	if (error == 0) {
		errno = -send_rest(reply);
		error = errno ? diag_errno(diag, "cannot send the reply") : 0;
	}
	reply->is_whole = error == 0;
	if (error < 0 && !reply->has_started)
		reply->is_whole = send_error(reply, error, diag) == 0;
	await_piece(reply);
	writer_free(&reply->body);
	writer_free(&reply->spare);
	writer_free(&reply->frames);
	drop_held(reply);
	ZSTD_freeCCtx(reply->compressor);
	return error;
}
