/* daemon.h - what the daemon's modules share.
 *
 * A module is a row in main.c's table, with two functions that the main thread calls:
 *
 *	int NAME_start(struct daemon *daemon, struct diag *diag);
 *	void NAME_stop(struct daemon *daemon);
 *
 * Start makes the module's threads and sets its member below. Modules start in the order of
 * those members, so each may use the ones above its own, and they stop in reverse. Stop is also
 * called after a failed start, and accepts a member that is NULL or half built.
 *
 * Threads: the main thread takes all signals; the others start with them blocked. SIGPIPE is
 * ignored, libevent's locking is on, and the umask is 077.
 */
#pragma once

#include "daemon/config.h"

struct daemon {
	/* The settings at start. Use daemon_config() for those that a reload may change. */
	struct config initial;

	struct store *store;
	/* Listening and non-blocking. Other modules accept on them, but do not close them. */
	int listeners[SERVICE_COUNT];
	bool owns_socket[SERVICE_COUNT]; /* its path, which is not so for one from systemd */
	struct analysis_cache *cache;
	struct export_cache *export_cache;
	struct maintenance *maintenance;
	struct overview *overview;
	struct ingest *ingest;
	struct http *http;
	struct remote *remote;

	pthread_mutex_t config_lock;
	struct config current;
};

/* Copies the settings that are in force. Any thread may call it. */
static inline void daemon_config(struct daemon *daemon, struct config *out)
{
	pthread_mutex_lock(&daemon->config_lock);
	*out = daemon->current;
	pthread_mutex_unlock(&daemon->config_lock);
}

/* The part of them that ingest consults for every read. */
static inline struct ingest_config daemon_limits(struct daemon *daemon)
{
	struct ingest_config limits;

	pthread_mutex_lock(&daemon->config_lock);
	limits = daemon->current.ingest;
	pthread_mutex_unlock(&daemon->config_lock);
	return limits;
}
