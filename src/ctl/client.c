#include "ctl/client.h"

#include <strings.h>

#include "base/clock.h"

enum {
	/* For lines. Most of a body goes past it. */
	BUFFER_BYTES = 4 << 10,
	PACKED_BYTES = 32 << 10,
	MAX_HEADERS = 200,
	PATIENCE_MS = 60 * 1000,
	FIRST_PAUSE_MS = 10,
	MAX_PAUSE_MS = 500,
};

static int malformed(struct diag *diag)
{
	return diag_fail(diag, -EPROTO, "the answer is not HTTP as lbrd speaks it");
}

/* Gives the number of bytes, which is at least one, or an error. */
static ssize_t receive(struct response *response, char *data, size_t length, struct diag *diag)
{
	ssize_t got = channel_read(&response->channel, data, length);

	errno = (int)-MIN(got, 0);
	if (got < 0 && errno != ECONNRESET)
		return diag_errno(diag, "cannot read lbrd's answer");
	if (got <= 0)
		return diag_fail(diag, -ECONNRESET,
				 "lbrd's answer was cut short; its log may say why");
	return got;
}

static int fill(struct response *response, struct diag *diag)
{
	ssize_t got;

	response->end -= response->start;
	memmove(response->buffer, response->buffer + response->start, response->end);
	response->start = 0;
	if (response->end == BUFFER_BYTES)
		return malformed(diag);
	got = receive(response, response->buffer + response->end, BUFFER_BYTES - response->end,
		      diag);
	response->end += (size_t)MAX(got, 0);
	return (int)MIN(got, 0);
}

/* *line has no line end, and lasts until the next read. */
static int read_line(struct response *response, char **line, struct diag *diag)
{
	for (;;) {
		char *start = response->buffer + response->start;
		char *end = memmem(start, response->end - response->start, "\r\n", 2);
		int ret;

		if (end) {
			*end = '\0';
			*line = start;
			response->start = (size_t)(end + 2 - response->buffer);
			return 0;
		}
		ret = fill(response, diag);
		if (ret < 0)
			return ret;
	}
}

/* The value, if @line is that header. */
static const char *header_value(const char *line, const char *name)
{
	size_t length = strlen(name);

	if (strncasecmp(line, name, length) != 0 || line[length] != ':')
		return NULL;
	return line + length + 1 + (line[length + 1] == ' ');
}

static int expect_zstd(struct response *response, const char *coding, struct diag *diag)
{
	if (strcmp(coding, "zstd") != 0 || response->decompressor)
		return malformed(diag);
	response->decompressor = ZSTD_createDCtx();
	response->packed.src = response->packed_space = malloc(PACKED_BYTES);
	return response->decompressor && response->packed_space ? 0 : diag_nomem(diag);
}

static int take_header(struct response *response, const char *line, struct diag *diag)
{
	const char *coding = header_value(line, "Content-Encoding");
	const char *length = header_value(line, "Content-Length");
	const char *summary = header_value(line, "Lbrd-Summary");
	const char *summary_bytes = header_value(line, "Lbrd-Summary-Bytes");
	const char *different = header_value(line, "Lbrd-Different");

	if (coding)
		return expect_zstd(response, coding, diag);
	if (header_value(line, "Transfer-Encoding")) {
		response->is_chunked = true;
	} else if (header_value(line, "Retry-After")) {
		response->asks_to_retry = true;
	} else if (length) {
		response->left = strtoull(length, NULL, 10);
	} else if (summary_bytes) {
		response->summary_bytes = strtoull(summary_bytes, NULL, 10);
	} else if (different) {
		response->difference =
			starts_with(different, "no") ? DIFFERENCE_NONE : DIFFERENCE_FOUND;
	} else if (summary) {
		writer_printable(&response->summary, summary);
		writer_text(&response->summary, "\n");
	}
	return 0;
}

static int read_head(struct response *response, long *status, struct diag *diag)
{
	char *line;
	int ret = read_line(response, &line, diag);

	if (ret < 0)
		return ret;
	if (!starts_with(line, "HTTP/1.1 "))
		return malformed(diag);
	*status = strtol(line + strlen("HTTP/1.1 "), NULL, 10);
	for (int count = 0; count <= MAX_HEADERS; count++) {
		ret = read_line(response, &line, diag);
		if (ret < 0 || !*line)
			return ret;
		ret = take_header(response, line, diag);
		if (ret < 0)
			return ret;
	}
	return malformed(diag);
}

