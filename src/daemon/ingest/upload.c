#include "daemon/ingest/upload.h"

#include "base/clock.h"
#include "base/file.h"
#include "daemon/files/accept.h"
#include "daemon/ingest/ack_worker.h"

enum {
	/* An upload has the time of a batch, and as much again as it takes at this rate. */
	SLOWEST_BYTES_PER_MS = 100,
};

struct uploader {
	struct store *store;
	struct ack_worker *worker;
	_Atomic uint64_t open_uploads;
};

struct upload {
	struct uploader *uploader;
	struct store_upload file;
	struct id id;
	char name[STORE_NAME_SIZE];
	int64_t deadline_ms;
};

static int check_request(const struct ingest_config *limits, uint64_t size, struct word name,
			 struct diag *diag)
{
	if (size > limits->max_upload_bytes)
		return diag_fail(diag, -ERANGE,
				 "%" PRIu64 " bytes are more than max_upload, which is %" PRIu64,
				 size, limits->max_upload_bytes);
	if (!name.length || name.length >= STORE_NAME_SIZE || memchr(name.text, '\0', name.length))
		return diag_fail(diag, -EINVAL, "an upload needs a file name of 1 to %d bytes",
				 STORE_NAME_SIZE - 1);
	return 0;
}

static int open_file(struct upload *upload, const struct ingest_config *limits, struct word id,
		     struct diag *diag)
{
	int ret;

	if (atomic_fetch_add(&upload->uploader->open_uploads, 1) >= limits->max_uploads)
		return diag_fail(diag, -EAGAIN, "too many uploads at once (max_uploads)");
	ret = id_parse(id.text, id.length, &upload->id, diag);
	if (ret < 0)
		return ret;
	return store_upload_open(upload->uploader->store, &upload->file, diag);
}

int upload_open(struct uploader *uploader, const struct ingest_config *limits, struct word id,
		uint64_t size, struct word name, struct upload **out, struct diag *diag)
{
	struct upload *upload;
	int ret = check_request(limits, size, name, diag);

	if (ret < 0)
		return ret;
	upload = calloc(1, sizeof(*upload));
	if (!upload)
		return diag_nomem(diag);
	upload->uploader = uploader;
	upload->deadline_ms = clock_ms() + (int64_t)(limits->batch_timeout_s * 1000 +
						     size / SLOWEST_BYTES_PER_MS);
	memcpy(upload->name, name.text, name.length);
	ret = open_file(upload, limits, id, diag);
	if (ret < 0) {
		upload_close(upload);
		return ret;
	}
	*out = upload;
	return 0;
}

int upload_write(struct upload *upload, const void *data, size_t length, struct diag *diag)
{
	if (clock_ms() > upload->deadline_ms)
		return diag_fail(diag, -ETIMEDOUT, "the upload is too slow");
	errno = -file_write_all(upload->file.fd, data, length);
	return errno ? diag_errno(diag, "cannot write the upload") : 0;
}

void upload_close(struct upload *upload)
{
	if (!upload)
		return;
	store_upload_close(&upload->file);
	upload->uploader->open_uploads--;
	free(upload);
}

void uploader_submit(struct uploader *uploader, struct ack *ack)
{
	ack->binary = ack->upload->id;
	ack_worker_submit(uploader->worker, ack);
}

static void accept_uploads(struct store *store, struct ack_list *acks)
{
	for (struct ack *ack = ack_list_pop(acks); ack; ack = ack_list_pop(acks)) {
		struct upload *upload = ack->upload;
		struct diag diag;
		int ret = accept_file(store, &upload->file, &upload->id, upload->name, &diag);

		upload_close(upload);
		ack->upload = NULL;
		ack_set_error(ack, MIN(ret, 0), &diag);
		ack_complete(ack);
	}
}

int uploader_start(struct store *store, struct uploader **out, struct diag *diag)
{
	struct uploader *uploader = calloc(1, sizeof(*uploader));
	int ret;

	if (!uploader)
		return diag_nomem(diag);
	uploader->store = store;
	ret = ack_worker_start("uploader", accept_uploads, store, &uploader->worker, diag);
	if (ret < 0) {
		uploader_stop(uploader);
		return ret;
	}
	*out = uploader;
	return 0;
}

void uploader_stop(struct uploader *uploader)
{
	if (!uploader)
		return;
	ack_worker_stop(uploader->worker);
	free(uploader);
}
