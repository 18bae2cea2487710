/* upload.h - a binary on its way in, and the thread that checks and stores it.
 *
 * The event loop only writes the bytes to a temporary file. Checking an ELF file may take long, so
 * a thread of its own does that.
 *
 * Threads: an upload belongs to its event loop until uploader_submit().
 */
#pragma once

#include "daemon/config.h"
#include "daemon/ingest/ack.h"
#include "trace/words.h"

struct uploader;

int uploader_start(struct store *store, struct uploader **out, struct diag *diag);

/* Finishes what has been submitted. */
void uploader_stop(struct uploader *uploader);

/* Opens a temporary file for the binary. -EINVAL or -ERANGE if the request is bad. */
int upload_open(struct uploader *uploader, const struct ingest_config *limits, struct word id,
		uint64_t size, struct word name, struct upload **out, struct diag *diag);

int upload_write(struct upload *upload, const void *data, size_t length, struct diag *diag);

/* Deletes the file. */
void upload_close(struct upload *upload);

/* Takes the ack with its whole upload, and completes it when that is stored or refused. */
void uploader_submit(struct uploader *uploader, struct ack *ack);
