/* config.h - the daemon's settings. The table in config.c has one row for each field.
 *
 * A config owns nothing, so it is copied by assignment. A number has 64 bits and a name with
 * its unit, and text is a char array.
 */
#pragma once

#include "store/store.h"
#include "trace/protocol.h"

enum {
	CONFIG_NAME_SIZE = 256,
	CONFIG_LIST_SIZE = 4096,
};

struct socket_config {
	char group[CONFIG_NAME_SIZE]; /* who may connect beside the owner; or empty */
};

struct ingest_config {
	uint64_t threads; /* 0 for one a core */
	uint64_t max_connections;
	uint64_t idle_timeout_s;
	uint64_t batch_timeout_s;
	uint64_t batch_memory_bytes;
	uint64_t map_memory_bytes;
	uint64_t max_batch_traces;
	uint64_t max_upload_bytes;
	uint64_t max_uploads;
	uint64_t max_past_s;
	uint64_t max_future_s;
	uint64_t flush_interval_s;
};

struct query_config {
	uint64_t workers;
	uint64_t max_exports;
	uint64_t max_connections;
	uint64_t timeout_s;
	uint64_t cache_bytes;
};

struct symbols_config {
	char folders[CONFIG_LIST_SIZE];	   /* between colons */
	char debuginfod[CONFIG_LIST_SIZE]; /* URLs between spaces */
};

struct remote_config {
	char ingest[CONFIG_NAME_SIZE], query[CONFIG_NAME_SIZE]; /* addresses; or empty */
	char certificate[PATH_MAX], key[PATH_MAX], client_ca[PATH_MAX], crl[PATH_MAX];
	char push_unit[CONFIG_NAME_SIZE], read_unit[CONFIG_NAME_SIZE];
	uint64_t max_connections;
};

struct config {
	char socket_dir[PATH_MAX];
	uint64_t log_level; /* enum log_level */
	struct socket_config sockets[SERVICE_COUNT];
	struct ingest_config ingest;
	struct query_config query;
	struct symbols_config symbols;
	struct remote_config remote;
	char postgres[CONFIG_LIST_SIZE]; /* may hold a password: never print it */
	struct store_policy store;

	char store_dir[PATH_MAX];
};

/* What the command line says; either may be NULL. */
struct config_source {
	const char *file;
	const char *dir;
};

/* Reads the file over the defaults. With a `dir`, no file is read unless one is named. */
int config_load(const struct config_source *source, struct config *out, struct diag *diag);

/* Puts back, with a warning, each setting of @fresh that only a restart can change. */
void config_keep_fixed(struct config *fresh, const struct config *running);

/* What @config says of the store. The result borrows from it. */
struct store_options config_store_options(const struct config *config);
