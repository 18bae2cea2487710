#include "daemon/http/reply.h"

#include <event2/util.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/json.h"
#include "base/text.h"

enum {
	HEADER_VALUE_SIZE = 1024,
	MAX_FRAME_INPUT_BYTES = 512 << 10,
	/* Shrinks fdata 18 times. Level -3 saves an eighth of the time, for 28% more bytes. */
	COMPRESSION_LEVEL = 1,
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
	{ 417, "Expectation Failed", { 0 } },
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

static int await_room(struct reply *reply)
{
	struct pollfd socket = { .fd = reply->fd, .events = POLLOUT };
	int ready;

	end_turn(reply);
	ready = (int)TEMP_FAILURE_RETRY(poll(&socket, 1, reply->timeout_ms));
	return ready > 0 ? 0 : -ETIMEDOUT;
}

static int send_pieces(struct reply *reply, struct iovec *pieces, size_t count)
{
	struct msghdr message = { .msg_iov = pieces, .msg_iovlen = count };
	int ret = 0;

	while (ret == 0 && message.msg_iovlen) {
		ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(reply->fd, &message, MSG_NOSIGNAL));

		if (sent < 0) {
			ret = errno == EAGAIN ? await_room(reply) : -EPIPE;
			continue;
		}
		for (; message.msg_iovlen && (size_t)sent >= pieces->iov_len; message.msg_iovlen--)
			sent -= (ssize_t)pieces++->iov_len;
		if (message.msg_iovlen)
			*pieces = (struct iovec){ (char *)pieces->iov_base + sent,
						  pieces->iov_len - (size_t)sent };
		message.msg_iov = pieces;
	}
	reply->is_broken = ret < 0;
	return ret;
}

static struct iovec piece(const void *data, size_t length)
{
	return (struct iovec){ (void *)data, length };
}

/* Sends the status line, the headers with @framing after them, and the first of the body. */
static int send_head(struct reply *reply, const char *framing, const void *data, size_t length)
{
	int status = reply->status ? reply->status : 200;
	char start[256], date[32];
	struct iovec pieces[4];

	if (reply->headers.error)
		return reply->headers.error;
	evutil_date_rfc1123(date, sizeof(date), NULL);
	snprintf(start, sizeof(start),
		 "HTTP/1.1 %d %s\r\nDate: %s\r\nConnection: close\r\nCache-Control: no-store\r\n"
		 "X-Content-Type-Options: nosniff\r\n",
		 status, reason_of_status(status), date);
	pieces[0] = piece(start, strlen(start));
	pieces[1] = piece(reply->headers.data, reply->headers.length);
	pieces[2] = piece(framing, strlen(framing));
	pieces[3] = piece(data, reply->omits_body ? 0 : length);
	reply->has_started = true;
	return send_pieces(reply, pieces, ARRAY_SIZE(pieces));
}

/* A @length of 0 ends the body. */
static int send_chunk(struct reply *reply, const void *data, size_t length)
{
	char size[PUT_NUMBER_MAX + 3];
	struct iovec pieces[] = { piece(size,
					(size_t)(stpcpy(put_hex(size, length), "\r\n") - size)),
				  piece(data, length), piece("\r\n", 2) };

	return reply->can_chunk ? send_pieces(reply, pieces, 3) : send_pieces(reply, pieces + 1, 1);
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
	return send_chunk(reply, frame, size);
}

static int start_stream(struct reply *reply)
{
	if (reply->takes_zstd) {
		reply->compressor = ZSTD_createCCtx();
		if (!reply->compressor)
			return -ENOMEM;
		reply_header(reply, "Content-Encoding", "zstd");
	}
	return send_head(reply, reply->can_chunk ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n",
			 NULL, 0);
}

static int drain_body(void *context, const void *data, size_t length)
{
	struct reply *reply = context;
	int ret = reply->has_started ? 0 : start_stream(reply);

	if (ret < 0 || !length || reply->omits_body)
		return ret;
	if (!reply->compressor)
		return send_chunk(reply, data, length);
	for (size_t at = 0; ret == 0 && at < length; at += MAX_FRAME_INPUT_BYTES)
		ret = send_frame(reply, (const char *)data + at,
				 MIN(length - at, MAX_FRAME_INPUT_BYTES));
	return ret;
}

static int send_whole(struct reply *reply, const void *data, size_t length)
{
	char framing[48];

	snprintf(framing, sizeof(framing), "Content-Length: %zu\r\n\r\n", length);
	return send_head(reply, framing, data, length);
}

void reply_header(struct reply *reply, const char *name, const char *format, ...)
{
	char value[HEADER_VALUE_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(value, sizeof(value), format, args);
	va_end(args);
	text_sanitize(value);
	writer_printf(&reply->headers, "%s: %s\r\n", name, value);
}

struct writer *reply_body(struct reply *reply, const char *media_type)
{
	reply_header(reply, "Content-Type", "%s", media_type);
	reply->body = (struct writer){ .drain = drain_body, .context = reply };
	return &reply->body;
}

int reply_frames(struct reply *reply, const struct writer *frames)
{
	int ret = start_stream(reply);

	return ret < 0 || reply->omits_body ? ret : send_chunk(reply, frames->data, frames->length);
}

int reply_json(struct reply *reply, json_t *value, struct diag *diag)
{
	return json_write(value, reply_body(reply, "application/json"), diag);
}

bool reply_is_abandoned(const struct reply *reply)
{
	return poll(&(struct pollfd){ .fd = reply->fd }, 1, 0) > 0;
}

static int send_rest(struct reply *reply)
{
	int ret;

	if (!reply->has_started && !reply->body.error)
		return send_whole(reply, reply->body.data, reply->body.length);
	ret = writer_flush(&reply->body);
	return ret < 0 || reply->omits_body ? ret : send_chunk(reply, NULL, 0);
}

static void send_error(struct reply *reply, int error, const struct diag *cause)
{
	struct diag ignored;

	/* Whoever chose a status also chose the headers that go with it. */
	if (!reply->status) {
		writer_free(&reply->headers);
		reply->status = reply_status_of(error);
	}
	if (error == -EBUSY)
		reply_header(reply, "Retry-After", "1");
	writer_free(&reply->body);
	if (reply_json(reply, json_pack("{ss}", "error", cause->text), &ignored) == 0)
		send_rest(reply);
}

int reply_finish(struct reply *reply, int error, struct diag *diag)
{
	end_turn(reply);
	if (error == 0 && (error = send_rest(reply)) < 0) {
		errno = -error;
		diag_set_errno(diag, "cannot send the reply");
	}
	if (error < 0 && !reply->has_started)
		send_error(reply, error, diag);
	writer_free(&reply->headers);
	writer_free(&reply->body);
	writer_free(&reply->frames);
	ZSTD_freeCCtx(reply->compressor);
	return error;
}
