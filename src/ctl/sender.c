#include "ctl/sender.h"

#include "base/clock.h"
#include "base/text.h"
#include "binary/parts.h"
#include "trace/escape.h"
#include "trace/preagg.h"

enum {
	/* A large program's profile is one batch, and so counts whole or not at all. */
	BATCH_TRACES = 500000,
	FIRST_PAUSE_MS = 20,
	LONGEST_PAUSE_MS = 2000,
	/* A daemon that was never reached may be restarting, but is more likely not there. */
	FIRST_CONTACT_MS = 2000,
	/* A daemon that is silent for this long is taken for gone. */
	SILENCE_S = 300,
	/* This many of the longest fit in a line. */
	MAX_NAMES = 16,
};

/* Writes a request, as often as it is called. Failures of @out are not its concern. */
struct request {
	int (*write)(const void *context, struct channel *channel, struct writer *out,
		     struct diag *diag);
	const void *context;
};

struct sender sender_for(const struct endpoint *endpoint)
{
	return (struct sender){ .endpoint = endpoint,
				.patience_s = SENDER_PATIENCE_S,
				.channel.fd = -1 };
}

void sender_close(struct sender *sender)
{
	channel_close(&sender->channel);
}

static int ensure_connected(struct sender *sender, struct diag *diag)
{
	int ret;

	if (sender->channel.fd >= 0)
		return 0;
	ret = endpoint_connect(sender->endpoint, SERVICE_INGEST, &sender->channel, diag);
	if (ret < 0)
		return ret;
	sender->has_connected = true;
	channel_set_timeout(&sender->channel, SILENCE_S);
	return 0;
}

/* Only one request is ever under way, so nothing follows its reply. */
static int read_reply(struct sender *sender, struct diag *diag)
{
	char *reply = sender->reply, *feed = NULL;
	size_t length = 0;

	while (!feed && length < sizeof(sender->reply)) {
		ssize_t got = channel_read(&sender->channel, reply + length,
					   sizeof(sender->reply) - length);

		sender->has_lost_reply |= got <= 0;
		if (got <= 0)
			return diag_fail(diag, -EAGAIN, "lbrd broke off without a reply");
		length += (size_t)got;
		feed = memchr(reply, '\n', length);
	}
	*(feed ? feed : reply + length - 1) = '\0';
	if (feed && starts_with(reply, "OK"))
		return 0;
	if (feed && starts_with(reply, "ERROR"))
		return diag_fail(diag, -EINVAL, "lbrd refuses it:%s", reply + strlen("ERROR"));
	if (feed && starts_with(reply, "RETRY " PROTOCOL_LATER))
		return diag_fail(diag, -EDQUOT, "lbrd cannot take it yet%s",
				 reply + strlen("RETRY " PROTOCOL_LATER));
	if (feed && starts_with(reply, "RETRY"))
		return diag_fail(diag, -EAGAIN, "lbrd cannot take it now:%s",
				 reply + strlen("RETRY"));
	return diag_fail(diag, -EPROTO, "this is no reply of lbrd's ingest protocol: '%.60s'",
			 reply);
}

static int attempt(struct sender *sender, const struct request *request, struct diag *diag)
{
	struct writer out = channel_writer(&sender->channel);
	int ret = ensure_connected(sender, diag);

	if (ret < 0)
		return ret;
	ret = request->write(request->context, &sender->channel, &out, diag);
	if (ret < 0)
		goto out;
	if (writer_flush(&out) == -ENOMEM) {
		ret = diag_nomem(diag);
		goto out;
	}
	/* A daemon that stopped reading may have said why. */
	if (out.error)
		channel_end_writing(&sender->channel);
	ret = read_reply(sender, diag);
out:
	if (ret < 0 || out.error)
		sender_close(sender);
	writer_free(&out);
	return ret;
}

static bool may_pass(int error)
{
	return error == -EAGAIN || error == -ENOENT || error == -ECONNREFUSED ||
	       error == -ECONNRESET || error == -ETIMEDOUT;
}

static int exchange(struct sender *sender, const struct request *request, struct diag *diag)
{
	int64_t pause_ms = FIRST_PAUSE_MS;
	int ret = attempt(sender, request, diag);

	for (int64_t start_ms = clock_ms(); may_pass(ret); ret = attempt(sender, request, diag)) {
		int64_t patience_ms = sender->patience_s * 1000;
		/* Senders that failed together should not come back together. */
		struct timespec pause =
			clock_timespec(pause_ms * 500 + clock_us() % 500 * pause_ms);

		if (!sender->has_connected && sender->patience_s <= SENDER_PATIENCE_S)
			patience_ms = MIN(patience_ms, FIRST_CONTACT_MS);
		if (clock_ms() - start_ms >= patience_ms)
			break;
		nanosleep(&pause, NULL);
		pause_ms = MIN(2 * pause_ms, MIN(LONGEST_PAUSE_MS, patience_ms / 4));
	}
	return ret;
}

