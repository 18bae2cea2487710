/* download.h - fetches a file from the configured debuginfod servers, and from no others.
 *
 * Threads: any, but only one download is open at a time, and others wait for it.
 */
#pragma once

#include "daemon/daemon.h"

/* Whoever waits for a file. A download may take minutes, so it needs to know when to give up. */
struct requester {
	struct daemon *daemon;
	/* Whether nobody wants the result any more. */
	bool (*has_left)(void *context);
	/* Is called with true before a wait for a server, and with false after it. */
	void (*set_waiting)(void *context, bool is_waiting);
	void *context;
	/* For work that nobody asked for, which must not fill the store with downloads. */
	bool asks_no_server;
};

struct download {
	char *path;
	char name[STORE_NAME_SIZE]; /* what the server calls the file; or "" */
};

/* libdebuginfod takes its settings from the environment: call this before there are threads. */
int download_start(struct daemon *daemon, struct diag *diag);

/* 1 if a server had that file for the build-id of @id; call download_close() then. 0 if none had,
 * or none answered. It gives up when the requester leaves. */
int download_open(const struct requester *requester, const struct id *id, enum store_role role,
		  struct download *out, struct diag *diag);

/* Deletes the file. */
void download_close(struct download *download);