/* Leaves `left` at 0 only at the end of the body. */
static int next_chunk(struct response *response, struct diag *diag)
{
	char *line, *end;
	int ret;

	if (response->left || !response->is_chunked)
		return 0;
	ret = read_line(response, &line, diag);
	if (ret < 0)
		return ret;
	/* The end of the chunk before. */
	if (!*line)
		ret = read_line(response, &line, diag);
	if (ret < 0)
		return ret;
	response->left = strtoull(line, &end, 16);
	response->is_chunked = response->left > 0;
	return end == line || *end ? malformed(diag) : 0;
}

/* Gives the number of bytes, which is less than @size only at the body's end, or an error. */
static ssize_t read_as_sent(struct response *response, char *data, size_t size, struct diag *diag)
{
	size_t length = 0;

	while (length < size) {
		int ret = next_chunk(response, diag);
		size_t wanted = MIN(response->left, size - length);
		ssize_t got = (ssize_t)MIN(wanted, response->end - response->start);

		if (ret < 0)
			return ret;
		if (!wanted)
			break;
		memcpy(data + length, response->buffer + response->start, (size_t)got);
		response->start += (size_t)got;
		if (!got)
			got = receive(response, data + length, wanted, diag);
		if (got < 0)
			return got;
		length += (size_t)got;
		response->left -= (size_t)got;
	}
	return (ssize_t)length;
}

/* Like read_as_sent(), and undoes any compression. */
static ssize_t read_body(struct response *response, char *data, size_t size, struct diag *diag)
{
	ZSTD_inBuffer *in = &response->packed;
	ZSTD_outBuffer out = { data, size, 0 };

	if (!response->decompressor)
		return read_as_sent(response, data, size, diag);
	while (out.pos < size) {
		size_t before = out.pos, wanted;

		if (in->pos == in->size) {
			ssize_t got =
				read_as_sent(response, response->packed_space, PACKED_BYTES, diag);

			if (got < 0)
				return got;
			if (!got && !response->is_mid_frame)
				break;
			*in = (ZSTD_inBuffer){ response->packed_space, (size_t)got, 0 };
		}
		wanted = ZSTD_decompressStream(response->decompressor, &out, in);
		if (ZSTD_isError(wanted))
			return diag_fail(diag, -EPROTO, "cannot decompress lbrd's answer: %s",
					 ZSTD_getErrorName(wanted));
		if (wanted && !in->size && out.pos == before)
			return malformed(diag);
		response->is_mid_frame = wanted > 0;
	}
	return (ssize_t)out.pos;
}

int response_copy_summary(struct response *response, struct outfile *out, struct diag *diag)
{
	char block[4096];
	int ret = response->summary_bytes ? 0 : malformed(diag);

	while (ret == 0 && response->summary_bytes) {
		size_t wanted = MIN(response->summary_bytes, sizeof(block));
		ssize_t got = read_body(response, block, wanted, diag);

		if (got < 0)
			return (int)got;
		ret = (size_t)got < wanted ? malformed(diag)
					   : outfile_write(out, block, wanted, diag);
		response->summary_bytes -= wanted;
	}
	return ret;
}

int response_copy(struct response *response, struct outfile *out, struct diag *diag)
{
	char *block = malloc(OUTFILE_BLOCK_BYTES);
	ssize_t got = OUTFILE_BLOCK_BYTES;
	int ret = block ? 0 : diag_nomem(diag);

	while (ret == 0 && got == OUTFILE_BLOCK_BYTES) {
		got = read_body(response, block, OUTFILE_BLOCK_BYTES, diag);
		ret = got < 0 ? (int)got : outfile_write(out, block, (size_t)got, diag);
	}
	free(block);
	return ret;
}

static int response_json(struct response *response, json_t **out, struct diag *diag)
{
	struct writer body = { 0 };
	ssize_t got;

	do {
		char *at = writer_reserve(&body, BUFFER_BYTES);

		got = at ? read_body(response, at, BUFFER_BYTES, diag) : diag_nomem(diag);
		if (got > 0)
			writer_commit(&body, at + got);
	} while (got == BUFFER_BYTES);
	if (got >= 0) {
		*out = json_loadb(body.data, body.length, 0, NULL);
		got = *out ? 0 : malformed(diag);
	}
	writer_free(&body);
	return (int)MIN(got, 0);
}