struct text {
	const void *data;
	size_t length;
};

static int write_text(const void *context, struct channel *channel UNUSED, struct writer *out,
		      struct diag *diag UNUSED)
{
	const struct text *text = context;

	writer_bytes(out, text->data, text->length);
	return 0;
}

/* Sends one whole request, such as a batch from BEGIN to END, and waits for its OK. */
static int sender_request(struct sender *sender, const void *text, size_t length, struct diag *diag)
{
	return exchange(sender, &(struct request){ write_text, &(struct text){ text, length } },
			diag);
}

static int add_name(struct binary_names *names, const struct id *id, const char *field,
		    const char *text)
{
	struct binary_name name = { .id = *id, .field = field };

	if (!text || !*text)
		return 0;
	snprintf(name.text, sizeof(name.text), "%s", text);
	text_sanitize(name.text);
	vec_foreach (known, names)
		if (id_equal(&known->id, id) && strcmp(known->field, field) == 0 &&
		    (strcmp(field, "name") != 0 || strcmp(known->text, name.text) == 0))
			return 0;
	return vec_push(names, name);
}

int binary_names_add(struct binary_names *names, const struct id *id, const char *path,
		     const struct image *image, const char *program)
{
	if (add_name(names, id, "program", program) < 0 ||
	    add_name(names, id, "soname", image ? image->soname : NULL) < 0)
		return -ENOMEM;
	return add_name(names, id, "name", path ? basename(path) : NULL);
}

static void write_names(const struct binary_names *names, const struct id *id, struct writer *out)
{
	char word[3 * sizeof(names->items->text)];
	size_t count = 0;

	vec_foreach (name, names) {
		if (!id_equal(&name->id, id) || count++ >= MAX_NAMES)
			continue;
		escape(word, name->text);
		writer_printf(out, " %s=%s", name->field, word);
	}
}

int sender_name(struct sender *sender, const struct id *id, const struct binary_names *names,
		struct diag *diag)
{
	struct writer text = { 0 };
	int ret;

	writer_printf(&text, "BEGIN binary=%s", id->text);
	write_names(names, id, &text);
	writer_text(&text, "\nEND\n");
	ret = text.error ? diag_nomem(diag) : sender_request(sender, text.data, text.length, diag);
	writer_free(&text);
	return ret;
}

struct batch {
	const struct push_header *header;
	uint64_t number;
	double ns_per_count; /* 0 if that is not known */
	const struct trace_key *key;
	const struct trace *traces;
	size_t count;
};

static double cpu_ns(const struct batch *batch)
{
	struct trace_list traces = { (struct trace *)batch->traces, batch->count, 0 };

	return MIN(batch->ns_per_count * (double)trace_list_total(&traces), (double)COUNT_MAX / 2);
}

static void write_kept(const struct batch *batch, struct writer *out)
{
	double samples = 0;

	vec_foreach (kept, &batch->header->kept)
		if (id_equal(&kept->id, &batch->key->binary))
			samples += kept->samples;
	if (!batch->number && round(samples) >= 1)
		writer_printf(out, " kept=%.0f", round(samples));
}

/* A batch that is kept starts with the question that could not be asked. */
static void write_question(const struct batch *batch, struct writer *out)
{
	vec_foreach (code, &batch->header->unchecked) {
		if (!id_equal(&code->id, &batch->key->binary))
			continue;
		writer_printf(out, "HAVE %s code code=%016" PRIx64 "\n", code->id.text, code->hash);
		return;
	}
}

/* Without a @channel the batch is kept in a spool, where people may want to read it. */
static int write_batch(const void *context, struct channel *channel, struct writer *out,
		       struct diag *diag UNUSED)
{
	const struct batch *batch = context;
	const struct push_header *header = batch->header;

