/* download.h - fetches a file from the configured debuginfod servers, and from no others.
 *
 * Threads: any, but only one download is open at a time, and others wait for it.
 */
#pragma once

#include "daemon/http/routes.h"
#include "store/store.h"

struct download {
	char *path;
	char name[STORE_NAME_SIZE]; /* what the server calls the file; or "" */
};

/* libdebuginfod takes its settings from the environment: call this before there are threads. */
int download_start(struct daemon *daemon, struct diag *diag);

/* 1 if a server had that file for the build-id of @id; call download_close() then. 0 if none had,
 * or none answered. It gives up when the request's client leaves. */
int download_open(struct exchange *exchange, const struct id *id, enum store_role role,
		  struct download *out, struct diag *diag);

/* Deletes the file. */
void download_close(struct download *download);