/* Visits the whole objects in @text, and leaves what follows the last. */
static void visit_whole(struct writer *text, void (*visit)(void *context, const json_t *object),
			void *context)
{
	const char *at = text->data, *end = at + text->length;

	for (;;) {
		const char *start = memchr(at, '{', (size_t)(end - at));
		json_error_t error;
		json_t *object = start ? json_loadb(start, (size_t)(end - start),
						    JSON_DISABLE_EOF_CHECK, &error)
				       : NULL;

		if (!object)
			break;
		visit(context, object);
		json_decref(object);
		at = start + error.position;
	}
	text->length = (size_t)(end - at);
	memmove(text->data, at, text->length);
}

int response_visit_array(struct response *response,
			 void (*visit)(void *context, const json_t *object), void *context,
			 struct diag *diag)
{
	struct writer text = { 0 };
	ssize_t got;

	do {
		char *at = writer_reserve(&text, BUFFER_BYTES);

		got = at ? read_body(response, at, BUFFER_BYTES, diag) : diag_nomem(diag);
		if (got < 0)
			goto out;
		writer_commit(&text, at + got);
		visit_whole(&text, visit, context);
	} while (got == BUFFER_BYTES);
	if (memchr(text.data, '{', text.length) || !memchr(text.data, ']', text.length))
		got = malformed(diag);
out:
	writer_free(&text);
	return (int)MIN(got, 0);
}

static int read_error(struct response *response, long status, struct diag *diag)
{
	const char *cause;
	json_t *body = NULL;

	if (response_json(response, &body, diag) == 0 &&
	    json_unpack(body, "{ss}", "error", &cause) == 0)
		diag_set(diag, "%s", cause);
	else
		diag_set(diag, "lbrd answered with HTTP status %ld", status);
	json_decref(body);
	if (status == 503)
		return -EAGAIN;
	return status == 404 ? -ENOENT : -EREMOTEIO;
}

/* A daemon that turns us away may close first, so a failure shows best in the answer. */
static int send_request(struct channel *channel, const char *method, struct writer *target,
			bool is_remote, struct diag *diag)
{
	struct writer request = channel_writer(channel);
	const char *text = writer_string(target);
	int ret = -ENOMEM;

	if (text) {
		writer_printf(&request,
			      "%s %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\n%s\r\n",
			      method, text, is_remote ? "Accept-Encoding: zstd\r\n" : "");
		ret = writer_flush(&request);
	}
	writer_free(&request);
	return ret == -ENOMEM ? diag_nomem(diag) : 0;
}

static int request_once(const struct endpoint *endpoint, enum service service, const char *method,
			struct writer *target, struct response *response, struct diag *diag)
{
	long status = 0;
	int ret;

	*response = (struct response){ .channel.fd = -1, .buffer = malloc(BUFFER_BYTES) };
	if (!response->buffer)
		return diag_nomem(diag);
	ret = endpoint_connect(endpoint, service, &response->channel, diag);
	if (ret < 0)
		return ret;
	ret = send_request(&response->channel, method, target, endpoint_server(endpoint), diag);
	if (ret < 0)
		return ret;
	ret = read_head(response, &status, diag);
	return ret < 0 || status == 200 ? ret : read_error(response, status, diag);
}

int client_request(const struct endpoint *endpoint, enum service service, const char *method,
		   struct writer *target, struct response *response, struct diag *diag)
{
	int64_t deadline_ms = clock_ms() + PATIENCE_MS;

	for (unsigned pause_ms = FIRST_PAUSE_MS;; pause_ms = MIN(2 * pause_ms, MAX_PAUSE_MS)) {
		int ret = request_once(endpoint, service, method, target, response, diag);

		if (ret == 0 || !response->asks_to_retry || clock_ms() > deadline_ms)
			return ret;
		response_close(response);
		usleep(pause_ms * 1000);
	}
}

void response_close(struct response *response)
{
	if (response->buffer)
		channel_close(&response->channel);
	free(response->buffer);
	free(response->packed_space);
	ZSTD_freeDCtx(response->decompressor);
	writer_free(&response->summary);
	*response = (struct response){ 0 };
}

int client_json(const struct endpoint *endpoint, enum service service, const char *method,
		struct writer *target, json_t **out, struct diag *diag)
{
	struct response response;
	int ret = client_request(endpoint, service, method, target, &response, diag);

	if (ret < 0)
		goto out;
	ret = response_json(&response, out, diag);
out:
	response_close(&response);
	return ret;
}