	if (!channel)
		write_question(batch, out);
	writer_printf(out, "BEGIN binary=%s id=%s", batch->key->binary.text, header->token);
	if (batch->number)
		writer_printf(out, "+%" PRIu64, batch->number);
	if (header->has_time)
		writer_printf(out, " time=%" PRId64, header->time);
	if (header->weight)
		writer_printf(out, " weight=%" PRIu64, header->weight);
	if (batch->ns_per_count > 0)
		writer_printf(out, " cpu=%.0f", cpu_ns(batch));
	if (channel && batch->key->kind == TRACE_BRANCHES)
		writer_printf(out, " expect=%zu", batch->count);
	write_kept(batch, out);
	write_names(&header->names, &batch->key->binary, out);
	labels_write_fields(&header->labels, out);
	writer_text(out, "\n");
	if (channel)
		preagg_write_segments(batch->key, batch->traces, batch->count, out);
	else
		preagg_write(batch->key, batch->traces, batch->count, PREAGG_LBRD, out);
	writer_text(out, "END\n");
	return 0;
}

bool sender_gives_up(struct sender *sender, int error, const struct diag *diag)
{
	if (sender->keep && error < 0 && error != -EINVAL && error != -ESTALE && error != -EDQUOT &&
	    !*sender->outage.text)
		sender->outage = *diag;
	return *sender->outage.text;
}

static int keep_batch(struct sender *sender, const struct request *request, struct diag *diag)
{
	struct writer text = { 0 };
	int ret;

	request->write(request->context, NULL, &text, diag);
	ret = text.error ? diag_nomem(diag)
			 : sender->keep(sender->keeper, text.data, text.length, diag);
	writer_free(&text);
	return ret;
}

static int deliver(struct sender *sender, const struct request *request, size_t traces,
		   struct push_totals *totals, struct diag *diag)
{
	int ret = *sender->outage.text ? 0 : exchange(sender, request, diag);

	if (!sender_gives_up(sender, ret, diag) && ret != -EDQUOT) {
		totals->batches += ret == 0;
		totals->traces += ret == 0 ? traces : 0;
		totals->repeated += ret == 0 && starts_with(sender->reply, PROTOCOL_REPEATED);
		return ret;
	}
	totals->why = ret == -EDQUOT ? *diag : sender->outage;
	if (!sender->keep) {
		totals->put_off++;
		return 0;
	}
	ret = keep_batch(sender, request, diag);
	totals->kept += ret == 0;
	return ret;
}

int sender_deliver(struct sender *sender, const void *text, size_t length,
		   struct push_totals *totals, struct diag *diag)
{
	return deliver(sender, &(struct request){ write_text, &(struct text){ text, length } }, 0,
		       totals, diag);
}

static int push_group(struct sender *sender, struct batch *batch, const struct trace_group *group,
		      struct push_totals *totals, struct diag *diag)
{
	if (batch->key && !id_equal(&batch->key->binary, &group->key.binary))
		batch->number = 0;
	batch->key = &group->key;
	batch->ns_per_count =
		group->cpu.counts ? (double)group->cpu.ns / (double)group->cpu.counts : 0;
	for (size_t sent = 0; sent < group->traces.count; sent += batch->count, batch->number++) {
		int ret;

		batch->traces = group->traces.items + sent;
		batch->count = MIN(group->traces.count - sent, BATCH_TRACES);
		ret = deliver(sender, &(struct request){ write_batch, batch }, batch->count, totals,
			      diag);
		if (ret < 0)
			return ret;
	}
	return 0;
}

static int compare_groups(const void *a, const void *b)
{
	const struct trace_group *const *left = a, *const *right = b;

	return memcmp(&(*left)->key, &(*right)->key, sizeof((*left)->key));
}

int sender_push(struct sender *sender, const struct push_header *header, struct trace_set *set,
		struct push_totals *totals, struct diag *diag)
{
	struct batch batch = { .header = header };
	int ret = 0;

	vec_sort(set, compare_groups);
	for (size_t i = 0; ret == 0 && i < set->count; i++)
		ret = push_group(sender, &batch, set->items[i], totals, diag);
	return ret;
}

struct upload {
	const struct id *id;
	char name[NAME_MAX + 1];
	int fd;
	off_t size;
};

static int write_upload(const void *context, struct channel *channel, struct writer *out,
			struct diag *diag)
{
	const struct upload *upload = context;

	writer_printf(out, "UPLOAD %s %jd %s\n", upload->id->text, (intmax_t)upload->size,
		      upload->name);
	if (writer_flush(out) < 0)
		return 0;
	for (off_t offset = 0; offset < upload->size;) {
		ssize_t sent = channel_send_file(channel, upload->fd, &offset,
						 (size_t)(upload->size - offset));

		if (sent == 0)
			return diag_fail(diag, -EIO, "it shrank while it was being sent");
		if (sent < 0 && sent != -EINTR) {
			errno = (int)-sent;
			diag_set_errno(diag, "cannot send it");
			return sent == -EPIPE ? -EAGAIN : (int)sent;
		}
	}
	return 0;
}

static int upload_file(struct sender *sender, const char *path, const char *name,
		       const struct id *id, struct diag *diag)
{
	struct upload upload = { .id = id, .fd = open(path, O_RDONLY | O_CLOEXEC) };
	struct stat status;
	int ret;

	snprintf(upload.name, sizeof(upload.name), "%s", name);
	text_sanitize(upload.name);
	if (upload.fd < 0 || fstat(upload.fd, &status) < 0) {
		ret = diag_errno(diag, "cannot open it");
	} else {
		upload.size = status.st_size;
		ret = exchange(sender, &(struct request){ write_upload, &upload }, diag);
	}
	if (upload.fd >= 0)
		close(upload.fd);
	return ret < 0 ? diag_wrap(diag, ret, "cannot upload %s", path) : 1;
}

/* Returns 1 for yes, 0 for no, and -ESTALE for other code, which the caller describes. */
static int ask(struct sender *sender, const char *question, size_t length, struct diag *diag)
{
	int ret = sender_request(sender, question, length, diag);

	if (ret < 0)
		return ret;
	return strcmp(sender->reply, "OK other") == 0 ? -ESTALE
						      : strcmp(sender->reply, "OK yes") == 0;
}

int sender_send_kept(struct sender *sender, const char *text, size_t length, struct diag *diag)
{
	const char *feed = memchr(text, '\n', length);
	size_t skipped = feed && starts_with(text, "HAVE ") ? (size_t)(feed + 1 - text) : 0;
	int ret = skipped ? ask(sender, text, skipped, diag) : 0;

	if (ret == -ESTALE)
		return diag_fail(diag, ret, "lbrd has other code under its build-id");
	return ret < 0 ? ret : sender_request(sender, text + skipped, length - skipped, diag);
}

int sender_knows(struct sender *sender, const struct id *id, struct diag *diag)
{
	char question[ID_TEXT_SIZE + 16];
	int length = snprintf(question, sizeof(question), "HAVE %s any\n", id->text);

	return ask(sender, question, (size_t)length, diag);
}

static int ask_about_file(struct sender *sender, const char *path, const struct id *id,
			  const struct contents *file, struct diag *diag)
{
	char question[ID_TEXT_SIZE + sizeof(struct parts_text) + 64];
	int length = snprintf(question, sizeof(question),
			      "HAVE %s %s symbols=%" PRIu32 " code=%016" PRIx64 "\n", id->text,
			      parts_format(file->parts ? file->parts : PART_CODE).text,
			      file->symbol_count, file->code_hash);
	int ret = ask(sender, question, (size_t)length, diag);

	if (ret != -ESTALE)
		return ret;
	return diag_wrap(diag, contents_refuse(id, ret, diag), "%s", path);
}

static int upload_if_lacking(struct sender *sender, const char *path, const char *name,
			     const struct image *image, const struct id *id, struct diag *diag)
{
	struct contents file = contents_of(image);
	struct diag again;
	int ret = ask_about_file(sender, path, id, &file, diag);

	if (ret != 0)
		return MIN(ret, 0);
	ret = upload_file(sender, path, name, id, diag);
	/* Other code may have come first in the meantime. */
	if (ret == -EINVAL && ask_about_file(sender, path, id, &file, &again) == -ESTALE)
		return -ESTALE;
	return ret;
}

int sender_upload(struct sender *sender, const char *path, const struct image *image,
		  const struct id *id, struct diag *diag)
{
	return upload_if_lacking(sender, path, basename(path), image, id, diag);
}

int sender_upload_named(struct sender *sender, const char *path, const char *name,
			const struct id *id, struct diag *diag)
{
	struct image *image;
	int ret = image_open(path, &image, diag);

	if (ret < 0)
		return diag_wrap(diag, -EINVAL, "%s", path);
	ret = upload_if_lacking(sender, path, name, image, id, diag);
	image_close(image);
	return ret;
}

int sender_offer(const struct endpoint *endpoint, const char *path, const struct image *image,
		 const struct id *id, struct diag *diag)
{
	struct sender sender = sender_for(endpoint);
	int ret = sender_upload(&sender, path, image, id, diag);

	sender_close(&sender);
	return ret;
}
